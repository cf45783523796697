"""Labelled rows, from a table or a matrix: what training and evaluation both start from."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError, OptionError, no_rows, quoted
from fastlogreg.features import numbers
from fastlogreg.features.batch import Batch
from fastlogreg.features.cell_reader import CellReader, Cells
from fastlogreg.features.conversions import check_type
from fastlogreg.features.encoder import EncodedChunk
from fastlogreg.features.hashing import U64
from fastlogreg.features.labels import LabelColumn
from fastlogreg.features.matrices import matrix_batch
from fastlogreg.features.table_featurizer import open_table, sized_for
from fastlogreg.io.chunk import Chunk, ChunkTask
from fastlogreg.io.formats import is_table
from fastlogreg.io.headers import fold
from fastlogreg.io.scan import TableScan
from fastlogreg.io.table import Table
from fastlogreg.models.model import ModelSpec
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter

EMPTY_ROW = "empty row"


@dataclass
class Data:
    """A source with its labels and weights. `y` names a column or is an array."""

    source: Any
    y: str | np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    y_name: str | None = None  # of the series that the array came from

    @property
    def is_table(self) -> bool:
        return is_table(self.source)


class LabeledChunk(NamedTuple):
    batch: Batch
    encoded: EncodedChunk
    chunk: Chunk
    used: np.ndarray | None  # which rows of the chunk the batch has, if not all

    def drop_cells(self) -> None:
        """Free the features' Arrow arrays, after which only `batch` and `used` may be read.

        Each generator that this came through holds it until the next one has been made.
        """
        self.chunk.cells.clear()
        del self.encoded.chunk, self.encoded.reading


class Targets(NamedTuple):
    """The columns that are read beside the features."""

    label: str | None
    weight: str | None
    impressions: str | None

    @property
    def names(self) -> list[str]:
        return [name for name in self if name is not None]

    def place(self, role: str) -> int:
        """Among `names`."""
        return sum(name is not None for name in self[: self._fields.index(role)])


def targets_of(spec: ModelSpec, data: Data) -> Targets:
    label = spec.label if data.y is None else data.y if isinstance(data.y, str) else None
    if data.y is None and label is None:
        raise OptionError("name the label column with --label (y), or pass the labels as y")
    if label and spec.feature_spec and fold(label) in map(fold, spec.feature_spec.names):
        raise OptionError(f"column {quoted(label)} is one of the model's features, not its label")
    return Targets(label, spec.settings.weight_column, spec.settings.impressions_column)


def array_labels(spec: ModelSpec, y: np.ndarray) -> np.ndarray:
    if spec.is_logistic and not spec.settings.impressions_column:
        return spec.classes.of_array(y)
    try:
        labels = np.array(y, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"y must hold numbers: {error}") from None
    if not np.isfinite(labels).all():
        raise DataError(
            f"y: the label of row {np.isfinite(labels).argmin() + 1} is NaN or infinity"
        )
    return labels


def labeled_matrix(spec: ModelSpec, data: Data) -> Batch:
    if not isinstance(data.y, np.ndarray):
        raise OptionError("a matrix has no named columns; pass the labels as an array y")
    batch = matrix_batch(data.source)
    batch.labels = array_labels(spec, data.y)
    batch.weights = data.sample_weight
    check_length(len(batch), data, is_final=True)
    return batch


def check_length(rows: int, data: Data, is_final: bool) -> None:
    for name, array in ("y", data.y), ("sample_weight", data.sample_weight):
        if isinstance(array, np.ndarray) and (
            rows > len(array) or (is_final and rows < len(array))
        ):
            count = f"{rows:,}" if is_final else "more"
            raise DataError(f"{name} has {len(array):,} values, but X has {count} rows")


class Examples:
    """The labelled rows of a table. Iterate once."""

    def __init__(
        self,
        table: Table,
        spec: ModelSpec,
        data: Data,
        targets: Targets,
        reporter: Reporter,
        extra: Sequence[str] = (),
        started: tuple[list[str], Iterator[ChunkTask]] | None = None,
    ) -> None:
        """`extra` columns come last in each chunk. `started` is a reading already begun."""
        assert spec.feature_spec is not None
        self.spec = spec
        self.feature_spec = spec.feature_spec
        self.data = data
        self.targets = targets
        self.scan = TableScan(table, reporter)
        wanted = started[0] if started else [*self.feature_spec.names, *targets.names, *extra]
        for name in wanted:
            table.header.position(name)
        self.chunk_tasks = started[1] if started else table.chunk_tasks(wanted)
        places = {name: place for place, name in enumerate(wanted)}
        self.places = [places[name] for name in self.feature_spec.names]
        self.first_target = len(wanted) - len(extra) - len(targets.names)
        self.own = [at for at, name in enumerate(wanted) if name not in table.partitions]
        self.labels = array_labels(spec, data.y) if isinstance(data.y, np.ndarray) else None
        self.label_column = LabelColumn(spec.classes, targets.label or "")
        self.position = 0

    @classmethod
    def open(
        cls,
        spec: ModelSpec,
        data: Data,
        run: RunOptions,
        reporter: Reporter,
        extra: Sequence[str] = (),
    ) -> "Examples":
        table = open_table(data.source, spec, run, reporter)
        return cls(table, spec, data, targets_of(spec, data), reporter, extra)

    def __iter__(self) -> Iterator[LabeledChunk]:
        rows = 0
        for chunk, parts in self.scan.map(
            self._encode, sized_for(self.feature_spec, self.chunk_tasks)
        ):
            labeled = self._label(chunk, *parts)
            rows += len(labeled.batch)
            if labeled.batch:
                yield labeled
        check_length(self.position, self.data, is_final=True)
        if not rows:
            raise no_rows(self.scan.table.name)

    def _encode(self, chunk: Chunk) -> tuple[EncodedChunk, Chunk, Cells]:
        """The features; and the target columns, as a chunk of their own and as read."""
        count = len(self.targets.names)
        own = chunk.rearranged({index: self.first_target + index for index in range(count)})
        for index, name in enumerate(self.targets.names):
            check_type(own, index, name, is_list=False)
        modes = dict.fromkeys(range(count), numbers.NUMBER)
        cells = CellReader.of(own, modes, np.ones(count, U64)).read()
        return EncodedChunk(self.feature_spec, chunk, self.places), own, cells

    def _label(
        self, source: Chunk, encoded: EncodedChunk, chunk: Chunk, cells: Cells
    ) -> LabeledChunk:
        batch, targets = encoded.batch, self.targets
        rows = slice(self.position, self.position + chunk.rows)
        self.position += chunk.rows
        check_length(self.position, self.data, is_final=False)
        used = np.ones(chunk.rows, bool)
        used[chunk.rejected] = False
        amounts = functools.partial(self._amounts, chunk, cells, used)
        if self.labels is not None:
            labels = self.labels[rows]
        else:
            self._pass_over_empty_rows(source, chunk, cells.is_missing(0), used)
            if self.spec.is_logistic and not targets.impressions:
                labels = self.label_column.read(chunk, cells, 0, used)
            else:
                labels = amounts(0, "label", -np.inf)
        weights = None if self.data.sample_weight is None else self.data.sample_weight[rows]
        if targets.weight:
            weights = amounts(targets.place("weight"), "weight", 0) * (
                1 if weights is None else weights
            )
        if targets.impressions:
            index = targets.place("impressions")
            shown = amounts(index, "count of impressions", 0)
            wrong = np.flatnonzero(((labels < 0) | (labels > shown)) & used)
            chunk.reject(wrong, index, "impressions cannot have the clicks that this row gives")
            labels = np.divide(labels, shown, out=np.zeros(chunk.rows), where=shown > 0)
            weights = shown * (1 if weights is None else weights)
        batch.labels, batch.weights = labels, weights
        used[chunk.rejected] = False
        if used.all():
            return LabeledChunk(batch, encoded, source, None)
        return LabeledChunk(batch.take(np.flatnonzero(used)), encoded, source, used)

    def _pass_over_empty_rows(
        self, source: Chunk, chunk: Chunk, unlabelled: np.ndarray, used: np.ndarray
    ) -> None:
        if not unlabelled.any():
            return
        rows = np.flatnonzero(unlabelled & used)
        used[rows] = False
        filled = np.zeros(len(rows), bool)
        for index in self.own:
            filled |= ~source.is_empty(index, rows)
        name = quoted(self.targets.label)
        fix = "mend the row, or use --on-bad-rows skip"
        chunk.reject(rows[filled], 0, f"in {name} leaves the label missing; {fix}")
        source.passed_over[EMPTY_ROW] += int(np.count_nonzero(~filled))

    def _amounts(
        self, chunk: Chunk, cells: Cells, used: np.ndarray, index: int, what: str, least: float
    ) -> np.ndarray:
        amounts = cells.numbers[index, : chunk.rows].copy()
        bad = np.flatnonzero(~(np.isfinite(amounts) & (amounts >= least)) & used)
        wanted = "a finite number that is not negative" if least == 0 else "a finite number"
        chunk.reject(
            bad, index, f"in {quoted(self.targets.names[index])} is no {what}; give {wanted}"
        )
        return amounts
