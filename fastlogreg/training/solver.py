"""Taking a learner from the end of its online epoch to the optimum, by L-BFGS."""

import itertools

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.losses import Loss
from fastlogreg.models.weights import Weights
from fastlogreg.optim import lbfgs
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.objective import GradientFunction, Objective, add_gradient
from fastlogreg.options import AUTO
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.loaders.loader import EpochLoader

FULL_HESSIAN_TERMS = 1000


def loader_gradient(
    loss: Loss, loader: EpochLoader, offset: float, weights: Weights, gradient: Weights
) -> float:
    """A `GradientFunction` on a loader's rows, once its first three arguments are given."""
    return add_gradient(loss, loader.in_any_order(), offset, loader.threads, weights, gradient)


def converge(
    learner: Learner,
    spec: ModelSpec,
    log: TrainingLog,
    gradient: GradientFunction,
    reporter: Reporter,
    sample: Batch | None = None,
) -> None:
    """Set the learner's weights to the optimum, and add the objective of each pass to the log.

    A `sample` of dense rows gives a full Hessian to start from, where that is affordable.
    """
    config, slots, (_, l1, l2) = learner.config, learner.used_slots(), learner.candidates[0]
    objective = Objective(
        spec.kind, config.n_slots, slots, config.standardization, l1, l2, gradient, config.outputs
    )
    vector = objective.vector(learner.slot_weights(slots), *learner.linear_weights())
    if sample and len(vector) <= min(FULL_HESSIAN_TERMS, len(sample) / 4):
        hessian = _sample_hessian(learner, sample) * (log.rows / len(sample))
    else:
        hessian = _diagonal_hessian(learner, slots, log)
    epochs = spec.settings.epochs
    most = lbfgs.MAX_PASSES if epochs == AUTO else epochs - 1
    for point in itertools.islice(lbfgs.minimize(objective, vector, hessian, log.rows), most):
        vector = point.vector
        log.history.append(point.value / log.weight_sum)
        reporter.progress(log.rows * len(log.history), None, log.history[-1])
    if epochs == AUTO and len(log.history) > most:
        reporter.warn(f"lbfgs has not converged after {most:,} passes; a larger --l2 would help")
    weights = objective.weights(vector)
    learner.set_slot_weights(slots, weights.table[objective.rows])
    learner.set_linear_weights(weights.linear, weights.intercept)


def _diagonal_hessian(learner: Learner, slots: np.ndarray, log: TrainingLog) -> np.ndarray:
    """FTRL has summed the squared gradients, which is the Hessian times the dispersion."""
    storage = learner.storage
    roots = np.append(storage.slots_at(slots)[:, 1], storage.terms()[:, 1]).astype(np.float64)
    dispersion = learner.config.loss.dispersion(log.history[0]) or 1
    return roots**2 / dispersion / (log.weight_sum / log.rows) + 1e-6


def _sample_hessian(learner: Learner, sample: Batch) -> np.ndarray:
    """Of the losses of some dense rows, in the standardized weights."""
    loss, units = learner.config.loss, learner.config.standardization
    by_row = loss.hessian(loss.prediction(learner.margins(sample)[:, 0])).T * sample.row_weights()
    rows = (np.column_stack([sample.dense, np.ones(len(sample))]) - units.center) * units.scale
    by_class = np.atleast_2d(np.sqrt(by_row))
    hessian = np.zeros((len(by_class) * len(units.scale),) * 2)
    for at, roots in enumerate(by_class):  # each class is taken alone
        own, scaled = slice(at, None, len(by_class)), rows * roots[:, None]
        hessian[own, own] = scaled.T @ scaled
    return hessian + np.eye(len(hessian)) * (np.trace(hessian) / len(hessian) * 1e-4 + 1e-9)
