"""Selection with data: fitting the kept weights again, and loss against the number kept."""

import functools
import itertools
from collections import deque
from dataclasses import replace

import numpy as np

from fastlogreg.features.data import Data
from fastlogreg.inspection.selection import select
from fastlogreg.models.metrics import Figures
from fastlogreg.optim import lbfgs
from fastlogreg.optim.config import Standardization
from fastlogreg.optim.objective import Objective
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.evaluation import evaluate
from fastlogreg.state.fitted import FittedModel
from fastlogreg.training.pipeline import InputPipeline
from fastlogreg.training.resume import check_negative_rate
from fastlogreg.training.solver import loader_gradient


def refit(model: FittedModel, data: Data, run: RunOptions, reporter: Reporter) -> FittedModel:
    """The model with its non-zero weights fitted again by L-BFGS, under an L2 penalty alone."""
    spec, log = model.spec, model.log
    check_negative_rate(log, run)
    with InputPipeline(run, reporter) as pipeline:
        loader = pipeline.side_loader(spec.with_own_labels(), data, log.choices.class_weights)
        loader.fill()
        offset = spec.loss.sampling_offset(run.negative_rate)
        gradient = functools.partial(loader_gradient, spec.loss, loader, offset)
        units, l2 = _standardization(model), max(log.choices.l2, 1.0)
        objective = Objective(
            spec.kind, spec.featurizer.n_slots, model.slots, units, 0, l2, gradient
        )
        row_hessian = spec.loss.hessian(log.mean_label) * loader.rows / log.rows
        hessian = np.append(model.stats.counts(), log.rows) * row_hessian + 1
        start = objective.vector(model.hashed, model.linear, model.intercept)
        passes = lbfgs.minimize(objective, start, hessian, loader.rows)
        [last] = deque(itertools.islice(passes, lbfgs.MAX_PASSES), maxlen=1)
    weights = objective.weights(last.vector)
    hashed = weights.table[model.slots].astype(model.hashed.dtype)
    return replace(model, hashed=hashed, linear=weights.linear, intercept=weights.intercept)


def _standardization(model: FittedModel) -> Standardization:
    """The penalty falls on standardized weights. A term that was dropped gets a scale of zero."""
    featurizer, fit_intercept = model.spec.featurizer, model.spec.settings.fit_intercept
    center, spread = featurizer.term_moments()
    scale = np.divide(model.linear != 0, spread, out=np.zeros(len(spread)), where=spread > 0)
    slots, magnitudes = None, model.stats.slot_magnitudes()
    if (magnitudes != 1).any():
        slots = np.ones((featurizer.n_slots, 2))
        slots[model.slots, 0] = 1 / magnitudes
    penalty = np.ones(len(scale))
    return Standardization.of_terms(center * fit_intercept, scale, penalty, fit_intercept, slots)


def size_curve(
    model: FittedModel,
    data: Data,
    run: RunOptions,
    reporter: Reporter,
    chosen: FittedModel | None = None,
) -> list[Figures]:
    """The metrics of ever smaller selections, `chosen` among them, largest first."""
    total = model.nonzero_weights
    sizes = {size for power in range(1, 10) for size in (10**power, 3 * 10**power) if size < total}
    sizes = set(sorted(sizes)[-10:]) - {chosen and chosen.nonzero_weights}
    models = [model, *(select(model, size) for size in sizes)]
    models += [chosen] if chosen and chosen.nonzero_weights < total else []
    models.sort(key=lambda each: -each.nonzero_weights)
    results = zip(models, evaluate(models, data, run, reporter), strict=True)
    return [
        {"weights": each.nonzero_weights, **result.metrics.result()} for each, result in results
    ]
