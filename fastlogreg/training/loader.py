"""The rows of each epoch, in their order: streamed once, and cached if they are needed again."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from fastlogreg.features.batch import Batch, BatchQueue, concatenate
from fastlogreg.runtime.memory import release_freed
from fastlogreg.state.log import ClassWeights
from fastlogreg.training.caches import DiskCache, MemoryCache
from fastlogreg.training.order import LabelRuns, is_in_time_order

SMALL_ROWS = 150_000
SMALL_ENTRIES = 1 << 23
FEW_HEAVY, HEAVIEST = 10, 100  # so many rows may count for so many times the next heaviest
FIRST_ROWS = 256  # which show how wide a row is
TRIAL_ROWS = 50_000

SORTED = "shuffling, because the labels come in long runs (--no-shuffle keeps the order)"
BY_CLOCK = "shuffling, because hours cannot be learned in time order (--no-shuffle keeps it)"


def clip_weights(batch: Batch) -> Batch:
    """The rows without outliers among their weights, which would make every choice alone."""
    if batch.weights is None or np.count_nonzero(batch.weights) <= FEW_HEAVY:
        return batch
    heaviest = HEAVIEST * np.partition(batch.weights, -FEW_HEAVY - 1)[-FEW_HEAVY - 1]
    if batch.weights.max() <= heaviest:
        return batch
    return replace(batch, weights=np.minimum(batch.weights, heaviest))


class EpochLoader:
    """Gives the batches of each epoch.

    It reads the first rows at once, to see whether they are all there is and how they are ordered.
    """

    def __init__(
        self,
        rows: Iterable[Batch] | Batch,
        disk: DiskCache,
        class_weights: Callable[["EpochLoader"], ClassWeights],
        shuffle: bool | Literal["auto"] = False,
        seed: int = 0,
        note: Callable[[str], None] = print,
        hour_places: Sequence[int] = (),
    ) -> None:
        """`class_weights` is asked once the first rows have shown what the labels are."""
        self.disk, self.seed, self.note, self.threads = disk, seed, note, disk.threads
        self.queue = BatchQueue([rows] if isinstance(rows, Batch) else rows)
        head = list(self.queue.parts(FIRST_ROWS))
        start = concatenate(head)
        limit = min(SMALL_ROWS, int(SMALL_ENTRIES / (start.entries / FIRST_ROWS)))
        head += self.queue.parts(limit - FIRST_ROWS)
        self.is_small = self.queue.peek() is None
        whole = rows if isinstance(rows, Batch) else concatenate(head) if self.is_small else None
        self.memory = MemoryCache(whole) if whole else None
        self.trial_rows = min(TRIAL_ROWS, limit // (2 if start.width else 6))
        self.shuffles, self.is_sorted = shuffle is True, False
        self.runs: LabelRuns | None = None
        if shuffle == "auto":
            self._check_order([whole] if whole else head, start, hour_places)
        self.head = deque([] if whole else head)
        self.is_cached = bool(whole)
        if not whole:
            release_freed()  # or the search would come on top of what reading has freed
        if self.shuffles and not whole:
            disk.fill_shuffled(self._streamed(), self._random(0, salt=1))
            self.is_cached = True
        self.class_weights = class_weights(self)

    @property
    def rows(self) -> int:
        """How many there are, once they are cached."""
        return self.memory.rows if self.memory else self.disk.rows

    def first_rows(self) -> Batch:
        """Rows to make choices on: all of a small table, else the first that will be learned."""
        if self.is_small and self.memory:
            return self.memory.batch.with_class_weights(*self.class_weights)
        batches = self.epoch(0) if self.is_cached else self._weighted(list(self.head))
        return concatenate(list(BatchQueue(batches).parts(self.trial_rows)))

    def fill(self) -> None:
        """Read and cache all the input now."""
        if not self.is_cached:
            deque(self._first_epoch(caches=True), maxlen=0)

    def epoch(self, number: int, caches: bool = True, shuffle: bool = False) -> Iterator[Batch]:
        """An epoch's batches. Without `caches` it is the last; `shuffle` asks for a new order."""
        if not self.is_cached:
            return self._weighted(self._first_epoch(caches))
        if self.memory:
            random = self._random(number) if self.shuffles or shuffle else None
            return self._weighted(self.memory.batches(random))
        return self._weighted(self.disk.batches(self._random(number)))

    def in_any_order(self) -> Iterator[Batch]:
        """All the rows, in whichever order is quickest."""
        self.fill()
        return self._weighted([self.memory.batch] if self.memory else self.disk.batches())

    def _check_order(self, first: list[Batch], start: Batch, hour_places: Sequence[int]) -> None:
        self.runs = LabelRuns(np.concatenate([batch.labels for batch in first]))
        if self.runs.is_sorted or (self.runs.one_class and not self.memory):
            self.shuffles = self.is_sorted = True
            self.note(SORTED)
        elif hour_places and not self.is_small and is_in_time_order(start, list(hour_places)):
            self.shuffles = True
            self.note(BY_CLOCK)

    def _random(self, epoch: int, salt: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, epoch, salt])

    def _weighted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return (batch.with_class_weights(*self.class_weights) for batch in batches)

    def _streamed(self) -> Iterator[Batch]:
        release_freed()  # by the search
        while self.head:
            yield self.head.popleft()
        release_freed()
        yield from self.queue
        release_freed()  # by the readers

    def _first_epoch(self, caches: bool) -> Iterator[Batch]:
        rows = BatchQueue(self._streamed())
        mixed = self.runs.while_mixed(rows) if self.runs else rows
        yield from self.disk.tee(mixed) if caches else mixed
        if rows.peek():
            self.is_sorted = True
            self.note(SORTED)
            self.disk.fill_shuffled(rows, self._random(0, salt=1))
            yield from self.disk.shuffled(self._random(0))
        self.is_cached = True
