"""What a pass over LIBSVM files finds, which training must know before it learns any row."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fastlogreg.errors import DataError, no_rows
from fastlogreg.features.batches import matrices
from fastlogreg.features.batches.batch import Batch, concatenate
from fastlogreg.features.batches.matrices import ColumnSums, MatrixShape, SumTable
from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import cells_of_column
from fastlogreg.features.libsvm import MOST_COLUMNS, LibsvmRows, libsvm_rows
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.scan import TableScan
from fastlogreg.io.sparse.layout import FEATURES, LABEL
from fastlogreg.io.table import Table
from fastlogreg.runtime.memory import release_freed
from fastlogreg.runtime.reporter import Reporter

T = TypeVar("T")
MOST_LABELS = 1 << 16  # past which they are no classes


class QuietReporter(Reporter):
    """A reporter that is silent about skipped lines, since the training pass reports them."""

    def passed_over(self, counts: Counter[str], first_bad: str) -> None:
        pass


class RunSample:
    """The rows that `matrices.moments` would sample, taken from a stream of unknown length."""

    def __init__(self) -> None:
        self.rows, self.entries, self.step = 0, 0, 1
        self.parts: list[tuple[Batch, np.ndarray]] = []  # each with its rows' positions

    def add(self, batch: Batch) -> None:
        """Take the next rows, and thin out the earlier ones if the step has grown."""
        self.parts.append((batch, np.arange(self.rows, self.rows + len(batch))))
        self.rows, self.entries = self.rows + len(batch), self.entries + batch.entries
        old_step, self.step = self.step, matrices.sparse_step(self.entries, self.rows)
        for at in range(0 if self.step > old_step else len(self.parts) - 1, len(self.parts)):
            rows, positions = self.parts[at]
            kept = np.flatnonzero(positions // matrices.RUN % self.step == 0)
            self.parts[at] = rows.take(kept), positions[kept]

    def sums(self, width: int) -> ColumnSums:
        """The column sums of the sampled rows."""
        if not self.parts:
            return SumTable(0).used()
        return ColumnSums.of(concatenate([batch for batch, _ in self.parts]), width)


@dataclass(frozen=True)
class MatrixSurvey:
    """The extent of some rows, with their indices as written, and the sums of a sample of them."""

    lowest: int
    highest: int
    largest: float  # magnitude of any value
    labels: np.ndarray
    sample: ColumnSums
    every: ColumnSums | None  # the sums of all the rows, if they have been taken

    @classmethod
    def of(cls, table: Table, reporter: Reporter) -> "MatrixSurvey":
        """The survey of a table, from one pass over it."""
        lowest, highest, largest, labels = MOST_COLUMNS, -1, 0.0, np.empty(0)
        sample, table_of_all = RunSample(), None
        for rows, own_largest, own_labels in _read(table, reporter, _extent):
            lowest, highest = min(lowest, rows.lowest), max(highest, rows.highest)
            largest = max(largest, own_largest)
            labels = np.union1d(labels, own_labels)[: MOST_LABELS + 1]
            if not sample.rows and _needs_scaling(rows):  # which spares another pass
                table_of_all = SumTable(0)
            if table_of_all:
                table_of_all.add(rows.batch, highest + 1)
            sample.add(rows.batch)
        sampled = sample.sums(highest + 1)
        every = table_of_all.used() if table_of_all else None
        return cls(
            lowest, highest, largest, labels, sampled, sampled if sample.step == 1 else every
        )

    def merged(self, other: "MatrixSurvey") -> "MatrixSurvey":
        """The survey of both sets of rows."""
        return MatrixSurvey(
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            max(self.largest, other.largest),
            np.union1d(self.labels, other.labels)[: MOST_LABELS + 1],
            self.sample.merged(other.sample),
            self.every.merged(other.every) if self.every and other.every else None,
        )

    def shape(
        self, name: str, first: int | None, all_sums: Callable[[int], ColumnSums]
    ) -> MatrixShape:
        """The matrix whose first column has this index; by default, as scikit-learn has it.

        `all_sums` makes another pass, if scaling turns out to need one.
        """
        if not self.sample.rows:
            raise no_rows(name)
        if self.highest < 0:
            raise DataError(f"{name}: no line has any feature")
        first = int(self.lowest > 0) if first is None else first
        moments = self.sample.moments()
        if not matrices.is_unit_scale(moments, self.largest):
            moments = (self.every or all_sums(self.highest + 1)).moments()
        labels = self.labels.tolist() if len(self.labels) <= MOST_LABELS else []
        moments = moments._replace(columns=moments.columns - first)
        return MatrixShape(self.highest + 1 - first, first, self.lowest, moments, labels)


def matrix_shape(table: Table, reporter: Reporter, first_index: int | None) -> MatrixShape:
    """The shape of the matrix in a table, which takes one pass over it, or two."""
    shape = MatrixSurvey.of(table, reporter).shape(
        table.name, first_index, lambda width: sums_of_all(table.reopened(), width, reporter)
    )
    release_freed()
    return shape


def sums_of_all(table: Table, width: int, reporter: Reporter) -> ColumnSums:
    """The sums of every row of a table, whose indices as written are less than `width`."""
    batches = _read(table, reporter, lambda chunk: _rows(chunk).batch)
    return ColumnSums.of_stream(batches, width)


def _read(table: Table, reporter: Reporter, work: Callable[[Chunk], T]) -> Iterator[T]:
    scan, rows = TableScan(table, QuietReporter()), 0
    reporter.restart()
    for chunk, result in scan.map(work, table.chunk_tasks([FEATURES, LABEL])):
        reporter.progress(rows := rows + chunk.rows, scan.progress)
        yield result
    reporter.restart()


def _rows(chunk: Chunk) -> LibsvmRows:
    """A chunk's good rows, with their indices as written."""
    rows = libsvm_rows(chunk, 0, 0, MOST_COLUMNS)
    if not chunk.rejected:
        return rows
    batch = rows.batch.take(np.setdiff1d(np.arange(chunk.rows), chunk.rejected))
    extent = int(batch.slots.min(initial=MOST_COLUMNS)), int(batch.slots.max(initial=-1))
    return LibsvmRows(batch, *extent)


def _needs_scaling(rows: LibsvmRows) -> bool:
    if rows.batch.values is None or not rows.batch:
        return False
    return not matrices.is_unit_scale(ColumnSums.of(rows.batch, rows.highest + 1).moments())


def _extent(chunk: Chunk) -> tuple[LibsvmRows, float, np.ndarray]:
    """The rows, their largest magnitude, and their distinct labels."""
    rows = _rows(chunk)
    labels = np.delete(cells_of_column(chunk, 1, modes.NUMBER).numbers_of(0), chunk.rejected)
    return rows, matrices.largest_value(rows.batch), np.unique(labels[np.isfinite(labels)])
