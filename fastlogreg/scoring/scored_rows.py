"""One read of labelled rows, scored by one model or by several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from pyarrow.types import is_nested

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.data import Data
from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import cells_of
from fastlogreg.features.cells.hashing import SEED
from fastlogreg.features.encoding.conversions import with_common_types
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.featurizer import Examples, Featurizer, LabeledBatch
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.binary_labels import BinaryLabels
from fastlogreg.io.arrays import value_type
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.formats import is_table
from fastlogreg.io.headers import fold
from fastlogreg.options import RunOptions, flag_of
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.fixed_columns import FixedValueMonitor, check_fixed
from fastlogreg.scoring.prediction import step_rows
from fastlogreg.scoring.shared_labels import margin_function, shared_labels
from fastlogreg.scoring.shared_namespaces import has_namespaces, shared_reader
from fastlogreg.scoring.slices import Slicer, Slices, column_and_unit
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec


class EvaluationOptions(NamedTuple):
    """The columns to slice and group by, and how labels and weights differ from training's."""

    by: str | Sequence[str] | None = None
    positive: object = None
    weight_column: str | None = None
    impressions_column: str | None = None
    group: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The options of this class among those given."""
        return cls(**{name: given[name] for name in cls._fields if name in given})

    def check(self) -> None:
        """Refuse values, such as an array of groups, where a column's name belongs."""
        listed = self.by if isinstance(self.by, list | tuple) else [self.by]
        for option, name in [*(("by", each) for each in listed), ("group", self.group)]:
            if not isinstance(name, str | None):
                kind = type(name).__name__
                raise OptionError(f"{option} must be the name of a column as text, not {kind}")


AS_IN_TRAINING = EvaluationOptions()


class ScoredRows(NamedTuple):
    """Some rows, as metrics need them."""

    margins: list[np.ndarray]  # by model
    labels: np.ndarray
    weights: np.ndarray
    slices: list[np.ndarray]  # for each way to divide the rows, the number of each row's slice
    groups: np.ndarray | None  # a key for each row's group; NaN if it has none


@dataclass(frozen=True)
class ScoringJob:
    """The data and the options of one evaluation or comparison."""

    data: Data
    run: RunOptions
    reporter: Reporter
    options: EvaluationOptions = AS_IN_TRAINING


def scored_rows(
    job: ScoringJob,
    slices: Slices,
    models: Sequence[FittedModel],
    others: Sequence[FittedModel] = (),
) -> Iterator[ScoredRows]:
    """The rows in order. `models` share the first one's features, and `others` have their own."""
    everyone, group, reporter = [*models, *others], job.options.group, job.reporter
    check_fixed(everyone, job.run)
    keys = [*(column_and_unit(by)[0] for by in slices.titles), *([group] if group else [])]
    readers = [model.spec for model in others if is_table(job.data.source)]
    extra, places = _layout(models[0].spec, readers, keys)
    labels = shared_labels(everyone, job.options.positive)
    examples = _open(job, everyone, labels, extra)
    scorers = [margin_function(model, labels) for model in everyone]
    step = step_rows(labels.n_classes)
    encoders = [_encoder(model.spec.featurizer, examples, places) for model in others]
    monitors = [FixedValueMonitor(model, job.run) for model in (models[0], *others)]
    negative_weight = float(np.exp(models[0].spec.loss.sampling_offset(job.run.negative_rate)))
    slicers, done = None, 0
    reporter.restart()
    for labeled in examples:
        of_others = [encode(labeled) for encode in encoders]
        encoded = [each.encoded for each in (labeled, *of_others)]
        for monitor, each in zip(monitors, encoded, strict=True):
            monitor.observe(each)
        batches, rows = _usable(labeled, of_others)
        reporter.progress(done := done + len(rows), examples.progress)
        if not len(rows):
            continue
        chunks = [_key_column(labeled, at - len(keys), name) for at, name in enumerate(keys)]
        slicers = slicers or _slicers(slices, encoded)
        by_model = [*[batches[0]] * len(models), *batches[1:]]
        weighted = batches[0].with_class_weights(negative_weight, 1.0)
        truths, weights = weighted.labels, weighted.row_weights()
        pairs = zip(slicers, chunks, strict=False)
        splits = [numbers for slicer, chunk in pairs for numbers in slicer.slices_of(chunk, rows)]
        groups = _group_keys(chunks[-1])[rows] if group else None
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            yield ScoredRows(
                [score(own[part]) for score, own in zip(scorers, by_model, strict=True)],
                truths[part],
                weights[part],
                [numbers[part] for numbers in splits],
                None if groups is None else groups[part],
            )
    reporter.clear()
    for monitor in monitors:
        monitor.report(reporter)


def _open(
    job: ScoringJob, models: Sequence[FittedModel], labels: Labels, extra: list[str]
) -> Examples:
    """Open the data. The models' weight and impressions columns count if it has them."""
    spec, data = models[0].spec, job.data
    if data.y is None:
        data = replace(data, y=_agreed("--label", [each.spec.featurizer.label for each in models]))
    settings, optional = spec.settings, []
    for name in "weight_column", "impressions_column":
        if not (column := getattr(job.options, name)):
            column = _agreed(flag_of(name), [getattr(each.spec.settings, name) for each in models])
            optional += [column] if column else []
        settings = replace(settings, **{name: column})
    if settings.impressions_column and spec.loss.is_multiclass:
        raise OptionError("--impressions-column needs a model of two classes")
    if job.options.positive is not None and not isinstance(labels, BinaryLabels):
        job.reporter.warn("--positive changes nothing here: it is for a model of two classes")
    return shared_reader(models).examples(
        data, labels, settings, job.run, job.reporter, extra, optional
    )


def _agreed(flag: str, columns: Sequence[str | None]) -> str | None:
    """The column that the models have for one purpose, if any has one."""
    named = {fold(column): column for column in columns if column}
    if len(named) > 1:
        both = " and ".join(map(quoted, named.values()))
        raise OptionError(f"the models were trained with {both}; choose one with {flag}")
    return next(iter(named.values()), None)


def _layout(
    first: ModelSpec, others: Sequence[ModelSpec], keys: list[str]
) -> tuple[list[str], dict[str, int]]:
    """The columns to read after the first model's own, and where a chunk has each model's inputs.

    Each input is read once, so that one that is fixed is so for every model.
    """
    key_of = str if has_namespaces(first.featurizer) else fold  # namespaces keep their case
    places = {key_of(name): at for at, name in enumerate(first.featurizer.roles())}
    offset = key_of(first.settings.offset_column or "")
    inputs = {key_of(name): name for spec in others for name in spec.featurizer.scoring_columns}
    added = [name for key, name in inputs.items() if key not in places and key != offset]
    # The offset is the last of the columns that come with the labels.
    ending = [offset, *map(key_of, added)]
    places |= {key: at - len(ending) - len(keys) for at, key in enumerate(ending)}
    wanted = (name for spec in others for name in spec.featurizer.scoring_columns)
    return [*added, *keys], {name: places[key_of(name)] for name in wanted}


def _encoder(
    featurizer: Featurizer, examples: Examples, places: dict[str, int]
) -> Callable[[LabeledBatch], LabeledBatch]:
    """What gives a model its features, from rows that were read for another."""
    if examples.table is None:  # a matrix is the same for all
        return lambda labeled: labeled
    own = [places[name] for name in featurizer.scoring_columns]
    encode = featurizer.for_table(examples.table).encode
    return lambda labeled: encode(cast(Chunk, labeled.chunk), own)


def _usable(
    labeled: LabeledBatch, others: Sequence[LabeledBatch]
) -> tuple[list[Batch], np.ndarray]:
    """The batches without the rows that any model rejects, and where the rest are in the chunk."""
    batch, chunk = labeled.batch, labeled.chunk
    rows = np.arange(len(batch)) if labeled.used is None else np.flatnonzero(labeled.used)
    if chunk and others and (is_rejected := np.isin(rows, chunk.rejected)).any():
        batch, rows = batch.take(np.flatnonzero(~is_rejected)), rows[~is_rejected]
    batches = (each.batch for each in others)
    return [batch, *(own if len(own) == len(rows) else own.take(rows) for own in batches)], rows


def _key_column(labeled: LabeledBatch, index: int, name: str) -> Chunk:
    """A chunk of just one column to slice or group by."""
    assert labeled.chunk is not None
    chunk = with_common_types(replace(labeled.chunk, cells=[labeled.chunk.cells[index]]), [0])
    if not isinstance(cells := chunk.cells[0], int) and is_nested(value_type(cells.type)):
        raise DataError(f"--by and --group need one value a row, but {quoted(name)} has several")
    return chunk


def _slicers(slices: Slices, encoded: Sequence[EncodedChunk | None]) -> list[Slicer]:
    specs = [each.feature_spec for each in encoded if each and slices.titles]
    known = {fold(column.name): column for spec in specs for column in spec.columns}
    return [Slicer(slices, by, known.get(fold(column_and_unit(by)[0]))) for by in slices.titles]


def _group_keys(chunk: Chunk) -> np.ndarray:
    """53 bits of each cell's hash, which a float holds exactly."""
    cells = cells_of(chunk.column(0), SEED, modes.MISSING_WORDS)
    return np.where(cells.is_missing(0), np.nan, cells.keys[0, : chunk.rows] >> np.uint64(11))
