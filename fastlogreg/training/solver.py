"""L-BFGS as a job: to finish a training run, or to refit the weights of a selected model."""

import itertools
from collections import deque
from dataclasses import replace

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.inspection.ranking import row_counts
from fastlogreg.inspection.shifts import linear_centers
from fastlogreg.models.model import Model, ModelSpec
from fastlogreg.models.weights import Weights
from fastlogreg.optim import lbfgs
from fastlogreg.optim.learner import Knobs, Learner
from fastlogreg.optim.tables import CENTER, SCALE
from fastlogreg.options import AUTO
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training.loader import Feed
from fastlogreg.training.state import TrainState, design_for

FULL_HESSIAN_TERMS = 1000


def local_gradient(spec: ModelSpec, feed: Feed, offset: float) -> lbfgs.Gradient:
    def gradient(weights: Weights, sums: Weights) -> float:
        return lbfgs.add_gradient(
            spec.loss, feed.in_any_order(), offset, weights, sums, feed.threads
        )

    return gradient


def converge(
    session: TrainState, gradient: lbfgs.Gradient, reporter: Reporter, sample: Batch | None = None
) -> None:
    """From where an online pass left the weights, to the optimum."""
    learner = session.learner
    record = session.record
    epochs = session.spec.settings.epochs
    slots = learner.touched()
    problem = lbfgs.Problem(learner.design, learner.settings[0], slots, gradient)
    vector = problem.vector(learner.slot_weights(slots), *learner.linear_weights())
    # The online pass summed squared gradients, which is the curvature times the labels' noise.
    roots = np.append(learner.table[slots, 1, 0], learner.linear[: learner.design.terms + 1, 1, 0])
    noise = 1 if session.spec.is_logistic else 2 * record.history[0] or 1
    curvature = roots.astype(np.float64) ** 2 / noise / (record.weight_sum / record.rows) + 1e-6
    if sample and sample.is_dense and len(roots) <= min(FULL_HESSIAN_TERMS, len(sample) / 4):
        curvature = _hessian(learner, sample) * (record.rows / len(sample))
    most = lbfgs.MOST_PASSES if epochs == AUTO else epochs - 1
    passes = lbfgs.descend(problem, vector, curvature, record.rows)
    for vector, objective in itertools.islice(passes, most):  # noqa: B007
        record.history.append(objective / record.weight_sum)
        reporter.progress(record.rows * len(record.history), None, record.history[-1])
    if epochs == AUTO and len(record.history) > most:
        reporter.warn(f"lbfgs has not converged after {most:,} passes; a larger --l2 would help")
    record.choices["epochs"] = len(record.history)
    weights = problem.weights(vector)
    learner.set_slot_weights(slots, weights.table[slots])
    learner.set_linear_weights(weights.linear, weights.intercept)


def _hessian(learner: Learner, sample: Batch) -> np.ndarray:
    """Of the losses of some dense rows, in the standardised weights."""
    loss, frame = learner.design.loss, learner.design.frame
    bends = loss.curvature(loss.prediction(learner.margins(sample)[:, 0])) * sample.row_weights()
    rows = (np.column_stack([sample.dense, np.ones(len(sample))]) - frame[CENTER]) * frame[SCALE]
    rows *= np.sqrt(bends)[:, None]
    hessian = rows.T @ rows
    return hessian + np.eye(len(hessian)) * (np.trace(hessian) / len(hessian) * 1e-4 + 1e-9)


def refit(model: Model, feed: Feed, offset: float) -> Model:
    """The model with its non-zero weights fitted again, under L2 alone."""
    spec, spreads = model.spec, model.linear_spreads()
    scale = np.divide(model.linear != 0, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    center = linear_centers(model) * spec.settings.fit_intercept
    frame = np.column_stack(
        [[center, scale, np.ones(len(scale))], [0, spec.settings.fit_intercept, 0]]
    )
    scales = None
    if model.moments and len(model.slots):  # the penalty is on weights in their columns' units
        scales = np.ones((spec.width, 2))
        scales[model.slots, 0] = 1 / model.moments.at(model.slots).largest
    design = design_for(spec, frame, scales, 1.0, model.is_dense)
    knobs = Knobs(1.0, 0.0, max(model.record.choices["l2"], 1.0))
    problem = lbfgs.Problem(design, knobs, model.slots, local_gradient(spec, feed, offset))
    feed.fill()
    bend = spec.loss.curvature(model.record.mean_label) * feed.rows / model.record.rows
    curvature = np.append(row_counts(model), model.record.rows) * bend + 1
    start = problem.vector(model.hashed, model.linear, model.intercept)
    passes = lbfgs.descend(problem, start, curvature, feed.rows)
    [(vector, _)] = deque(itertools.islice(passes, lbfgs.MOST_PASSES), maxlen=1)
    weights = problem.weights(vector)
    hashed = weights.table[model.slots].astype(model.hashed.dtype)
    return replace(model, hashed=hashed, linear=weights.linear + 0.0, intercept=weights.intercept)
