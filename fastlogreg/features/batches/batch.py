"""Rows ready to learn or score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlogreg.io.chunk import copy_runs
from fastlogreg.jit import Lanes, Memory, Var, for_range, if_, traced_kernel

BY_ENTRY = ("slots", "values", "origins")
BY_ROW = ("dense", "labels", "weights", "offsets")
WHEN_ABSENT = {"values": 1, "weights": 1, "offsets": 0}
AHEAD = 64  # entries that are prefetched
STEP_ENTRIES = 1 << 21  # the most that one kernel call takes, so that Ctrl-C is seen soon


@dataclass
class Batch:
    """Rows as sparse features in CSR form, with dense linear terms beside them.

    Row r has the slots from starts[r] to starts[r + 1], and the linear terms dense[r].
    """

    starts: np.ndarray
    slots: np.ndarray
    dense: np.ndarray
    width: int | None = None  # of every row, if they are all alike
    values: Any = None  # beside the slots, unless all are 1
    origins: Any = None  # the feature behind each slot, unless its place in the row says
    labels: Any = None
    weights: Any = None  # unless all are 1
    offsets: Any = None  # added to the margins, unless all are 0

    @classmethod
    def of_width(cls, slots: np.ndarray, width: int, dense: np.ndarray) -> "Batch":
        return cls(_even_starts(len(dense), width), slots[: len(dense) * width], dense, width)

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice) -> "Batch":
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return self
        by_row = {name: part[rows] for name, part in self.parts(BY_ROW).items()}
        return replace(self, starts=self.starts[start : max(start, stop) + 1], **by_row)

    @property
    def is_dense(self) -> bool:
        """Whether it has linear terms alone."""
        return self.width == 0

    @property
    def entries(self) -> int:
        """A measure of its size: its slots, its linear terms, and one for each row."""
        return int(self.starts[-1] - self.starts[0]) + self.dense.size + len(self)

    @property
    def step_rows(self) -> int:
        return max(STEP_ENTRIES * len(self) // max(self.entries, 1), 1)

    def parts(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: part for name in names if (part := getattr(self, name)) is not None}

    def steps(self) -> Iterator["Batch"]:
        """The rows in parts that each suit one kernel call."""
        step = self.step_rows
        return (self[start : start + step] for start in range(0, len(self), step))

    def tight(self) -> "Batch":
        """The same rows, with no entries of other rows around theirs."""
        first, end = self.starts[0], self.starts[-1]
        by_entry = {name: part[first:end] for name, part in self.parts(BY_ENTRY).items()}
        return replace(self, starts=self.starts - first, **by_entry)

    def take(self, rows: np.ndarray) -> "Batch":
        taken = {name: part[rows] for name, part in self.parts(BY_ROW).items()}
        if self.width is not None:
            starts = _even_starts(len(rows), self.width)
            for name, part in self.tight().parts(BY_ENTRY).items():
                taken[name] = part.reshape(len(self), self.width).take(rows, axis=0).ravel()
        else:
            firsts = self.starts[rows]
            starts = np.concatenate([[0], np.cumsum(self.starts[rows + 1] - firsts)])
            for name, part in self.parts(BY_ENTRY).items():
                taken[name] = np.empty(starts[-1], part.dtype)
                copy_runs(part, firsts, taken[name], starts)
        return replace(self, starts=starts, **taken)

    def renumbered(self, size: int) -> tuple["Batch", np.ndarray]:
        """The rows with their slots, all below `size`, numbered from 0; and each one's old slot."""
        batch = self.tight()
        slots = np.empty(len(batch.slots), np.int32)
        distinct = np.empty(len(batch.slots) + 1, np.int32)
        count = renumber(batch.for_kernels()[1], np.zeros(size, np.int32), slots, distinct, 0)
        return replace(batch, slots=slots), distinct[:count]

    def for_kernels(self) -> tuple[np.ndarray, np.ndarray, Any, np.ndarray]:
        """Starts, slots, values and dense terms, copied only if their layout or dtype needs it."""
        usable = self.slots.dtype == np.int32 and (self.values is None or _is_float(self.values))
        batch = self if usable else self.tight()
        values = None if batch.values is None else _as_float(batch.values)
        return (
            batch.starts,
            np.ascontiguousarray(batch.slots, np.int32),
            values,
            _as_float(self.dense),
        )

    def with_class_weights(self, *weights: float) -> "Batch":
        """The rows with a weight on each class. With two, a label may be a fraction of positives.

        Of more than two, the last is also that of all later classes.
        """
        if set(weights) == {1}:
            return self
        if len(weights) > 2:
            by_row = np.take(weights, self.labels.astype(np.intp), mode="clip")
            return replace(self, weights=by_row * self.row_weights())
        negative, positive = weights
        clicks = self.labels * positive
        total = clicks + (1 - self.labels) * negative
        labels = np.divide(clicks, total, out=self.labels.copy(), where=total > 0)
        return replace(self, labels=labels, weights=total * self.row_weights())

    def with_classes_below(self, n_classes: int) -> "Batch":
        """The rows whose class number is below `n_classes`; all of them if that is 0."""
        if not n_classes or (is_known := self.labels < n_classes).all():
            return self
        return self.take(np.flatnonzero(is_known))

    def row_offsets(self) -> np.ndarray:
        return np.zeros(len(self)) if self.offsets is None else self.offsets

    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights


def _even_starts(rows: int, width: int) -> np.ndarray:
    return np.arange(0, rows * width + 1, width) if width else np.zeros(rows + 1, np.int64)


@traced_kernel(np.int64)
def renumber(slots: Memory, numbers: Memory, out: Memory, distinct: Memory, first: Lanes) -> Lanes:
    """Number the slots as they appear, from `first` on. Returns the next number.

    `numbers` has one more than each slot's number, or 0 while it has none.
    """
    count = Var(first.astype(np.int32))
    for entry in for_range(0, slots.size):
        numbers.prefetch(slots[np.minimum(entry + AHEAD, slots.size - 1)])
        slot = slots[entry]
        with if_(numbers[slot] == 0):
            distinct.store(count.get(), slot)
            count.add(1)
            numbers.store(slot, count.get())
        out.store(entry, numbers[slot] - 1)
    return count.get()


def _is_float(array: np.ndarray) -> bool:
    return array.dtype in (np.float32, np.float64)


def _as_float(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, None if _is_float(array) else np.float64)


def concatenate(batches: list[Batch], consume: bool = False) -> Batch:
    """The rows of some batches as one. With `consume`, each leaves the list once it is copied."""
    if len(batches) == 1:
        return batches.pop() if consume else batches[0]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(batch.starts) for batch in batches)]))
    joined: dict[str, Any] = {}
    for name in BY_ENTRY + BY_ROW:
        like = next((part for each in batches if (part := getattr(each, name)) is not None), None)
        if like is not None:
            size = starts[-1] if name in BY_ENTRY else len(starts) - 1
            joined[name] = np.empty((size, *like.shape[1:]), like.dtype)
    del like
    whole, row = replace(batches[0], starts=starts, **joined), 0
    for batch in (batches.pop(0) for _ in range(len(batches))) if consume else batches:
        parts, end = batch.tight().parts(list(joined)), row + len(batch)
        for name, array in joined.items():
            own = slice(starts[row], starts[end]) if name in BY_ENTRY else slice(row, end)
            array[own] = parts[name] if name in parts else WHEN_ABSENT[name]
        row = end
    return whole


class BatchQueue:
    """A stream of batches that can be cut at any row, so that nothing depends on their sizes."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.batches = iter(batches)
        self.front: Batch | None = None
        self.returned: list[Batch] = []

    def __iter__(self) -> Iterator[Batch]:
        while batch := self.some(1 << 62):
            yield batch

    def peek(self) -> Batch | None:
        while not self.front:
            batch = self.returned.pop(0) if self.returned else next(self.batches, None)
            if batch is None:
                return None
            self.front = batch
        return self.front

    def peek_rows(self, rows: int) -> Batch | None:
        """Exactly the next `rows` rows, or all that are left. They stay in the queue."""
        parts = list(self.parts(rows))
        self.returned[:0] = [*parts, self.front] if self.front else parts
        self.front = None
        return concatenate(parts) if parts else None

    def some(self, rows: int) -> Batch | None:
        """At least one and at most `rows` rows, without a copy; None at the end."""
        if (front := self.peek()) is None:
            return None
        self.front = front[rows:] if rows < len(front) else None
        return front[:rows]

    def parts(self, rows: int) -> Iterator[Batch]:
        while rows > 0 and (batch := self.some(rows)):
            rows -= len(batch)
            yield batch

    def take(self, rows: int) -> Batch | None:
        """Exactly `rows` rows, or all that are left."""
        parts = list(self.parts(rows))
        return concatenate(parts) if parts else None


def evenly(batches: Iterable[Batch], entries: int) -> Iterator[Batch]:
    """The rows again, in batches of about so many entries that do not depend on the old sizes."""
    queue = BatchQueue(batches)
    first = list(queue.parts(256))
    rows = max(entries * 256 // max(sum(batch.entries for batch in first), 1), 256)
    first += queue.parts(rows - 256)
    if first:
        yield concatenate(first)
    del first
    while batch := queue.take(rows):
        yield batch
