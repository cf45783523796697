"""What a pass over LIBSVM files finds, which training must know before it learns any row."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fastlogreg.errors import DataError, no_rows
from fastlogreg.features import matrices, modes
from fastlogreg.features.batch import Batch, concatenate
from fastlogreg.features.cell_reader import CellReader
from fastlogreg.features.labels import SEED
from fastlogreg.features.libsvm import MOST_COLUMNS, LibsvmRows, libsvm_rows
from fastlogreg.features.matrices import ColumnSums, MatrixShape
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.scan import TableScan
from fastlogreg.io.sparse.layout import FEATURES, LABEL
from fastlogreg.io.table import Table
from fastlogreg.runtime.reporter import Reporter

T = TypeVar("T")
MOST_LABELS = 1 << 16  # past which they are no classes


class QuietReporter(Reporter):
    """Leaves what is passed over to be reported by the pass that learns."""

    def passed_over(self, counts: Counter[str], first_bad: str) -> None:
        pass


@dataclass(frozen=True)
class MatrixSurvey:
    """The extent of some rows, with their indices as written, and the sums of a sample of them."""

    rows: int
    entries: int
    lowest: int
    highest: int
    largest: float  # magnitude of any value
    labels: np.ndarray
    sample: ColumnSums

    @classmethod
    def of(cls, table: Table, reporter: Reporter) -> "MatrixSurvey":
        """Read a table to its end. The sample is the one that `matrices.moments` would take."""
        rows = entries = 0
        lowest, highest, largest, labels = MOST_COLUMNS, -1, 0.0, np.empty(0)
        step, sample, positions = 1, list[Batch](), list[np.ndarray]()
        for (batch, low, high, _), own_largest, own_labels in _read(table, reporter, _extent):
            lowest, highest, largest = (
                min(lowest, low),
                max(highest, high),
                max(largest, own_largest),
            )
            labels = np.union1d(labels, own_labels)[: MOST_LABELS + 1]
            positions.append(np.arange(rows, rows := rows + len(batch)))
            sample.append(batch)
            entries += batch.entries
            old_step, step = step, matrices.sparse_step(entries, rows)
            for at in range(0 if step > old_step else len(sample) - 1, len(sample)):
                kept = np.flatnonzero(positions[at] // matrices.RUN % step == 0)
                sample[at], positions[at] = sample[at].take(kept), positions[at][kept]
        sums = ColumnSums.of_stream([], 0)
        if sample:
            sums = ColumnSums.of(concatenate(sample, consume=True), highest + 1)
        return cls(rows, entries, lowest, highest, largest, labels, sums)

    def merged(self, other: "MatrixSurvey") -> "MatrixSurvey":
        """The survey of both sets of rows."""
        return MatrixSurvey(
            self.rows + other.rows,
            self.entries + other.entries,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            max(self.largest, other.largest),
            np.union1d(self.labels, other.labels)[: MOST_LABELS + 1],
            self.sample.merged(other.sample),
        )

    def shape(
        self, name: str, zero_based: bool | None, all_sums: Callable[[int], ColumnSums]
    ) -> MatrixShape:
        """As scikit-learn loads the rows. `all_sums` makes another pass, if scaling needs one."""
        if not self.rows:
            raise no_rows(name)
        if self.highest < 0:
            raise DataError(f"{name}: no line has any feature")
        first = int(self.lowest > 0 if zero_based is None else not zero_based)
        if self.lowest < first:
            raise DataError(f"{name} has the index 0; leave out --no-zero-based (zero_based)")
        moments = self.sample.moments()
        if self.sample.rows < self.rows and not matrices.is_unit_scale(moments, self.largest):
            moments = all_sums(self.highest + 1).moments()
        labels = self.labels.tolist() if len(self.labels) <= MOST_LABELS else []
        moments = moments._replace(columns=moments.columns - first)
        return MatrixShape(self.highest + 1 - first, first, moments, labels)


def matrix_shape(table: Table, reporter: Reporter) -> MatrixShape:
    """Read a table that can be opened again to its end."""
    return MatrixSurvey.of(table, reporter).shape(
        table.name,
        table.request.run.zero_based,
        lambda width: sums_of_all(table.reopened(), width, reporter),
    )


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
    """Without the bad ones."""
    rows = libsvm_rows(chunk, 0, 0, MOST_COLUMNS)
    if not chunk.rejected:
        return rows
    batch = rows.batch.take(np.setdiff1d(np.arange(chunk.rows), chunk.rejected))
    extent = int(batch.slots.min(initial=MOST_COLUMNS)), int(batch.slots.max(initial=-1))
    return LibsvmRows(batch, *extent, outside=0)


def _extent(chunk: Chunk) -> tuple[LibsvmRows, float, np.ndarray]:
    """The rows, their largest magnitude, and their distinct labels."""
    rows = _rows(chunk)
    cells = CellReader.of(chunk.rearranged({0: 1}), {0: modes.NUMBER}, SEED).read()
    labels = np.delete(cells.numbers[0, : chunk.rows], chunk.rejected)
    return rows, matrices.largest_value(rows.batch), np.unique(labels[np.isfinite(labels)])
