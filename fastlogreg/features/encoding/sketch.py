"""Counting the rows behind each slot, and keeping the text of the values that feed it often.

Each slot finds its most frequent value, its *owner*, by the majority vote of Boyer and Moore
(1991), and counts that value's own occurrences. Only when those reach `min_name_count` is its text
copied out of the data. The first rows are all counted and later ones sampled, by their position
alone, so the result is the same for any chunk size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.cells.bins import CODES
from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.encoding.names import NameCollector, Names
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, traced_kernel

EXACT_ENTRIES = 1 << 24
RUN, SAMPLED = 64, 16  # after those, one run of 64 rows in 16 is counted
STEP_ENTRIES = 1 << 18
GROUP, AHEAD = 8, 256
NAMES_PER_LEVEL = 1 << 18  # after each so many names, a value needs twice the occurrences
COUNT, TAG, VOTES, STATUS = range(4)  # the fields of a slot's record
OCCURRENCE, NAMED = 1 << 16, 1 << 31  # STATUS is the owner's feature, its occurrences and this flag
MAX_COUNT = 2**32 - 1


@dataclass
class SlotCounts:
    """What a model keeps of a `SlotSketch`, beside its slots: no trace of an unnamed value."""

    counts: np.ndarray
    features: np.ndarray  # the owner's, where the count is not 0
    shared: np.ndarray  # whether other values have a fair part of the rows
    names: Names
    votes: np.ndarray  # beside the names: the owner's margin in the majority vote


class SketchSnapshot(NamedTuple):
    """All of a `SlotSketch`: what a checkpoint saves, a worker gets, or a failure restores."""

    records: SparseRows
    names: tuple[Names, ...]
    rows: int
    named: int  # how many values have been named

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + sum(array.nbytes for part in self.names for array in part)


class SlotSketch:
    """For each slot: its rows, and its owner's tag, votes and occurrences."""

    def __init__(self, feature_spec: FeatureSpec, min_count: int | None) -> None:
        """A value is named once it has `min_count` occurrences. With None, only bins are."""
        self.feature_spec, self.collector = feature_spec, NameCollector(feature_spec)
        self.records = np.zeros((feature_spec.size, 4), np.uint32)
        self.rows = 0
        self.named = np.zeros(1, np.int64)
        self.names: list[Names] = []
        features = feature_spec.features
        entries = max(len(features), feature_spec.row_entries, 1)
        self.exact_rows = EXACT_ENTRIES // entries
        self.step_rows = max(STEP_ENTRIES // entries, RUN)
        is_bin = np.array([len(f) == 1 and f[0][1] in CODES for f in features], bool)
        self.needed = np.where(is_bin, 0, min_count or limits.MAX_NAME_COUNT + 1).astype(np.uint32)

    def observe(self, encoded: EncodedChunk, used: np.ndarray | None, skip: int = 0) -> None:
        """Count the used rows of a chunk, all by default, but for the first `skip` of them."""
        rows = (np.arange(encoded.chunk.rows) if used is None else np.flatnonzero(used))[skip:]
        exact = max(self.exact_rows - self.rows, 0)
        end = self.rows + len(rows)
        self._count(encoded, rows[:exact], 1)
        if exact < len(rows):
            self._count(encoded, rows[sampled(self.rows + exact, end) - self.rows], SAMPLED)
        self.rows = end

    def _count(self, encoded: EncodedChunk, rows: np.ndarray, weight: int) -> None:
        for start in range(0, len(rows), self.step_rows):
            detail = encoded.detail(rows[start : start + self.step_rows])
            batch, keys = detail.batch, detail.cells.keys
            layout = self.feature_spec.plan.features * keys.shape[1]
            keys = keys if detail.keys is None else detail.keys
            events = np.empty((len(batch.slots), 2), np.int64)
            found = count(
                self.records,
                self.needed,
                self.named,
                weight,
                keys.ravel(),
                layout,
                batch.starts,
                batch.slots,
                batch.origins,
                events,
            )
            if found:
                self.names.append(self.collector.names(encoded, detail, *events[:found].T))

    def by_slot(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `counts`, `features` and `shared` of a `SlotCounts`, for some slots."""
        records = self.records.take(slots, axis=0)
        counts = records[:, COUNT].copy()
        is_shared = records[:, VOTES] < counts - (counts >> 2)
        return counts, records[:, STATUS].astype(np.uint16), is_shared

    def summary(self, counts: np.ndarray, features: np.ndarray, shared: np.ndarray) -> SlotCounts:
        """What `by_slot` gave, with the names of the values that still own their slots."""
        names = Names.join(self.names)
        self.names = [names]
        owned = self.records.take(self.feature_spec.slots(names.owners), axis=0)
        current = (owned[:, TAG] == names.owners.astype(np.uint32)) & (owned[:, STATUS] >= NAMED)
        return SlotCounts(counts, features, shared, names.select(current), owned[current, VOTES])

    def restore_counts(self, slots: np.ndarray, saved: SlotCounts, rows: int) -> None:
        """Continue from a model's saved counts. Unnamed values' occurrences start again at 0."""
        self.rows, self.names = rows, [saved.names]
        self.records[slots, COUNT], self.records[slots, STATUS] = saved.counts, saved.features
        self.records[slots, VOTES] = np.where(saved.shared, 0, saved.counts)
        named = self.feature_spec.slots(saved.names.owners)
        self.records[named, TAG] = saved.names.owners.astype(np.uint32)
        self.records[named, VOTES] = saved.votes
        self.records[named, STATUS] |= NAMED
        self.named[0] = np.count_nonzero(np.diff(named, prepend=-1))

    def snapshot(self, slots: np.ndarray | None = None) -> SketchSnapshot:
        """A copy of the records of some slots; by default, of all that have been counted."""
        slots = np.flatnonzero(self.records[:, COUNT] != 0) if slots is None else slots
        records = SparseRows.of(self.records, slots)
        return SketchSnapshot(records, tuple(self.names), self.rows, int(self.named[0]))

    def restore(self, snapshot: SketchSnapshot) -> None:
        """Take a snapshot's state. Slots that it lacks keep theirs."""
        snapshot.records.put_in(self.records)
        self.names, self.rows, self.named[0] = list(snapshot.names), snapshot.rows, snapshot.named


def sampled(start: int, end: int) -> np.ndarray:
    """The rows to count: one run in every 16, at a varying place so as not to follow a period."""
    spans = np.arange(start // (RUN * SAMPLED), end // (RUN * SAMPLED) + 1)
    places = (spans.astype(U64) * 0x9E3779B97F4A7C15 >> 40).astype(np.int64) % SAMPLED
    rows = (((spans * SAMPLED + places) * RUN)[:, None] + np.arange(RUN)).ravel()
    return rows[(rows >= start) & (rows < end)]


@traced_kernel(np.int64)
def count(
    records: Memory,
    needed: Memory,
    named: Memory,
    weight: Lanes,
    keys: Memory,
    layout: Memory,
    starts: Memory,
    slots: Memory,
    origins: Memory | None,
    events: Memory,
) -> Lanes:
    """Count a batch. `events` gets the row and entry of each value that is now to be named.

    Eight features of a row go at a time. Spare lanes repeat the last, whose own store stands.
    """
    found, halves = Var(weight * 0), keys.view(np.uint32)
    weight = weight.astype(np.uint32)
    for row in for_range(0, starts.size - 1):
        start, end = starts[row], starts[row + 1]
        for first in for_range(start, end, GROUP):
            entries = [np.minimum(first + index, end - 1) for index in range(GROUP)]
            for index in range(GROUP):
                ahead = np.minimum(first + AHEAD, slots.size - GROUP) + index
                records.prefetch(slots[np.maximum(ahead, 0)].astype(np.int64) * 4)
            if origins is None:
                own = weight.constant(range(GROUP)) + (first - start).astype(np.uint32)
                tag = halves.gather([(layout[entry - start] + row) * 2 for entry in entries])
                least = needed.load_some(first - start, GROUP, end - first)
            else:
                own = origins.gather(entries).astype(np.uint32)
                tag = halves.gather([entry * 2 for entry in entries])
                least = needed.gather([origins[entry] for entry in entries])
            places = [slots[entry].astype(np.int64) * 4 for entry in entries]
            old = records.gather(places, 4)
            new, is_held = _vote([old[field::4] for field in range(4)], tag, own, weight)
            level = np.minimum(named[0] >> NAMES_PER_LEVEL.bit_length() - 1, 15).astype(np.uint32)
            is_due = is_held & (new[STATUS] < NAMED) & (new[STATUS] >> 16 >= least << level)
            is_due = is_due & Memory.first(end - first, GROUP)
            new[STATUS] = np.where(is_due, new[STATUS] + NAMED, new[STATUS])
            by_record = [field * GROUP + index for index in range(GROUP) for field in range(4)]
            records.scatter(places, np.concatenate(new)[by_record])
            left = Var(is_due.bits())
            for _ in for_range(0, np.bitwise_count(left.get())):
                events.store(
                    2 * found.get(), np.concatenate([row, first + left.get().trailing_zeros()])
                )
                left.set(left.get() & left.get() - 1)
                found.add(1)
                named.store(0, named[0] + 1)
    return found.get()


def _vote(record: list[Value], tag: Value, own: Value, weight: Value) -> tuple[list[Value], Value]:
    """A slot's new record once a value is seen, and whether that value now holds the slot."""
    count, owner, votes, status = record
    is_owner = owner == tag
    keeps = is_owner | (status == own)  # a model keeps no tag for an unnamed owner; any inherits
    is_held = keeps | (votes < weight)
    votes = np.where(is_held, _capped(np.where(keeps, votes, 0), weight), votes - weight)
    seen: Value = np.where(is_owner, status, own)
    seen = np.where(seen < limits.MAX_NAME_COUNT * OCCURRENCE, seen + OCCURRENCE, seen)
    return [
        _capped(count, weight),
        np.where(is_held, tag, owner),
        votes,
        np.where(is_held, seen, status),
    ], is_held


def _capped(count: Value, more: Value) -> Value:
    return np.minimum(count, MAX_COUNT - more) + more
