import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.optim.config import LearnerConfig, Standardization
from fastlogreg.optim.optimizers import Ftrl
from fastlogreg.training.auto import copies


def counts_of(ids, labels, dense=None):
    dense = np.empty((len(ids), 0)) if dense is None else dense
    width, ones = ids.shape[1], np.ones(dense.shape[1])
    slots = ids + (ids.max() + 1) * np.arange(width)
    rows = Batch.of_width(slots.ravel(), width, dense)
    rows.labels = labels * 1.0
    units = Standardization.of_terms(0 * ones, ones, ones, True)
    return copies.copy_counts(rows, LearnerConfig(LINEAR, LOGISTIC, Ftrl(), slots.max() + 1, units))


@pytest.mark.parametrize("sampled_rows", [1 << 16, 500])
def test_each_row_gets_the_number_of_its_copies(sampled_rows, monkeypatch):
    monkeypatch.setattr(copies, "SAMPLED_ROWS", sampled_rows)
    random = np.random.default_rng(0)
    ids, dense = random.integers(0, 20, (500, 5)), random.normal(size=(500, 2))
    labels, repeats = random.random(500) < 0.3, random.integers(1, 12, 500)
    order = random.permutation(np.arange(500).repeat(repeats))
    assert (counts_of(ids[order], labels[order], dense[order]) == repeats[order]).all()
    assert counts_of(ids, labels, dense) is None


@pytest.mark.parametrize("rate", [0.3, 0.002])
def test_rows_that_coincide_in_a_narrow_table_are_not_copies(rate):
    random = np.random.default_rng(0)
    assert counts_of(random.integers(0, 12, (5000, 3)), random.random(5000) < rate) is None


def test_nor_are_they_if_their_features_decide_the_label():
    ids = np.random.default_rng(0).integers(0, 8, (5000, 3))
    counts = counts_of(ids, ids[:, 0] > ids[:, 1])
    assert counts is None or (counts == 1).all()


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
@pytest.mark.parametrize("seed", range(2))
def test_rows_repeated_thirty_times_do_as_well_as_the_distinct_rows(kind, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.integers(18, 80, 3300), "score": random.normal(size=3300)})
    X["town"] = [f"town{n}" for n in random.integers(0, 100, len(X))]
    margins = (0.03 * (X.age - 45) + X.score - 1).to_numpy()
    y = margins + random.logistic(size=len(X))

    def loss(rows):
        model, later = kind(bits=14), slice(300, None)
        if kind is LinearRegression:
            return ((model.fit(X.iloc[rows], y[rows]).predict(X[later]) - y[later]) ** 2).mean()
        logs = np.log(model.fit(X.iloc[rows], y[rows] > 0).predict_proba(X[later]))
        return -(logs * expit(np.c_[-margins, margins][later])).sum(axis=1).mean()

    assert loss(random.permutation(np.arange(300).repeat(30))) < 1.01 * loss(np.arange(300))
