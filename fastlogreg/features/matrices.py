"""NumPy arrays and SciPy sparse matrices as plain linear features."""

from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batch import Batch
from fastlogreg.jit import Memory, for_range, traced_kernel
from fastlogreg.runtime.threads import BackgroundTask

GROUP, AHEAD = 8, 128
SUMS = 4  # by column: of the rows that use it, its values and their squares; and its largest
SAMPLED_ENTRIES, RUN = 1 << 20, 8
FEWEST_SAMPLED_ROWS = 1 << 13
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
        places = np.empty(len(columns), np.int64)
        order = columns.argsort()
        places[order] = self.columns.searchsorted(columns[order])  # in order, it stays in the cache
        places[self.columns[places] != columns] = -1
        return Moments(*(part[places] for part in self))

    def subset(self, columns: np.ndarray) -> "Moments":
        kept = np.isin(self.columns, columns) | np.isinf(self.columns)
        return Moments(*(part[kept] for part in self))


def matrix_batch(matrix: Any) -> Batch:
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
    dense[rows, batch.slots] = batch.values
    return Batch(batch.starts * 0, NO_SLOTS, dense, 0, labels=batch.labels, weights=batch.weights)


def to_sparse(batch: Batch) -> Batch:
    """Linear terms as sparse rows."""
    rows, slots = np.nonzero(batch.dense)
    starts = np.searchsorted(rows, np.arange(len(batch) + 1))
    values = batch.dense[rows, slots]
    none = np.empty((len(batch), 0))
    return Batch(starts, slots, none, None, values, labels=batch.labels, weights=batch.weights)


def check_finite(batch: Batch) -> None:
    """Refuse NaN and infinity."""
    for part in batch.steps():
        values = part.dense if part.values is None else part.tight().values
        if not np.isfinite(values).all():
            raise DataError("X contains NaN or infinity; mend it, or pass a table, which may")


def moments(batch: Batch, width: int, threads: int) -> Moments:
    """Column statistics: from a sample if it is large, unless it is sparse and needs scaling."""
    step = min(batch.entries // SAMPLED_ENTRIES, len(batch) // FEWEST_SAMPLED_ROWS)
    runs = (np.arange(0, len(batch), max(step, 1) * RUN)[:, None] + np.arange(RUN)).ravel()
    sampled = runs[runs < len(batch)]
    if batch.is_dense:
        return _dense_moments(batch.take(sampled) if step > 1 else batch)
    if step > 1:
        with BackgroundTask(has_core=threads > 1) as largest:
            largest.call(_largest, batch.values)
            found = _sparse_moments(batch.take(sampled), width)
        if is_unit_scale(found) and largest.result() <= UNIT_RANGE:
            return found
    return _sparse_moments(batch, width)


def is_unit_scale(found: Moments) -> bool:
    """Whether each column of a sparse matrix peaks near enough to 1 to need no scaling."""
    return bool(found.largest.min() >= 1 / UNIT_RANGE and found.largest.max() <= UNIT_RANGE)


def _largest(values: np.ndarray) -> float:
    parts = np.array_split(values, len(values) // (1 << 17) + 1)  # both passes in the cache
    return max(max(float(part.max()), -float(part.min())) for part in parts)


def _dense_moments(batch: Batch) -> Moments:
    """Values count from the first row's, so that a large mean costs no precision."""
    origin = batch.dense[0].astype(np.float64)
    sums = np.zeros((SUMS, len(origin) + GROUP))
    for part in batch.steps():
        add_dense(part.for_kernels()[-1], origin, sums)
    found = _of_sums(batch, np.arange(len(origin)), sums[:, : len(origin)])
    return found._replace(center=found.center + np.append(origin, 0))


def _sparse_moments(batch: Batch, width: int) -> Moments:
    if batch.entries < width:  # spares a table of mostly zeros
        batch, columns = batch.renumbered(width)
    else:
        columns = np.arange(width)
    sums = np.zeros((len(columns), SUMS))
    for part in batch.steps():
        add_sparse(*part.tight().for_kernels()[1:3], sums)
    used = np.flatnonzero(sums[:, 0] != 0)
    used = used[columns[used].argsort()]
    return _of_sums(batch, columns[used], sums.take(used, axis=0).T)


def _of_sums(batch: Batch, columns: np.ndarray, sums: np.ndarray) -> Moments:
    if not np.isfinite(sums).all():
        check_finite(batch)
        raise DataError("X holds values too large to square; scale them down")
    rare = [0.5, 0.5, 0.5, 1]  # as if an unmet column had a 1 in half a row
    rows, total, squares, largest = np.column_stack([sums, rare])
    mean = total / len(batch)
    spread = np.sqrt(np.maximum(squares / len(batch) - mean**2, 0))
    largest[largest == 0] = 1
    return Moments(np.append(columns, np.inf), mean, spread, largest, rows / len(batch))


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
def add_sparse(slots: Memory, values: Memory, sums: Memory) -> None:
    """Add each slot's count of entries, and their sum and sum of squares."""
    for entry in for_range(0, slots.size):
        sums.prefetch(slots[np.minimum(entry + AHEAD, slots.size - 1)].astype(np.int64) * SUMS)
        at = slots[entry].astype(np.int64) * SUMS
        value = values[entry].astype(np.float64)
        sums.store(at, sums[at] + 1)
        sums.store(at + 1, sums.load(at + 1, 2) + np.concatenate([value, value * value]))
        sums.store(at + 3, np.maximum(abs(value), sums[at + 3]))
