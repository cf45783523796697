"""NumPy arrays and SciPy sparse matrices as plain linear features."""

from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batch import Batch
from fastlogreg.jit import Memory, kernel, steps, traced

GROUP = 8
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
    is_dense = batch.width == 0
    sums = np.zeros((4, width + GROUP) if is_dense else (width, 4))
    origin = np.pad(batch.dense[0].astype(np.float64), (0, GROUP))
    for part in batch.steps():
        add_moments(*part.for_kernels(), origin, sums)
    if not np.isfinite(sums).all():
        check_finite(batch)
        raise DataError("X holds values too large to square; scale them down")
    rows, total, squares, largest = sums[:, :width] if is_dense else sums.T
    if not is_dense and batch.values is None:
        total, squares, largest = rows, rows, np.ones(width)
    mean = total / len(batch)
    spread = np.sqrt(np.maximum(squares / len(batch) - mean**2, 0))
    center = origin[:width] + mean if is_dense else mean
    return Moments(center, spread, spread if is_dense else largest.copy(), rows.copy())


@traced()
def _add_moments(
    starts: Memory,
    slots: Memory,
    values: Memory | None,
    dense: Memory,
    origin: Memory,
    sums: Memory,
) -> None:
    """Dense values count from the first row's, so that a large mean costs no precision."""
    rows, width = dense.shape
    for row in steps(0, np.where(width > 0, rows, 0)):
        for column in steps(0, width, GROUP):
            raw = dense.load_some(row * width + column, GROUP, width - column).astype(np.float64)
            value = raw - origin.load(column, GROUP)
            for index, term in enumerate((raw != 0, value, value * value)):
                at = sums.shape[1] * index + column
                sums.store(at, sums.load(at, GROUP) + term)
    for entry in steps(starts[0], starts[rows]):
        at = slots[entry].astype(np.int64) * 4
        sums.store(at, sums[at] + 1)
        if values is not None:
            value = values[entry].astype(np.float64)
            sums.store(at + 1, sums.load(at + 1, 2) + np.concatenate([value, value * value]))
            sums.store(at + 3, np.maximum(abs(value), sums[at + 3]))


@kernel
def add_moments(*arguments: Any) -> None:
    _add_moments(*arguments)
