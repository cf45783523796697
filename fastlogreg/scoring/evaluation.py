"""Metrics of one or several models, from one read of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import matrices, numbers
from fastlogreg.features.batch import Batch
from fastlogreg.features.cell_reader import cells_of
from fastlogreg.features.conversions import check_type
from fastlogreg.features.display import spell
from fastlogreg.features.examples import Data, Examples, LabeledChunk, labeled_matrix, targets_of
from fastlogreg.features.labels import SEED, Classes
from fastlogreg.features.table_featurizer import open_table
from fastlogreg.inspection.ranking import MISSING
from fastlogreg.io.paths import natural
from fastlogreg.models.metrics import Metrics
from fastlogreg.models.model import Model, ModelSpec
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.drift import DriftMonitor
from fastlogreg.training.loader import reweighted


@dataclass
class Evaluation:
    metrics: Metrics
    slices: dict[str, np.ndarray] = field(default_factory=dict)  # sums, by value
    by: str | None = None

    def merge(self, other: "Evaluation") -> None:
        self.metrics.merge(other.metrics)
        for value, sums in other.slices.items():
            self.slices[value] = self.slices.get(value, 0) + sums

    def result(self) -> dict[str, Any]:
        if self.by is None:
            return self.metrics.result()
        values = sorted(self.slices, key=natural)
        slices = [{"value": value} | self.metrics.of_sums(self.slices[value]) for value in values]
        return self.metrics.result() | {"by": self.by, "slices": slices}


def overridden(spec: ModelSpec, positive: Any = None, **columns: Any) -> ModelSpec:
    """The schema for a file with its own labels, weights or impressions. Its classes are a copy."""
    classes = replace(spec.classes, negatives=list(spec.classes.negatives))
    classes = classes if positive is None else Classes.starting_with(positive)
    given = {name: column for name, column in columns.items() if column is not None}
    return replace(spec, classes=classes, settings=replace(spec.settings, **given))


def evaluate(
    models: Sequence[Model],
    data: Data,
    run: RunOptions,
    reporter: Reporter,
    by: str | None = None,
    **overrides: Any,
) -> list[Evaluation]:
    """The models share the first one's encoding, as do a model and those selected from it."""
    spec = overridden(models[0].spec, **overrides)
    unsampled = float(np.exp(spec.offset(run.negative_rate)))
    mean = models[0].record.mean_label
    center = spec.loss.margin(mean) - np.log(1 / (models[0].record.negative_rate or 1))
    results = [
        Evaluation(Metrics(spec.loss, spec.settings.threshold, center), by=by) for _ in models
    ]
    weights = [model.weights for model in models]
    names: dict[int, str] = {}
    for batch, labeled in _batches(models[0], spec, data, run, reporter, by, overrides):
        batch = reweighted(batch, unsampled, 1.0)
        slices = _slices(labeled, by, names) if labeled and by else None
        for result, own in zip(results, weights, strict=True):
            terms = result.metrics.add(own.margins(batch), batch.labels, batch.row_weights())
            if slices:
                values, places = slices
                sums = np.array([np.bincount(places, term) for term in terms]).T
                for value, added in zip(values, sums, strict=True):
                    result.slices[value] = result.slices.get(value, 0) + added
    return results


def _batches(
    model: Model,
    spec: ModelSpec,
    data: Data,
    run: RunOptions,
    reporter: Reporter,
    by: str | None,
    given: dict[str, Any],
) -> Iterator[tuple[Batch, LabeledChunk | None]]:
    if spec.feature_spec is None and not data.is_table:
        if by:
            raise OptionError("a matrix has no named columns to slice by")
        matrices.check_finite(batch := labeled_matrix(spec, data))
        yield from ((part, None) for part in batch.steps())
        return
    table = open_table(data.source, spec, run, reporter)
    targets = targets_of(spec, data)
    for option, role in ("weight_column", "weight"), ("impressions_column", "impressions"):
        if (name := getattr(targets, role)) and name not in table.header and not given.get(option):
            reporter.note(f"{table.name} has no column {quoted(name)}, so each row counts once")
            targets = targets._replace(**{role: None})
    examples = Examples(table, spec, data, targets, reporter, [by] if by else [])
    watch = DriftMonitor(model)
    rows = 0
    reporter.restart()
    for labeled in examples:
        watch.look(labeled.encoded)
        reporter.progress(rows := rows + len(labeled.batch), examples.scan.progress)
        yield labeled.batch, labeled
    reporter.clear()
    watch.report(reporter)


def check_slices(count: int, by: str | None) -> None:
    if count > limits.MAX_SLICES:
        raise DataError(
            f"--by {by} has over {limits.MAX_SLICES:,} values, the limit; choose a coarser column"
        )


def _slices(labeled: LabeledChunk, by: str, names: dict[int, str]) -> tuple[list[str], np.ndarray]:
    """The values of the last column, and each row's place among them. `names` knows them by key."""
    chunk = labeled.chunk
    index = len(chunk.cells) - 1
    check_type(chunk, index, by, is_list=False)
    rows = np.arange(chunk.rows) if labeled.used is None else np.flatnonzero(labeled.used)
    keys = cells_of(chunk.column(index), SEED, numbers.TEXT).keys[0, rows]
    distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    new = [at for at, key in enumerate(distinct.tolist()) if key not in names]
    check_slices(len(names) + len(new), by)
    for at, text in zip(new, chunk.texts(index, rows[firsts[new]]), strict=True):
        names[int(distinct[at])] = spell(text.encode(), "text") or MISSING
    return [names[key] for key in distinct.tolist()], places
