"""Selection with data: fitting the kept weights again, and loss against the number kept."""

import functools
import itertools
from collections import deque
from dataclasses import replace

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.batches.batch import Batch, concatenate
from fastlogreg.features.batches.data import Data
from fastlogreg.inspection import stepwise
from fastlogreg.inspection.kept_objective import KeptObjective, input_matrix, standardization
from fastlogreg.inspection.refit_penalties import slot_penalties
from fastlogreg.inspection.selection import Criteria, Selector, select
from fastlogreg.models.metrics import Figures
from fastlogreg.models.outputs import as_column, as_intercept
from fastlogreg.optim import lbfgs
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.evaluation import evaluate
from fastlogreg.scoring.scored_rows import ScoringJob
from fastlogreg.state.fitted import FittedModel
from fastlogreg.training.loaders.loader import EpochLoader
from fastlogreg.training.loaders.pipeline import InputPipeline
from fastlogreg.training.resume import check_negative_rate
from fastlogreg.training.solver import loader_gradient

MAX_CHOSEN = 300  # among more weights, those that repeat each other cost little
SPARE_CANDIDATES = 1000
SAMPLE_ENTRIES = 1 << 21
ROWS_PER_CANDIDATE = 10  # the fewest in the sample, however wide the rows are


def refit(
    model: FittedModel, criteria: Criteria, data: Data, run: RunOptions, reporter: Reporter
) -> FittedModel:
    """A selection whose weights are fitted again. A few `top` ones are chosen on the data too."""
    selector, log = Selector(model), model.log
    if (small := selector.select(criteria)).pairs:
        raise OptionError("only a linear model is fitted again; drop the rest with --vectors 0")
    check_negative_rate(log, run)
    offset = model.spec.loss.sampling_offset(run.negative_rate)
    with InputPipeline(run, reporter) as pipeline:
        loader = pipeline.side_loader(small.spec.with_own_labels(), data, log.choices.class_weights)
        sample = _sample(loader, model, min(small.nonzero_weights, MAX_CHOSEN))
        if criteria.ranking == "effect" and (top := criteria.top) and top <= MAX_CHOSEN:
            allowed = selector.select(criteria._replace(top=model.nonzero_weights or 1))
            if allowed.nonzero_weights > top:
                small = _stepwise(allowed, int(top), sample, offset)
        penalties = slot_penalties(selector.model)[np.searchsorted(model.slots, small.slots)]
        gradient = functools.partial(loader_gradient, model.spec.loss, loader, offset)
        objective = KeptObjective(small, penalties, gradient)
        start = objective.vector(small.hashed, small.linear, small.intercept)
        preconditioner = objective.preconditioner(sample, offset, loader.rows)
        passes = lbfgs.minimize(objective, start, preconditioner, loader.rows)
        [last] = deque(itertools.islice(passes, lbfgs.MAX_PASSES), maxlen=1)
    weights = objective.weights(last.vector)
    hashed = weights.table[objective.rows].astype(small.hashed.dtype)
    return replace(small, hashed=hashed, linear=weights.linear, intercept=weights.intercept)


def _sample(loader: EpochLoader, model: FittedModel, top: int) -> Batch:
    """Rows from all over the data, drawn by their position alone, to choose `top` weights on."""
    entries = sum(batch.entries for batch in loader.in_any_order())
    candidates = min(top + SPARE_CANDIDATES, model.nonzero_weights)
    if n_classes := model.spec.labels.n_classes:  # softmax couples all the weights in every row
        entries += (candidates + n_classes) * loader.rows
    size = max(SAMPLE_ENTRIES * loader.rows // entries, ROWS_PER_CANDIDATE * candidates)
    rows, parts = np.random.default_rng(0).choice(loader.rows, min(size, loader.rows), False), []
    rows.sort()
    for batch in loader.in_any_order():
        if len(own := rows[slice(*rows.searchsorted([0, len(batch)]))]):
            parts.append(batch.take(own))
        rows -= len(batch)
    return concatenate(parts)


def _stepwise(model: FittedModel, top: int, sample: Batch, offset: float) -> FittedModel:
    """The model with the `top` weights that together serve best, among those of most effect."""
    candidates = select(model, Criteria(top + SPARE_CANDIDATES))
    units, n_slots, spec = standardization(candidates), len(candidates.slots), model.spec
    weights = np.zeros(candidates.stored_weights().shape)
    cells = np.nonzero(candidates.stored_weights())
    inputs = input_matrix(sample, candidates, units)[:, cells[0]]
    rows = model.weights.margins(replace(sample, offsets=None)) + offset, sample.row_weights()
    if spec.loss.is_multiclass:
        weights[cells], level = stepwise.choose_with_classes(inputs, cells[1], *rows, top)
    else:
        found = stepwise.choose(inputs, *rows, spec.loss, top, spec.settings.fit_intercept)
        weights[cells], level = found[:-1], found[-1]
    weights[:n_slots] *= as_column(units.of_slots(candidates.slots)[0], weights)
    weights[n_slots:] *= as_column(units.scale[:-1], weights)
    intercept = as_intercept(level - units.center[:-1] @ weights[n_slots:] - offset)
    small = Selector(candidates).with_weights(candidates.stats, weights)
    return replace(small, intercept=intercept)


def size_curve(
    model: FittedModel, job: ScoringJob, ranking: str = "effect", chosen: FittedModel | None = None
) -> list[Figures]:
    """The metrics of ever smaller selections, `chosen` among them, largest first."""
    total = model.nonzero_weights
    sizes = {size for power in range(1, 10) for size in (10**power, 3 * 10**power) if size < total}
    sizes = set(sorted(sizes)[-10:]) - {chosen and chosen.nonzero_weights}
    selector = Selector(model)
    models = [model, *(selector.select(Criteria(size, ranking=ranking)) for size in sizes)]
    models += [chosen] if chosen and chosen.nonzero_weights < total else []
    models.sort(key=lambda each: -each.nonzero_weights)
    results = zip(models, evaluate(models, job), strict=True)
    return [
        {"weights": each.nonzero_weights, **result.metrics.result()} for each, result in results
    ]
