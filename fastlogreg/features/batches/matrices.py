"""NumPy arrays and SciPy sparse matrices as plain linear features."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batches.batch import Batch
from fastlogreg.jit import Memory, for_range, traced_kernel
from fastlogreg.runtime.threads import BackgroundTask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

GROUP, AHEAD = 8, 128
SUMS = 4  # by column: of the rows that use it, its values and their squares; and its largest
SAMPLED_ENTRIES, RUN = 1 << 20, 8
FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ENTRIES = 1 << 13, 1 << 22
UNIT_RANGE = 16
NO_SLOTS = np.empty(0, np.int32)


class Moments(NamedTuple):
    """Statistics of a matrix's used columns. A last, numbered infinity, stands for the rest."""

    columns: np.ndarray
    center: np.ndarray
    spread: np.ndarray
    largest: np.ndarray  # magnitude, in a sparse matrix
    density: np.ndarray  # of the rows in which it is not zero

    def at(self, columns: np.ndarray) -> "Moments":
        """The statistics of these columns, whether used or not."""
        places = np.empty(len(columns), np.int64)
        order = columns.argsort()
        places[order] = self.columns.searchsorted(columns[order])  # in order, it stays in the cache
        places[self.columns[places] != columns] = -1
        return Moments(*(part[places] for part in self))

    def subset(self, columns: np.ndarray) -> "Moments":
        """Without the statistics of any other column."""
        kept = np.isin(self.columns, columns) | np.isinf(self.columns)
        return Moments(*(part[kept] for part in self))


class MatrixShape(NamedTuple):
    """The matrix that some LIBSVM files hold, without its rows."""

    width: int
    first_index: int  # that of its first column: 0 or 1
    lowest_index: int  # that any row has
    moments: Moments
    labels: list[float]  # the distinct ones that are numbers, unless they are very many


class ColumnSums(NamedTuple):
    """For each column that some rows use: its entries, their sum and squares, and its largest."""

    rows: int
    columns: np.ndarray  # in order
    sums: np.ndarray

    @classmethod
    def of(cls, batch: Batch, width: int) -> "ColumnSums":
        """The sums of sparse rows whose slots are less than `width`."""
        if batch.entries >= width:
            return cls.of_stream([batch], width)
        batch, columns = batch.renumbered(width)  # which spares a table of mostly zeros
        rows, used, sums = cls.of_stream([batch], len(columns))
        order = columns[used].argsort()
        return cls(rows, columns[used[order]], sums.take(order, axis=0))

    @classmethod
    def of_stream(cls, batches: Iterable[Batch], width: int) -> "ColumnSums":
        """The sums of the rows of any number of batches."""
        table = SumTable(width)
        for batch in batches:
            table.add(batch, width)
        return table.used()

    def merged(self, other: "ColumnSums") -> "ColumnSums":
        """The sums of both sets of rows."""
        columns = np.union1d(self.columns, other.columns)
        sums = np.zeros((2, len(columns), SUMS))
        for own, part in zip(sums, (self, other), strict=True):
            own[columns.searchsorted(part.columns)] = part.sums
        added = np.column_stack([sums[:, :, :-1].sum(axis=0), sums[:, :, -1].max(axis=0)])
        return ColumnSums(self.rows + other.rows, columns, added)

    def moments(self) -> Moments:
        """The columns' statistics."""
        if not np.isfinite(self.sums).all():
            raise DataError("X holds values too large to square; scale them down")
        rare = [0.5, 0.5, 0.5, 1]  # as if an unmet column had a 1 in half a row
        entries, total, squares, largest = np.column_stack([self.sums.T, rare])
        mean = total / self.rows
        spread = np.sqrt(np.maximum(squares / self.rows - mean**2, 0))
        largest[largest == 0] = 1
        return Moments(np.append(self.columns, np.inf), mean, spread, largest, entries / self.rows)


class SumTable:
    """`ColumnSums` while they are added up: with a row for every column, used or not."""

    def __init__(self, width: int) -> None:
        self.rows, self.sums = 0, np.zeros((width, SUMS))

    def add(self, batch: Batch, width: int) -> None:
        """Add sparse rows whose slots are less than `width`, which may be more than before."""
        if width > len(old := self.sums):
            self.sums = np.zeros((width + width // 4, SUMS))
            used = np.flatnonzero(old[:, 0] != 0)
            self.sums[used] = old.take(used, axis=0)
        self.rows += len(batch)
        for part in batch.steps():
            add_sparse(*part.tight().for_kernels()[1:3], self.sums)

    def used(self) -> ColumnSums:
        """The sums of the columns that any row has used."""
        used = np.flatnonzero(self.sums[:, 0] != 0)
        return ColumnSums(self.rows, used, self.sums.take(used, axis=0))


def matrix_batch(matrix: "np.ndarray | csr_array") -> Batch:
    """A view of a 2-D array or a CSR matrix."""
    if isinstance(matrix, np.ndarray):
        return Batch.of_width(NO_SLOTS, 0, matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    indices = matrix.indices[: matrix.nnz]
    if indices.view(f"u{indices.itemsize}").max(initial=0) >= matrix.shape[1]:
        raise DataError("X is a sparse matrix whose indices lie outside its shape")
    no_terms = np.empty((matrix.shape[0], 0))
    return Batch(matrix.indptr.astype(np.int64), indices, no_terms, values=matrix.data)


def to_dense(batch: Batch, width: int) -> Batch:
    """Sparse rows as linear terms."""
    batch = batch.tight()
    dense = np.zeros((len(batch), width))
    rows = np.repeat(np.arange(len(batch)), np.diff(batch.starts))
    dense[rows, batch.slots] = 1 if batch.values is None else batch.values
    return replace(
        batch, starts=batch.starts * 0, slots=NO_SLOTS, dense=dense, width=0, values=None
    )


def to_sparse(batch: Batch) -> Batch:
    """Linear terms as sparse rows."""
    rows, slots = np.nonzero(batch.dense)
    starts = np.searchsorted(rows, np.arange(len(batch) + 1))
    values = batch.dense[rows, slots]
    none = np.empty((len(batch), 0))
    return replace(batch, starts=starts, slots=slots, dense=none, width=None, values=values)


def check_finite(batch: Batch) -> None:
    """Refuse NaN and infinity."""
    for part in batch.steps():
        values = part.dense if part.values is None else part.tight().values
        if not np.isfinite(values).all():
            raise DataError("X contains NaN or infinity; fix it, or pass a table, which may")


def moments(batch: Batch, width: int, threads: int) -> Moments:
    """Column statistics: from a sample if it is large, unless it is sparse and needs scaling."""
    step = (_dense_step if batch.is_dense else sparse_step)(batch.entries, len(batch))
    runs = (np.arange(0, len(batch), step * RUN)[:, None] + np.arange(RUN)).ravel()
    sampled = runs[runs < len(batch)]
    if batch.is_dense:
        return _dense_moments(batch.take(sampled) if step > 1 else batch)
    if step > 1:
        with BackgroundTask(has_core=threads > 1) as largest:
            largest.call(largest_value, batch)
            found = _sparse_moments(batch.take(sampled), width)
        if is_unit_scale(found, largest.result()):
            return found
    return _sparse_moments(batch, width)


def _dense_step(entries: int, rows: int) -> int:
    return max(min(entries // SAMPLED_ENTRIES, rows // FEWEST_SAMPLED_ROWS), 1)


def sparse_step(entries: int, rows: int) -> int:
    """The step between sampled runs of rows: a power of two, so a stream can thin its sample."""
    return 1 << max(_dense_step(entries, rows), entries // MOST_SAMPLED_ENTRIES).bit_length() - 1


def is_unit_scale(found: Moments, largest: float = 1.0) -> bool:
    """Whether each column of a sparse matrix peaks near enough to 1 to need no scaling.

    If the moments are a sample's, `largest` is the greatest magnitude in all the rows.
    """
    peaks = found.largest
    return bool(peaks.min() >= 1 / UNIT_RANGE and max(peaks.max(), largest) <= UNIT_RANGE)


def largest_value(batch: Batch) -> float:
    """The greatest magnitude among a sparse batch's values."""
    if batch.values is None or not len(batch.values):
        return 1.0
    parts = np.array_split(batch.values, len(batch.values) // (1 << 17) + 1)  # each in the cache
    return max(max(float(part.max()), -float(part.min())) for part in parts)


def _sparse_moments(batch: Batch, width: int) -> Moments:
    sums = ColumnSums.of(batch, width)
    if not np.isfinite(sums.sums).all():
        check_finite(batch)
    return sums.moments()


def _dense_moments(batch: Batch) -> Moments:
    """Moments that are summed about the first row, so that a large mean costs no precision."""
    origin = batch.dense[0].astype(np.float64)
    sums = np.zeros((SUMS, len(origin) + GROUP))
    for part in batch.steps():
        add_dense(part.for_kernels()[-1], origin, sums)
    if not np.isfinite(sums).all():
        check_finite(batch)
    found = ColumnSums(len(batch), np.arange(len(origin)), sums[:, : len(origin)].T).moments()
    return found._replace(center=found.center + np.append(origin, 0))


@traced_kernel()
def add_dense(dense: Memory, origin: Memory, sums: Memory) -> None:
    """Add each column's count of non-zeros, and its sum and sum of squares about `origin`."""
    rows, width = dense.shape
    for row in for_range(0, rows):
        for column in for_range(0, width, GROUP):
            raw = dense.load_some(row * width + column, GROUP, width - column).astype(np.float64)
            value = raw - origin.load_some(column, GROUP, width - column)
            for index, term in enumerate((raw != 0, value, value * value)):
                at = sums.shape[1] * index + column
                sums.store(at, sums.load(at, GROUP) + term)


@traced_kernel()
def add_sparse(slots: Memory, values: Memory | None, sums: Memory) -> None:
    """Add each slot's count of entries, and their sum and sum of squares."""
    for entry in for_range(0, slots.size):
        sums.prefetch(slots[np.minimum(entry + AHEAD, slots.size - 1)].astype(np.int64) * SUMS)
        at = slots[entry].astype(np.int64) * SUMS
        value = sums.zeros(1) + 1 if values is None else values[entry].astype(np.float64)
        sums.store(at, sums[at] + 1)
        sums.store(at + 1, sums.load(at + 1, 2) + np.concatenate([value, value * value]))
        sums.store(at + 3, np.maximum(abs(value), sums[at + 3]))
