"""Selection with data: fitting the kept weights again, and loss against the number kept."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from fastlogreg.errors import OptionError
from fastlogreg.features.batch import Batch
from fastlogreg.features.data import Data
from fastlogreg.inspection import stepwise
from fastlogreg.inspection.selection import Criteria, select, with_weights
from fastlogreg.models.metrics import Figures
from fastlogreg.optim import lbfgs
from fastlogreg.optim.config import Standardization
from fastlogreg.optim.objective import Objective
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.evaluation import evaluate
from fastlogreg.state.fitted import FittedModel
from fastlogreg.training.loader import EpochLoader
from fastlogreg.training.pipeline import InputPipeline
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
    small, log = select(model, criteria), model.log
    if small.pairs:
        raise OptionError("only a linear model is fitted again; drop the rest with --vectors 0")
    check_negative_rate(log, run)
    offset = model.spec.loss.sampling_offset(run.negative_rate)
    with InputPipeline(run, reporter) as pipeline:
        loader = pipeline.side_loader(small.spec.with_own_labels(), data, log.choices.class_weights)
        loader.fill()
        if criteria.ranking == "effect" and (top := criteria.top) and top <= MAX_CHOSEN:
            allowed = select(model, criteria._replace(top=model.nonzero_weights or 1))
            if allowed.nonzero_weights > top:
                small = _stepwise(allowed, int(top), loader, offset)
        return _converged(small, loader, offset)


def _stepwise(model: FittedModel, top: int, loader: EpochLoader, offset: float) -> FittedModel:
    """The model with the `top` weights that together serve best, among those of most effect."""
    candidates = select(model, Criteria(top + SPARE_CANDIDATES))
    units, n_slots = _standardization(candidates), len(candidates.slots)
    places = np.flatnonzero(candidates.stored_weights())
    parts = [
        (
            _matrix(rows, candidates, units)[:, places],
            model.weights.margins(replace(rows, offsets=None)),
            rows.row_weights(),
        )
        for rows in _sample(loader, ROWS_PER_CANDIDATE * len(places))
    ]
    inputs, margins, row_weights = zip(*parts, strict=True)
    targets, loss = np.hstack(margins) + offset, model.spec.loss
    found = stepwise.choose(
        sparse.vstack(inputs),
        targets,
        np.hstack(row_weights),
        loss,
        top,
        model.spec.settings.fit_intercept,
    )
    weights = np.zeros(n_slots + len(model.linear))
    weights[places] = found[:-1]
    weights[:n_slots] *= units.of_slots(candidates.slots)[0]
    weights[n_slots:] *= units.scale[:-1]
    intercept = found[-1] - weights[n_slots:] @ units.center[:-1] - offset
    return replace(with_weights(candidates, candidates.stats, weights), intercept=float(intercept))


def _sample(loader: EpochLoader, fewest: int) -> Iterator[Batch]:
    """Rows from all over the data, drawn by their position alone."""
    size = SAMPLE_ENTRIES * loader.rows // sum(batch.entries for batch in loader.in_any_order())
    rows = np.random.default_rng(0).choice(loader.rows, min(max(size, fewest), loader.rows), False)
    for batch in itertools.chain.from_iterable(map(Batch.steps, loader.in_any_order())):
        if len(own := np.sort(rows[(rows >= 0) & (rows < len(batch))])):
            yield batch.take(own)
        rows -= len(batch)


def _matrix(rows: Batch, model: FittedModel, units: Standardization) -> sparse.csr_array:
    """The standardized input of each stored weight, by row."""
    starts, slots, values, dense = rows.tight().for_kernels()
    values = np.ones(len(slots)) if values is None else values
    shape = len(rows), model.spec.featurizer.n_slots
    by_slot = sparse.csr_array((values * units.of_slots(slots)[0], slots, starts), shape)
    by_term = sparse.csr_array((dense - units.center[:-1]) * units.scale[:-1])
    return sparse.hstack([by_slot[:, model.slots], by_term], format="csr")


def _converged(model: FittedModel, loader: EpochLoader, offset: float) -> FittedModel:
    """The model with its non-zero weights fitted by L-BFGS, under an L2 penalty alone."""
    spec, log = model.spec, model.log
    gradient = functools.partial(loader_gradient, spec.loss, loader, offset)
    units, l2 = _standardization(model), max(log.choices.l2, 1.0)
    objective = Objective(spec.kind, spec.featurizer.n_slots, model.slots, units, 0, l2, gradient)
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
    ranking: str = "effect",
    chosen: FittedModel | None = None,
) -> list[Figures]:
    """The metrics of ever smaller selections, `chosen` among them, largest first."""
    total = model.nonzero_weights
    sizes = {size for power in range(1, 10) for size in (10**power, 3 * 10**power) if size < total}
    sizes = set(sorted(sizes)[-10:]) - {chosen and chosen.nonzero_weights}
    models = [model, *(select(model, Criteria(size, ranking=ranking)) for size in sizes)]
    models += [chosen] if chosen and chosen.nonzero_weights < total else []
    models.sort(key=lambda each: -each.nonzero_weights)
    results = zip(models, evaluate(models, data, run, reporter), strict=True)
    return [
        {"weights": each.nonzero_weights, **result.metrics.result()} for each, result in results
    ]
