import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import log_loss

from fastlogreg import LogisticRegression
from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOGISTIC, SQUARED
from fastlogreg.models.weights import Weights
from fastlogreg.optim import newton
from fastlogreg.optim.config import LearnerConfig, Standardization
from fastlogreg.optim.optimizers import Ftrl
from fastlogreg.runtime.threads import BackgroundTask

ROWS, SLOTS, TERMS = 600, 30, 3
LOSSES = pytest.mark.parametrize("loss", [LOGISTIC, SQUARED], ids=["logistic", "squared"])


class Problem:
    """Random rows, both as a batch and as a plain matrix, with a penalty for each raw weight."""

    def __init__(self, loss, slots=SLOTS, terms=TERMS, values=True, weights=True, intercept=True):
        random = np.random.default_rng(0)
        by_slot = (random.random((ROWS, slots)) < 0.15) * 1.0
        by_slot = sparse.csr_array(by_slot * random.normal(1, 2, by_slot.shape) ** values)
        dense = random.normal(size=(ROWS, 1)) * 3 + random.normal(2, 1, (ROWS, terms))
        self.X = np.hstack([by_slot.toarray(), dense])
        margins = self.X @ random.normal(0, 0.3, slots + terms) + random.logistic(size=ROWS)
        self.rows = Batch(by_slot.indptr.astype(np.int64), by_slot.indices, dense)
        self.rows.values = by_slot.data if values else None
        self.rows.labels = (margins > np.median(margins)) * 1.0 if loss is LOGISTIC else margins
        self.rows.weights = random.integers(0, 4, ROWS) * 0.7 if weights else None
        self.l2 = random.uniform(0.5, 20, slots + terms)
        slot_scale, term_scale = random.uniform(0.5, 2, slots), 1 / dense.std(axis=0)
        self.scale = np.append(slot_scale, term_scale)
        units = Standardization.of_terms(
            dense.mean(axis=0) * intercept,
            term_scale,
            term_scale,
            intercept,
            np.c_[slot_scale, slot_scale],
        )
        self.config = LearnerConfig(LINEAR, loss, Ftrl(), slots, units)

    def solve(self, offsets=0.0, start=0.0, has_core=False):
        """The weights and then the intercept."""
        config, penalties = self.config, np.append(self.l2 * self.scale**2, 0)
        first = Weights(LINEAR, np.full(config.n_slots, start), np.full(config.n_terms, start), 0.0)
        with BackgroundTask(has_core) as thread:
            solver = newton.NewtonSolver(config, self.rows, offsets, first, thread)
            falls = [solver.step(solver.derivatives(), penalties, 99) for _ in range(25)]
        assert min(falls) >= 0
        found = solver.space.weights(solver.vector)
        return np.r_[found.table, found.linear, found.intercept]

    def scikit(self, offsets=0.0, intercept=True):
        """Dividing a column by the root of its penalty makes all the penalties 1."""
        if self.config.loss is LOGISTIC:
            model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
        else:
            model = linear_model.Ridge()
        model.set_params(fit_intercept=intercept)
        model.fit(self.X / self.l2**0.5, self.rows.labels - offsets, self.rows.weights)
        return np.append(model.coef_ / self.l2**0.5, model.intercept_)


@LOSSES
@pytest.mark.parametrize(
    "shape", [{}, {"slots": 0}, {"terms": 0}, {"values": False, "weights": False}], ids=str
)
def test_it_reaches_scikit_learns_optimum(loss, shape):
    problem = Problem(loss, **shape)
    np.testing.assert_allclose(problem.solve(), problem.scikit(), atol=1e-6)


@LOSSES
def test_without_an_intercept(loss):
    problem = Problem(loss, intercept=False)
    np.testing.assert_allclose(problem.solve(), problem.scikit(intercept=False), atol=1e-6)


def test_offsets_are_part_of_the_margin():
    problem, offsets = Problem(SQUARED), np.sin(np.arange(ROWS))
    np.testing.assert_allclose(problem.solve(offsets), problem.scikit(offsets), atol=1e-6)
    problem = Problem(LOGISTIC)
    expected = problem.scikit()
    expected[-1] -= 1.5
    np.testing.assert_allclose(problem.solve(1.5), expected, atol=1e-6)


def test_it_comes_back_from_a_start_where_a_whole_step_overshoots():
    problem = Problem(LOGISTIC)
    np.testing.assert_allclose(problem.solve(start=5.0), problem.scikit(), atol=1e-6)


@pytest.mark.parametrize("products", [5000, 50], ids=["sampled", "diagonal"])
def test_a_rough_hessian_of_the_terms_leads_to_the_same_optimum(products, monkeypatch):
    monkeypatch.setattr(newton, "TERM_HESSIAN_PRODUCTS", products)
    problem = Problem(LOGISTIC)
    np.testing.assert_allclose(problem.solve(), problem.scikit(), atol=1e-6)


@LOSSES
def test_a_second_thread_changes_no_bit(loss, monkeypatch):
    monkeypatch.setattr(newton, "TASK_ENTRIES", 800)
    problem = Problem(loss)
    alone = problem.solve()
    assert problem.solve(has_core=True).tobytes() == alone.tobytes()
    np.testing.assert_allclose(alone, problem.scikit(), atol=1e-6)


@pytest.mark.parametrize("columns", [380, 760])
def test_defaults_on_an_embedding_beat_a_fixed_penalty(columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(7000, columns)) / columns**0.5
    y = (random.logistic(size=len(X)) < 3 * X @ random.normal(size=columns)).astype(int)
    ours, fixed = (
        log_loss(y[4000:], model.fit(X[:4000], y[:4000]).predict_proba(X[4000:]))
        for model in (LogisticRegression(), linear_model.LogisticRegression(C=9))
    )
    assert ours < 1.02 * fixed
