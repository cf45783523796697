"""NumPy arrays and SciPy sparse matrices as plain linear features."""

from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batch import Batch
from fastlogreg.jit import Memory, kernel, steps, traced

GROUP = 8
SAMPLED_ENTRIES, RUN = 1 << 20, 8
FEWEST_SAMPLED_ROWS = 1 << 13
TAME = 16
NO_SLOTS = np.empty(0, np.int32)


class Moments(NamedTuple):
    """Of the columns in use, rising. One more, numbered infinity, stands for all the others."""

    columns: np.ndarray
    center: np.ndarray
    spread: np.ndarray
    largest: np.ndarray  # magnitude, in a sparse matrix
    share: np.ndarray  # of the rows in which it is not zero

    def at(self, columns: np.ndarray) -> "Moments":
        places = self.columns.searchsorted(columns)
        places[self.columns[places] != columns] = -1
        return Moments(*(part[places] for part in self))

    def narrowed(self, columns: np.ndarray) -> "Moments":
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


def densified(batch: Batch, width: int) -> Batch:
    batch = batch.tight()
    dense = np.zeros((len(batch), width))
    rows = np.repeat(np.arange(len(batch)), np.diff(batch.starts))
    dense[rows, batch.slots] = batch.values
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
    """From a sample of a large matrix; but of a sparse one that needs scaling, from all of it."""
    step = min(batch.entries // SAMPLED_ENTRIES, len(batch) // FEWEST_SAMPLED_ROWS)
    if step > 1:
        runs = (np.arange(0, len(batch), step * RUN)[:, None] + np.arange(RUN)).ravel()
        found = _moments(batch.take(runs[runs < len(batch)]), width)
        if batch.width == 0 or (is_tame(found) and _largest(batch.values) <= TAME):
            return found
    return _moments(batch, width)


def is_tame(found: Moments) -> bool:
    """Whether each column of a sparse matrix peaks near enough to 1 to need no scaling."""
    return bool(found.largest.min() >= 1 / TAME and found.largest.max() <= TAME)


def _largest(values: np.ndarray) -> float:
    pieces = np.array_split(values, len(values) // (1 << 17) + 1)  # both passes in the cache
    return max(max(float(piece.max()), -float(piece.min())) for piece in pieces)


def _moments(batch: Batch, width: int) -> Moments:
    is_dense = batch.width == 0
    columns = None
    if not is_dense and batch.entries < width:  # spares a table of mostly zeros
        batch, columns = batch.renumbered(width)
    sums = np.zeros(
        (4, width + GROUP) if is_dense else (width if columns is None else len(columns), 4)
    )
    origin = np.pad(batch.dense[0].astype(np.float64), (0, GROUP))
    for part in batch.steps():
        add_moments(*part.for_kernels(), origin, sums)
    if is_dense:
        columns, sums = np.arange(width), sums[:, :width]
    else:
        places = np.flatnonzero(sums[:, 0] != 0) if columns is None else columns.argsort()
        columns, sums = places if columns is None else columns[places], sums.take(places, axis=0).T
    if not np.isfinite(sums).all():
        check_finite(batch)
        raise DataError("X holds values too large to square; scale them down")
    rare = [0.5, 0.5, 0.5, 1]  # as if an unmet column had a 1 in half a row
    rows, total, squares, largest = np.column_stack([sums, rare])
    mean = total / len(batch)
    spread = np.sqrt(np.maximum(squares / len(batch) - mean**2, 0))
    center = mean + np.append(origin[:width], 0) if is_dense else mean
    largest[largest == 0] = 1
    return Moments(np.append(columns, np.inf), center, spread, largest, rows / len(batch))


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
        sums.prefetch(slots[np.minimum(entry + 128, slots.size - 1)].astype(np.int64) * 4)
        at = slots[entry].astype(np.int64) * 4
        sums.store(at, sums[at] + 1)
        if values is not None:
            value = values[entry].astype(np.float64)
            sums.store(at + 1, sums.load(at + 1, 2) + np.concatenate([value, value * value]))
            sums.store(at + 3, np.maximum(abs(value), sums[at + 3]))


@kernel
def add_moments(*arguments: Any) -> None:
    _add_moments(*arguments)
