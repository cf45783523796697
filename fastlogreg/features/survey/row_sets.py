"""The rows that samples are taken from: a table's first rows, or rows from all over it."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.conversions import check_type, with_common_types
from fastlogreg.features.roles import list_roles
from fastlogreg.features.roles.samples import FEWEST_ROWS, Sample, samples_of
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, decoded_bytes, peek
from fastlogreg.io.from_pandas import with_common_type
from fastlogreg.io.table import Table
from fastlogreg.runtime.threads import ordered_map, usable_threads

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 1 << 21
# How far the reader looks ahead where the first rows leave a doubt. These rows wait in memory.
LOOKAHEAD_ROWS = 1 << 18
LOOKAHEAD_CELLS = 1 << 22
CELL_BYTES = 64  # a longer text counts as several cells, and so does each item of a list


@dataclass
class RowSet:
    """Some rows of a table, in their order."""

    chunks: list[Chunk]
    names: list[str]  # of the chunks' columns
    positions: np.ndarray  # in the table
    is_complete: bool  # the table has no other rows

    def samples(self, places: Sequence[int]) -> list[Sample]:
        """All the cells of each of the columns at these places."""
        if not places:
            return []
        own = [chunk.rearranged(dict(enumerate(places))) for chunk in self.chunks]
        return samples_of(own, [self.names[place] for place in places], self.is_complete)


class Lookahead:
    """Reads a table's first rows ahead of training. `chunk_tasks` still give all of its rows."""

    def __init__(self, table: Table, names: list[str], features: list[Column]) -> None:
        """`names` are the columns to read, which start with the `features`."""
        self.names = names
        start, self.chunk_tasks = peek(table.chunk_tasks(names), FEWEST_ROWS)
        for chunk in start:
            for index, name in list(enumerate(names))[len(features) :]:
                check_type(chunk, index, name, False, "name a column of single values")
        self.row_cells = max(_cells_per_row(start, features), 1)
        self.sample_rows = max(min(SAMPLE_ROWS, SAMPLE_CELLS // self.row_cells), FEWEST_ROWS)

    def first(self) -> RowSet:
        """The rows of the usual sample."""
        return self._peek(self.sample_rows)

    def further(self) -> RowSet:
        """As many rows as may wait in memory."""
        rows = min(LOOKAHEAD_ROWS, LOOKAHEAD_CELLS // self.row_cells)
        return self._peek(max(rows, self.sample_rows))

    def _peek(self, rows: int) -> RowSet:
        chunks, self.chunk_tasks = peek(self.chunk_tasks, rows)
        found = sum(chunk.rows for chunk in chunks)
        return RowSet(chunks, self.names, np.arange(found), found < rows)


def _cells_per_row(chunks: list[Chunk], features: list[Column]) -> int:
    """Roughly what a row takes in memory, by a measure that is the same in every format."""
    sizes = np.zeros(len(features), np.int64)
    for chunk in chunks:
        chunk = with_common_types(chunk, range(len(features)))
        for index, column in enumerate(features):
            check_type(chunk, index, column.name, column.role not in ("time", "ordinal"))
            array = chunk.column(index)
            if (items := list_roles.count_items(array, column)) is not None:
                sizes[index] += CELL_BYTES * items
            elif (size := decoded_bytes(array)) < CELL_BYTES * chunk.rows:
                sizes[index] += size
            else:  # a dictionary's size is only a bound
                sizes[index] += decoded_bytes(arrays.decoded(array))
    rows = max(sum(chunk.rows for chunk in chunks), 1)
    return int((1 + sizes // (rows * CELL_BYTES)).sum())


class _Part(NamedTuple):
    """Rows that `spread_rows` has kept so far."""

    chunk: Chunk
    positions: np.ndarray
    is_early: np.ndarray  # among the first of its class

    def thinned(self, step: int, name: str) -> "_Part":
        """A copy of fewer rows, which keeps none of the chunk's memory alive."""
        rows = np.flatnonzero(self.is_early | (self.positions % step == 0))
        columns = (self.chunk.column(index, rows) for index in range(len(self.chunk.cells)))
        cells = [arrays.decoded(with_common_type(column)) for column in columns]
        chunk = Chunk(len(rows), cells, lambda _: name, point=self.chunk.point)
        return _Part(chunk, self.positions[rows], self.is_early[rows])


def spread_rows(
    table: Table, names: list[str], count: int, labels_of: Callable[[RowSet], np.ndarray]
) -> RowSet:
    """From one pass over a table, `count` to twice as many rows at even steps.

    The first few of each class are added, since the steps could miss a rare one.
    """
    parts: list[_Part] = []
    rows, step, wanted = 0, 1, [FEWEST_ROWS, FEWEST_ROWS]
    threads = usable_threads(table.request.run.n_jobs)
    chunks = ordered_map(operator.call, table.chunk_tasks(names), threads)
    with table, contextlib.closing(chunks):
        for chunk in (chunk for chunk in chunks if chunk.rows):
            positions, is_early = rows + np.arange(chunk.rows), np.zeros(chunk.rows, bool)
            if any(wanted):
                is_positive = labels_of(RowSet([chunk], names, positions, False)) > 0
                for label in 0, 1:
                    is_early[early := np.flatnonzero(is_positive == label)[: wanted[label]]] = True
                    wanted[label] -= len(early)
            if (rows := rows + chunk.rows) >= 2 * count * step:
                step = 1 << (rows // count).bit_length() - 1
                parts = [part.thinned(step, table.name) for part in parts]
            parts.append(_Part(chunk, positions, is_early).thinned(step, table.name))
    positions = np.concatenate([part.positions for part in parts])
    return RowSet([part.chunk for part in parts if part.chunk.rows], names, positions, False)
