"""LIBSVM's rows as those of a sparse matrix, and which index is the matrix's first column."""

from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.matrices import Moments, matrix_batch
from fastlogreg.features.tokens.members import indexed_values, reject
from fastlogreg.io.chunk import Chunk
from fastlogreg.jit import kernel

MOST_COLUMNS = 1 << limits.MAX_BITS
STANDARD_ERRORS = 3
SAY_WHICH = "give --zero-based or --no-zero-based (zero_based)"
LOWEST, HIGHEST, UNSORTED, VALUED = range(4)


class LibsvmRows(NamedTuple):
    """A chunk's rows as a batch, and what their indices were."""

    batch: Batch
    lowest: int  # these two as written
    highest: int  # -1 if there is none


def libsvm_rows(chunk: Chunk, place: int, first_index: int, width: int) -> LibsvmRows:
    """Read a column of `index:value` pairs. They may be in any order, and repeats add up."""
    starts, indices, values = indexed_values(chunk, place)
    slots, tally = np.empty(len(indices), np.int32), np.zeros(4, np.int64)
    _to_slots(starts, indices, values, first_index, width, slots, tally)
    if tally[HIGHEST] >= MOST_COLUMNS:
        _reject_large_indices(chunk, place)
    slots, values = slots[: starts[-1]], values[: starts[-1]]
    if tally[UNSORTED]:
        from scipy.sparse import csr_array

        batch = matrix_batch(csr_array((values, slots, starts), (chunk.rows, width)))
        starts, slots, values = batch.starts, batch.slots.astype(np.int32), batch.values
        tally[VALUED] = (values != 1).any()
    batch = Batch(
        starts, slots, np.empty((chunk.rows, 0)), values=values if tally[VALUED] else None
    )
    return LibsvmRows(batch, *tally[[LOWEST, HIGHEST]].tolist())


def _reject_large_indices(chunk: Chunk, place: int) -> None:
    starts, indices, _ = indexed_values(chunk, place)
    entries = np.flatnonzero(indices >= MOST_COLUMNS)
    reject(
        chunk,
        np.unique(np.searchsorted(starts, entries, "right") - 1),
        f"the index {indices[entries[0]]:,} is past the limit of {MOST_COLUMNS - 1:,}; to have "
        "such indices hashed put ` |` after each label, which makes Vowpal Wabbit's text",
    )


@kernel
def _to_slots(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    first_index: int,
    width: int,
    slots: np.ndarray,
    tally: np.ndarray,
) -> None:
    """Fill `slots` and `tally`. Entries that have no column leave `starts` and `values`."""
    lowest, highest, valued, falls = 2**62, -1, 0, 0
    for at in range(len(indices)):
        lowest, highest = min(lowest, indices[at]), max(highest, indices[at])
        slots[at] = indices[at] - first_index
        valued += values[at] != 1
    if lowest < first_index or highest - first_index >= width:
        kept = start = 0
        for row in range(1, len(starts)):
            for at in range(start, starts[row]):
                slots[kept], values[kept] = slots[at], values[at]
                kept += 0 <= indices[at] - first_index < width
            start, starts[row] = starts[row], kept
    later = slots[1 : starts[-1]]
    for at in range(len(later)):
        falls += later[at] <= slots[at]
    for row in range(1, len(starts) - 1):  # which is in order where a row begins
        at = starts[row]
        falls -= starts[row - 1] < at < starts[-1] and slots[at] <= slots[at - 1]
    tally[LOWEST], tally[HIGHEST] = lowest, highest
    tally[UNSORTED], tally[VALUED] = falls, valued


def likely_first_index(indices: np.ndarray, width: int, moments: Moments, name: str) -> int:
    """Whether a file's indices count from 0 or 1, going by the matrix that a model has learned.

    scikit-learn takes the lack of a 0 for the second, which shifts every feature if it is chance.
    """
    indices, counts = np.unique(indices, return_counts=True)
    if not len(indices) or indices[0] == 0:
        return int(not len(indices))
    from_zero, from_one = (moments.at(indices - first).density for first in (0, 1))
    evidence = counts * np.log(from_one / from_zero)
    if abs(evidence.sum()) > STANDARD_ERRORS * np.linalg.norm(evidence):
        return int(evidence.sum() > 0)
    if indices[-1] == width:
        return 1
    raise DataError(
        f"{name}: its first lines do not show if indices count from 0 or 1; {SAY_WHICH}"
    )
