"""The rows of each epoch, in their order: streamed once, then held or spilled if needed again."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastlogreg.features.batch import Batch, BatchQueue, concatenate
from fastlogreg.runtime.memory import release_freed
from fastlogreg.training.caches import Held, Spill
from fastlogreg.training.order import Runs, follows_the_clock

SMALL_ROWS = 150_000
SMALL_ENTRIES = 1 << 23
FEW_HEAVY, HEAVIEST = 10, 100  # so many rows may count for so many times the next heaviest
FIRST_ROWS = 256  # which show how wide a row is
TRIAL_ROWS = 50_000
SORTED = "shuffling, because the labels come in long runs (--no-shuffle keeps the order)"
SHORT = "shuffling, because the table is short enough for many epochs (--no-shuffle gives it one)"
BY_CLOCK = "shuffling, because hours cannot be learned in time order (--no-shuffle keeps it)"


def reweighted(batch: Batch, negative: float, positive: float) -> Batch:
    """The batch with a weight on each class. A label may be the share of positives in its row."""
    if negative == positive == 1:
        return batch
    clicks = batch.labels * positive
    total = clicks + (1 - batch.labels) * negative
    labels = np.divide(clicks, total, out=batch.labels.copy(), where=total > 0)
    return replace(batch, labels=labels, weights=total * batch.row_weights())


def tempered(batch: Batch) -> Batch:
    """For making choices, which a few very heavy rows would otherwise make alone."""
    if batch.weights is None or np.count_nonzero(batch.weights) <= FEW_HEAVY:
        return batch
    heaviest = HEAVIEST * np.partition(batch.weights, -FEW_HEAVY - 1)[-FEW_HEAVY - 1]
    if batch.weights.max() <= heaviest:
        return batch
    return replace(batch, weights=np.minimum(batch.weights, heaviest))


def small_rows(entries: float) -> int:
    """The most rows that a small table has, if each has so many entries."""
    return min(SMALL_ROWS, int(SMALL_ENTRIES / entries))


class Feed:
    """Reads the first rows at once, to see if they are all there is and how they are ordered."""

    def __init__(
        self,
        rows: Iterable[Batch] | Batch,
        spill: Spill,
        shuffle: Any = False,
        seed: int = 0,
        note: Callable[[str], None] = print,
        hours: list[int] | None = None,
        short: bool = False,
    ) -> None:
        """A `short` table would be small but for its crosses."""
        self.spill, self.seed, self.note = spill, seed, note
        self.threads = spill.threads
        self.class_weights = [1.0, 1.0]
        self.again = False  # whether there will be another epoch
        self.reorders = False  # whether later epochs are shuffled, even if the first is not
        self.queue = BatchQueue([rows] if isinstance(rows, Batch) else rows)
        head = list(self.queue.parts(FIRST_ROWS))
        start = concatenate(head)
        limit = small_rows(start.entries / FIRST_ROWS)
        head += self.queue.parts(limit - FIRST_ROWS)
        self.small = self.queue.peek() is None
        whole = rows if isinstance(rows, Batch) else concatenate(head) if self.small else None
        self.held = Held(whole) if whole else None
        self.short = short and not self.small
        self.trial_rows = min(TRIAL_ROWS, limit // (2 if start.width else 6))
        self.shuffled = shuffle is True
        self.runs: Runs | None = None
        if shuffle == "auto" and (
            reason := self._why_shuffle([whole] if whole else head, start, hours)
        ):
            self.shuffled = True
            note(reason)
        self.head = deque([] if whole else head)
        self.filled = bool(whole)
        if not whole:
            release_freed()  # or the trials would come on top of what reading has freed
        if self.shuffled and not whole:
            spill.fill_shuffled(self._streamed(), self._random(0, salt=1))
            self.filled = True

    def _why_shuffle(self, first: list[Batch], start: Batch, hours: list[int] | None) -> str | None:
        if self.short:
            return SHORT
        self.runs = Runs(np.concatenate([batch.labels for batch in first]))
        if self.runs.sorted or (self.runs.one_class and not self.held):
            return SORTED
        if hours and not self.small and follows_the_clock(start, hours):
            return BY_CLOCK
        return None

    @property
    def rows(self) -> int:
        """Known once the input has been read."""
        return self.held.rows if self.held else self.spill.rows

    def first_rows(self) -> Batch:
        """Rows to make choices on: all of a small table, else the first that will be learned."""
        if self.small and self.held:
            return reweighted(self.held.batch, *self.class_weights)
        batches = self.epoch(0) if self.filled else self._weighted(list(self.head))
        return concatenate(list(BatchQueue(batches).parts(self.trial_rows)))

    def fill(self) -> None:
        """Read all the input now, for the epochs to come."""
        if not self.filled:
            self.again = True
            deque(self._first_epoch(), maxlen=0)

    def epoch(self, number: int) -> Iterator[Batch]:
        if not self.filled:
            return self._weighted(self._first_epoch())
        if self.held:
            shuffled = self.shuffled or (self.reorders and number > 0)
            return self._weighted(self.held.batches(self._random(number) if shuffled else None))
        return self._weighted(self.spill.batches(self._random(number)))

    def in_any_order(self) -> Iterator[Batch]:
        self.fill()
        return self._weighted([self.held.batch] if self.held else self.spill.batches())

    def _random(self, epoch: int, salt: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, epoch, salt])

    def _weighted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return (reweighted(batch, *self.class_weights) for batch in batches)

    def _streamed(self) -> Iterator[Batch]:
        release_freed()  # by the trials
        while self.head:
            yield self.head.popleft()
        release_freed()
        yield from self.queue
        release_freed()  # by the readers

    def _first_epoch(self) -> Iterator[Batch]:
        rows = BatchQueue(self._streamed())
        mixed = self.runs.while_mixed(rows) if self.runs else rows
        yield from self.spill.passing(mixed) if self.again else mixed
        if rows.peek():
            self.note(SORTED)
            self.spill.fill_shuffled(rows, self._random(0, salt=1))
            yield from self.spill.shuffled(self._random(0))
        self.filled = True
