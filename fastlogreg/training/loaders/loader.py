"""The rows of each epoch, in their order: streamed once, and cached if they are needed again."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch, BatchQueue, concatenate
from fastlogreg.features.featurizer import Featurizer, TimeFeature
from fastlogreg.options import AUTO
from fastlogreg.runtime.memory import release_freed
from fastlogreg.state.log import ClassWeights
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.loaders.caches import DiskCache, MemoryCache
from fastlogreg.training.loaders.order import LabelRuns, Order, feature_order, while_mixed

HEAD_ENTRIES = 1 << 23  # that are read before any is learned
MEMORY_ENTRIES = 1 << 25  # that are kept in memory, for a run that can use them all at once
ROW_ENTRIES = 2  # a label and a start, beside the features
FEW_HEAVY, HEAVIEST = 10, 100  # so many rows may count for so many times the next heaviest
SIZE_MARGIN = 3  # an input that seems so many times too large for that is not tried
FIRST_ROWS = 256  # which show how wide a row is
TRIAL_ROWS = 50_000

REASONS = {
    Order.SORTED: "shuffling, because the rows are sorted (--no-shuffle keeps their order)",
    Order.TIME: "shuffling, because the rows are in time order (--no-shuffle keeps it)",
}


class SortedInput(Exception):
    """Rows that were being learned in their own order have turned out to be sorted."""


class OrderRules(NamedTuple):
    """What decides the order of an epoch."""

    shuffle: bool | Literal["auto"] = False
    seed: int = 0
    checks_features: bool = False  # or only the labels
    n_fixed: int = 0
    times: Sequence[TimeFeature] = ()
    must_shuffle: bool = False  # as an earlier try has found
    can_restart: bool = False  # so rows that are found sorted late raise `SortedInput`

    @classmethod
    def of(cls, spec: ModelSpec) -> "OrderRules":
        settings, featurizer = spec.settings, spec.featurizer
        features = settings.learning_rate == AUTO, featurizer.n_fixed, featurizer.time_features
        return cls(settings.shuffle, settings.random_state, *features)


class MemoryUse(NamedTuple):
    """Whether to read on into memory past the head, in case all the rows fit."""

    is_wanted: bool = False
    progress: Callable[[], float | None] = lambda: None  # the fraction read, to spare a vain try


IN_ORDER, HEAD_ONLY = OrderRules(), MemoryUse()


def fits_in_memory(rows: int, featurizer: Featurizer) -> bool:
    """Whether a loader can hold so many rows, going by the features of a typical one."""
    return rows * (featurizer.row_entries + featurizer.n_terms + ROW_ENTRIES) <= MEMORY_ENTRIES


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
        rules: OrderRules = IN_ORDER,
        note: Callable[[str], None] = print,
        memory_use: MemoryUse = HEAD_ONLY,
    ) -> None:
        """`class_weights` is asked once the first rows have shown what the labels are."""
        self.disk, self.rules, self.note, self.threads = disk, rules, note, disk.threads
        self.queue = BatchQueue([rows] if isinstance(rows, Batch) else rows)
        self.read = list(self.queue.parts(FIRST_ROWS))
        width = sum(batch.entries for batch in self.read) / FIRST_ROWS + ROW_ENTRIES
        head_rows, most_rows = (
            max(int(size / width), FIRST_ROWS) for size in (HEAD_ENTRIES, MEMORY_ENTRIES)
        )
        self.trial_rows = min(TRIAL_ROWS, head_rows // (2 if self.read[0].width else 6))
        self.read += self.queue.parts(head_rows - FIRST_ROWS)
        self.is_small = self.queue.peek() is None
        self.runs: LabelRuns | None = None
        self.order = self._order(self.read, self.is_small)
        if memory_use.is_wanted or self.order is Order.TIME:
            expected = (memory_use.progress() or 1) * MEMORY_ENTRIES / HEAD_ENTRIES
            self.read += self.queue.parts(
                most_rows - head_rows if expected > 1 / SIZE_MARGIN else 0
            )
        # The fraction of the memory for rows that they take, if they all fit in it.
        self.fullness = None if self.queue.peek() else sum(map(len, self.read)) / most_rows
        self.memory: MemoryCache | None = None
        if isinstance(rows, Batch) or self.fullness is not None:
            self._hold(rows if isinstance(rows, Batch) else concatenate(self.read, consume=True))
        self.shuffles = rules.shuffle is True or rules.must_shuffle or self.order in REASONS
        if self.order in REASONS:
            note(REASONS[self.order])
        self.is_cached = bool(self.memory)
        if not self.is_small:
            release_freed()  # or the search would come on top of what reading has freed
        if self.shuffles and not self.memory:
            disk.fill_shuffled(self._streamed(), self._random(0, salt=1))
            self.is_cached = True
        self.class_weights = class_weights(self)

    @property
    def may_be_in_time_order(self) -> bool:
        return self.order is Order.TIME or not self.shuffles

    @property
    def rows(self) -> int:
        """How many rows there are, once they are cached."""
        return self.memory.rows if self.memory else self.disk.rows

    def all_rows(self) -> Batch:
        """The rows that are in memory, in their own order."""
        assert self.memory is not None
        return self.memory.batch.with_class_weights(*self.class_weights)

    def first_rows(self) -> Batch:
        """The first rows that will be learned, as many as a trial run takes."""
        batches = self.epoch(0) if self.is_cached else self._weighted(list(self.read))
        return concatenate(list(BatchQueue(batches).parts(self.trial_rows)))

    def sample(self, rows: int, entries: int) -> Batch:
        """The first rows that will be learned, once all are cached: at most so many of either."""
        first = self.first_rows()
        rows = min(rows, entries * len(first) // first.entries)
        return concatenate(list(BatchQueue(self.epoch(0)).parts(rows)))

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

    def last_periods(self, count: int) -> Iterator[Batch]:
        """The later half of the cached rows, as about so many batches: in order, but each mixed."""
        cache = self.memory or self.disk
        return self._weighted(cache.last_periods(count, self._random(0, salt=2)))

    def _hold(self, whole: Batch) -> None:
        self.memory, self.read = MemoryCache(whole), []
        if not self.is_small:
            self.order = self._order([whole], is_all=True)

    def _order(self, batches: list[Batch], is_all: bool) -> Order | None:
        if self.rules.shuffle != "auto":
            return None
        self.runs = LabelRuns(np.concatenate([batch.labels for batch in batches]))
        if self.runs.is_sorted or (self.runs.one_class and not is_all):
            return Order.SORTED
        return (
            feature_order(batches, self.rules.times) if self.rules.checks_features else Order.MIXED
        )

    def _random(self, epoch: int, salt: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.rules.seed, epoch, salt])

    def _weighted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return (batch.with_class_weights(*self.class_weights) for batch in batches)

    def _streamed(self) -> Iterator[Batch]:
        """The rows that were read ahead, each let go as it passes, and then the rest."""
        release_freed()  # by the search
        while self.read:
            yield self.read.pop(0)
        release_freed()
        yield from self.queue
        release_freed()  # by the readers

    def _first_epoch(self, caches: bool) -> Iterator[Batch]:
        """The rows in their own order until they prove to be sorted, and from there on shuffled."""
        rows = BatchQueue(self._streamed())
        n_fixed = self.rules.n_fixed if self.rules.checks_features else 0
        mixed = while_mixed(rows, self.runs, n_fixed) if self.runs else rows
        yield from self.disk.tee(mixed) if caches else mixed
        if rows.peek():
            self.order = Order.SORTED
            self.note(REASONS[self.order])
            if self.rules.can_restart:
                raise SortedInput
            self.disk.fill_shuffled(rows, self._random(0, salt=1))
            yield from self.disk.shuffled(self._random(0))
        self.is_cached = True
