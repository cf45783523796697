"""Metrics of one or several models, from one read of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError
from fastlogreg.features import modes
from fastlogreg.features.cell_reader import cells_of
from fastlogreg.features.conversions import check_type
from fastlogreg.features.data import Data
from fastlogreg.features.display import spell
from fastlogreg.features.featurizer import Examples, LabeledBatch
from fastlogreg.features.labels import SEED
from fastlogreg.features.table_stats import MISSING
from fastlogreg.io.paths import natural
from fastlogreg.models.metrics import Metrics
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec


class EvaluationOptions(NamedTuple):
    """The column to slice by, and how the data's labels and weights differ from training's."""

    by: str | None = None
    positive: object = None
    weight_column: str | None = None
    impressions_column: str | None = None


AS_IN_TRAINING = EvaluationOptions()


@dataclass
class Evaluation:
    """One model's metrics, overall and for each value of the column `by`."""

    metrics: Metrics
    by: str | None = None
    slices: dict[str, np.ndarray] = field(default_factory=dict)  # `Metrics.sums`, by value

    def add_slices(self, slices: dict[str, np.ndarray]) -> None:
        for value, sums in slices.items():
            self.slices[value] = self.slices.get(value, 0) + sums
        _check_slices(len(self.slices), self.by)

    def merge(self, other: "Evaluation") -> None:
        self.metrics.merge(other.metrics)
        self.add_slices(other.slices)

    def result(self) -> dict[str, Any]:
        """What `evaluate` returns."""
        if self.by is None:
            return self.metrics.result()
        values = sorted(self.slices, key=natural)
        slices = [{"value": value} | self.metrics.of_sums(self.slices[value]) for value in values]
        return self.metrics.result() | {"by": self.by, "slices": slices}


def evaluate(
    models: Sequence[FittedModel],
    data: Data,
    run: RunOptions,
    reporter: Reporter,
    options: EvaluationOptions = AS_IN_TRAINING,
) -> list[Evaluation]:
    """Measure models that share the first one's features, as a model and its selections do."""
    spec, log, by = models[0].spec, models[0].log, options.by
    negative_weight = float(np.exp(spec.loss.sampling_offset(run.negative_rate)))
    center = spec.loss.link(log.mean_label) - spec.loss.sampling_offset(log.negative_rate)
    results = [
        Evaluation(spec.loss.new_metrics(spec.settings.threshold, center), by) for _ in models
    ]
    examples, monitor = _open(spec, data, run, reporter, options), models[0].drift_monitor()
    slicer, rows = by and _Slicer(by), 0
    reporter.restart()
    for labeled in examples:
        monitor.observe(labeled.encoded)
        reporter.progress(rows := rows + len(labeled.batch), examples.progress)
        batch = labeled.batch.with_class_weights(negative_weight, 1.0)
        slices = slicer and slicer.slices(labeled)
        for result, model in zip(results, models, strict=True):
            margins = model.weights.margins(batch)
            terms = result.metrics.add(margins, batch.labels, batch.row_weights())
            if slices:
                values, places = slices
                sums = np.array([np.bincount(places, term) for term in terms]).T
                result.add_slices(dict(zip(values, sums, strict=True)))
    reporter.clear()
    monitor.report(reporter)
    return results


def _open(
    spec: ModelSpec, data: Data, run: RunOptions, reporter: Reporter, options: EvaluationOptions
) -> Examples:
    """The model's own weight and impressions columns are used only if the data has them."""
    settings, optional = spec.settings, []
    for name in "weight_column", "impressions_column":
        if given := getattr(options, name):
            settings = replace(settings, **{name: given})
        elif usual := getattr(settings, name):
            optional.append(usual)
    labels, extra = spec.labels.copy(options.positive), [options.by] if options.by else []
    return spec.featurizer.examples(data, labels, settings, run, reporter, extra, optional)


class _Slicer:
    """Groups the rows of each chunk by its last column."""

    def __init__(self, by: str) -> None:
        self.by = by
        self.names: dict[int, str] = {}  # by key

    def slices(self, labeled: LabeledBatch) -> tuple[list[str], np.ndarray]:
        """The distinct values, and each row's place among them."""
        chunk, names = labeled.chunk, self.names
        assert chunk is not None
        index = len(chunk.cells) - 1
        check_type(chunk, index, self.by, is_list=False)
        rows = np.arange(chunk.rows) if labeled.used is None else np.flatnonzero(labeled.used)
        keys = cells_of(chunk.column(index), SEED, modes.TEXT).keys[0, rows]
        distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        new = [at for at, key in enumerate(distinct.tolist()) if key not in names]
        _check_slices(len(names) + len(new), self.by)
        for at, text in zip(new, chunk.texts(index, rows[firsts[new]]), strict=True):
            names[int(distinct[at])] = spell(text.encode(), "text") or MISSING
        values, merged = np.unique([names[key] for key in distinct.tolist()], return_inverse=True)
        return values.tolist(), merged[places]


def _check_slices(count: int, by: str | None) -> None:
    if count > limits.MAX_SLICES:
        raise DataError(
            f"--by {by} has over {limits.MAX_SLICES:,} values, the limit; choose a coarser column"
        )
