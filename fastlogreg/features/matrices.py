"""NumPy arrays and SciPy sparse matrices as plain linear features."""

from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batch import Batch
from fastlogreg.jit import kernel

NO_SLOTS = np.empty(0, np.int32)


class Moments(NamedTuple):
    """Of each column. `size` is its largest magnitude if sparse, and else its spread."""

    center: np.ndarray
    spread: np.ndarray
    size: np.ndarray
    rows: np.ndarray  # in which it is not zero


def matrix_batch(matrix: Any) -> Batch:
    """A view of a 2-D array or a CSR matrix."""
    rows = matrix.shape[0]
    if isinstance(matrix, np.ndarray):
        return Batch.of_width(NO_SLOTS, 0, matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < matrix.shape[1]:
        raise DataError("X is a sparse matrix whose indices lie outside its shape")
    ones = matrix.nnz and matrix.data[0] == 1 and matrix.data.min() == matrix.data.max()
    starts = matrix.indptr.astype(np.int64)
    return Batch(starts, matrix.indices, np.empty((rows, 0)), values=None if ones else matrix.data)


def densified(batch: Batch, width: int) -> Batch:
    batch = batch.tight()
    dense = np.zeros((len(batch), width))
    rows = np.repeat(np.arange(len(batch)), np.diff(batch.starts))
    dense[rows, batch.slots] = 1 if batch.values is None else batch.values
    return Batch(batch.starts * 0, NO_SLOTS, dense, 0, labels=batch.labels, weights=batch.weights)


def sparsified(batch: Batch) -> Batch:
    rows, slots = np.nonzero(batch.dense)
    starts = np.searchsorted(rows, np.arange(len(batch) + 1))
    values, none = batch.dense[rows, slots], np.empty((len(batch), 0))
    return Batch(starts, slots, none, None, values, labels=batch.labels, weights=batch.weights)


def check_finite(batch: Batch) -> None:
    for part in batch.steps():
        values = part.dense if part.values is None else part.tight().values
        if not np.isfinite(values).all():
            raise DataError("X contains NaN or infinity; mend it, or pass a table, which may")


def moments(batch: Batch, width: int) -> Moments:
    """One pass over a matrix, which also finds NaN and infinity."""
    sums = np.zeros((4, width))
    is_dense = batch.width == 0
    origin = batch.dense[0].astype(np.float64) if is_dense else np.zeros(width)
    for part in batch.steps():
        starts, slots, values, dense = part.for_kernels()
        if is_dense:
            _add_dense(dense, origin, sums)
        else:
            _add_sparse(
                slots[starts[0] : starts[-1]], None if values is None else values[starts[0] :], sums
            )
    if not np.isfinite(sums).all():
        check_finite(batch)
        raise DataError("X holds values too large to square; scale them down")
    total, squares, largest, rows = sums
    if not is_dense and batch.values is None:
        total, squares, largest = rows, rows, np.ones(width)
    mean = total / len(batch)
    spread = np.sqrt(np.maximum(squares / len(batch) - mean**2, 0))
    return Moments(origin + mean, spread, spread if is_dense else largest, rows)


@kernel
def _add_dense(dense: np.ndarray, origin: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(dense)):
        for column in range(len(origin)):
            value = dense[row, column] - origin[column]
            sums[0, column] += value
            sums[1, column] += value * value
            sums[3, column] += dense[row, column] != 0


@kernel
def _add_sparse(slots: np.ndarray, values: np.ndarray | None, sums: np.ndarray) -> None:
    for entry in range(len(slots)):
        slot = np.uint32(slots[entry])
        sums[3, slot] += 1
        if values is not None:
            value = np.float64(values[entry])
            sums[0, slot] += value
            sums[1, slot] += value * value
            sums[2, slot] = max(sums[2, slot], abs(value))
