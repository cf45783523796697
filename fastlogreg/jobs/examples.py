"""Labelled rows, from a table or a matrix: what training and evaluation both start from."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError, OptionError, no_rows, quoted
from fastlogreg.features import numbers
from fastlogreg.features.batch import Batch
from fastlogreg.features.encoder import Encoded
from fastlogreg.features.hashing import U64
from fastlogreg.features.labels import LabelColumn
from fastlogreg.features.matrices import matrix_batch
from fastlogreg.features.preparing import check_type
from fastlogreg.features.reading import Cells, Reading
from fastlogreg.jobs.walking import Walk, open_table, sized_for
from fastlogreg.model.model import Schema
from fastlogreg.options import Run
from fastlogreg.sources.chunk import Chunk, Piece
from fastlogreg.sources.headers import fold
from fastlogreg.sources.table import Table, is_table
from fastlogreg.system.voice import Voice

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


class Labelled(NamedTuple):
    batch: Batch
    encoded: Encoded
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


def targets_of(schema: Schema, data: Data) -> Targets:
    label = schema.label if data.y is None else data.y if isinstance(data.y, str) else None
    if data.y is None and label is None:
        raise OptionError("name the label column with --label (y), or pass the labels as y")
    if label and schema.encoding and fold(label) in map(fold, schema.encoding.names):
        raise OptionError(f"column {quoted(label)} is one of the model's features, not its label")
    return Targets(label, schema.settings.weight_column, schema.settings.impressions_column)


def array_labels(schema: Schema, y: np.ndarray) -> np.ndarray:
    if schema.is_logistic and not schema.settings.impressions_column:
        return schema.classes.of_array(y)
    try:
        labels = np.array(y, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"y must hold numbers: {error}") from None
    if not np.isfinite(labels).all():
        raise DataError(
            f"y: the label of row {np.isfinite(labels).argmin() + 1} is NaN or infinity"
        )
    return labels


def labelled_matrix(schema: Schema, data: Data) -> Batch:
    if not isinstance(data.y, np.ndarray):
        raise OptionError("a matrix has no named columns; pass the labels as an array y")
    batch = matrix_batch(data.source)
    batch.labels = array_labels(schema, data.y)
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
        schema: Schema,
        data: Data,
        targets: Targets,
        voice: Voice,
        extra: Sequence[str] = (),
        started: tuple[list[str], Iterator[Piece]] | None = None,
    ) -> None:
        """`extra` columns come last in each chunk. `started` is a reading already begun."""
        assert schema.encoding is not None
        self.schema = schema
        self.encoding = schema.encoding
        self.data = data
        self.targets = targets
        self.walk = Walk(table, voice)
        wanted = started[0] if started else [*self.encoding.names, *targets.names, *extra]
        for name in wanted:
            table.header.position(name)
        self.pieces = started[1] if started else table.pieces(wanted)
        places = {name: place for place, name in enumerate(wanted)}
        self.places = [places[name] for name in self.encoding.names]
        self.first_target = len(wanted) - len(extra) - len(targets.names)
        self.own = [at for at, name in enumerate(wanted) if name not in table.partitions]
        self.labels = array_labels(schema, data.y) if isinstance(data.y, np.ndarray) else None
        self.label_column = LabelColumn(schema.classes, targets.label or "")
        self.position = 0

    @classmethod
    def open(
        cls, schema: Schema, data: Data, run: Run, voice: Voice, extra: Sequence[str] = ()
    ) -> "Examples":
        table = open_table(data.source, schema, run, voice)
        return cls(table, schema, data, targets_of(schema, data), voice, extra)

    def __iter__(self) -> Iterator[Labelled]:
        rows = 0
        for chunk, parts in self.walk.map(self._encode, sized_for(self.encoding, self.pieces)):
            labelled = self._label(chunk, *parts)
            rows += len(labelled.batch)
            if labelled.batch:
                yield labelled
        check_length(self.position, self.data, is_final=True)
        if not rows:
            raise no_rows(self.walk.table.name)

    def _encode(self, chunk: Chunk) -> tuple[Encoded, Chunk, Cells]:
        """The features; and the target columns, as a chunk of their own and as read."""
        count = len(self.targets.names)
        own = chunk.rearranged({index: self.first_target + index for index in range(count)})
        for index, name in enumerate(self.targets.names):
            check_type(own, index, name, is_list=False)
        modes = dict.fromkeys(range(count), numbers.NUMBER)
        cells = Reading.of(own, modes, np.ones(count, U64)).read()
        return Encoded(self.encoding, chunk, self.places), own, cells

    def _label(self, source: Chunk, encoded: Encoded, chunk: Chunk, cells: Cells) -> Labelled:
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
            if self.schema.is_logistic and not targets.impressions:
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
            return Labelled(batch, encoded, source, None)
        return Labelled(batch.take(np.flatnonzero(used)), encoded, source, used)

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
