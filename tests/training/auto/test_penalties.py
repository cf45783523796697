import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOGISTIC, SQUARED
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import LearnerConfig, Standardization
from fastlogreg.optim.newton import NewtonSolver
from fastlogreg.optim.optimizers import Ftrl
from fastlogreg.runtime.threads import BackgroundTask
from fastlogreg.training.auto.penalties import PenaltyEstimator

VALUES, NOISE = 300, 2.0


def planted(loss, spreads=(), terms=0, term_spread=0.0, rows=15_000, seed=0):
    """Id columns and numbers, whose true weights have exactly these spreads."""
    random = np.random.default_rng(seed)

    def draw(count, spread):
        weights = random.normal(size=count)
        return weights * spread / (weights.std() if count else 1)

    slots = random.integers(0, VALUES, (rows, len(spreads))) + VALUES * np.arange(len(spreads))
    table = np.ravel([draw(VALUES, spread) for spread in spreads])
    batch = Batch.of_width(slots.ravel(), len(spreads), random.normal(size=(rows, terms)))
    margins = table[slots].sum(axis=1) + batch.dense @ draw(terms, term_spread) - 1
    clicks = (random.logistic(size=rows) < margins) * 1.0
    batch.labels = clicks if loss is LOGISTIC else random.normal(margins, NOISE)
    units = Standardization.of_terms(np.zeros(terms), np.ones(terms), np.ones(terms), True)
    return batch, LearnerConfig(LINEAR, loss, Ftrl(), len(table), units)


def settled(rows, config):
    start = Weights(LINEAR, np.zeros(config.n_slots), np.zeros(config.n_terms), 0.0)
    solver = NewtonSolver(config, rows, 0.0, start, BackgroundTask(has_core=False))
    estimator = PenaltyEstimator(solver, None)
    for _ in range(12):
        estimator.update(derivatives := solver.derivatives())
        solver.step(derivatives, estimator.penalties(), 99)
    return estimator


@pytest.mark.parametrize(("loss", "variance"), [(LOGISTIC, 1), (SQUARED, NOISE**2)])
def test_each_penalty_is_the_precision_of_its_planted_prior(loss, variance):
    estimator = settled(*planted(loss, (1.0, 0.5), terms=40, term_spread=0.1))
    found = [*estimator.by_feature, estimator.of_terms]
    np.testing.assert_allclose(found, variance / np.array([1.0, 0.5, 0.1]) ** 2, rtol=0.25)


@pytest.mark.parametrize("loss", [LOGISTIC, SQUARED])
def test_a_column_of_noise_is_shrunk_more_than_a_strong_one(loss):
    estimator = settled(*planted(loss, (1.0, 0.0)))
    strong, noise = estimator.solver.vector[:-1].reshape(2, VALUES).std(axis=1)
    assert estimator.by_feature[1] > 20 * estimator.by_feature[0]
    assert strong > 0.85 and noise < 0.1


def test_the_penalty_of_numbers_is_that_of_bayesian_ridge():
    rows, config = planted(SQUARED, terms=40, term_spread=0.3, rows=200)
    reference = BayesianRidge(tol=1e-9).fit(rows.dense, rows.labels)
    expected = reference.lambda_ / reference.alpha_
    assert settled(rows, config).of_terms == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("loss", [LOGISTIC, SQUARED])
def test_the_unit_of_the_row_weights_changes_nothing(loss):
    rows, config = planted(loss, (1.0, 0.3), terms=2, term_spread=1.0, rows=3000)
    plain = settled(rows, config).solver.vector
    for unit in 1e-6, 1e6:
        rows.weights = np.full(len(rows), unit)
        np.testing.assert_allclose(settled(rows, config).solver.vector, plain, atol=0.02)
