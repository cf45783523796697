"""Some rows of a table that has a row for each slot: the form in which state is copied."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class SparseRows(NamedTuple):
    """The rows of some slots. The others count as zeros."""

    size: int  # of the whole table
    slots: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, slots: np.ndarray) -> "SparseRows":
        return cls(len(table), slots.astype(np.int32), table.take(slots, axis=0))

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes + self.values.nbytes

    def at(self, slots: np.ndarray) -> np.ndarray:
        """The values of these slots; zeros for those that have none."""
        zeros = np.zeros((1, *self.values.shape[1:]), self.values.dtype)
        places = np.zeros(self.size, np.int32)
        places[self.slots] = np.arange(1, len(self.slots) + 1, dtype=np.int32)
        return np.concatenate([zeros, self.values]).take(places.take(slots), axis=0)

    def put_in(self, table: np.ndarray) -> None:
        put_rows(table, self.slots, self.values)


def put_rows(table: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """`table[places] = rows` for a contiguous table, but faster, with each row as one item."""
    item = f"V{table.strides[0]}"
    items = np.ascontiguousarray(rows, table.dtype).reshape(-1).view(item)
    table.reshape(-1).view(item)[places] = items


def aligned(parts: Sequence[SparseRows]) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """The slots that any part has, and each part's values for them."""
    used = np.zeros(parts[0].size, bool)
    for part in parts:
        used[part.slots] = True
    slots = np.flatnonzero(used).astype(np.int32)
    return slots, (part.at(slots) for part in parts)


def add(*parts: SparseRows) -> SparseRows:
    """The sum of several tables."""
    slots, values = aligned(parts)
    total = next(values)
    for each in values:
        total += each
    return SparseRows(parts[0].size, slots, total)
