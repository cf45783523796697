"""Counting the rows behind each slot, and keeping the values that feed it often.

Each slot elects an owner by majority vote, and counts the owner's own sightings. Only when those
reach `min_name_count` is the value's text copied out of the data. The first rows are all counted
and later ones sampled, by their position alone, so the result is the same for any chunk size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.features.columns import VALUE
from fastlogreg.features.encoding import Encoded, Encoding
from fastlogreg.features.hashing import U64
from fastlogreg.jit import Lanes, Memory, kernel, traced
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Spans

EXACT_ENTRIES = 1 << 25
RUN, SAMPLED = 64, 16  # later, one run of 64 rows in 16 is counted
NAME_BYTES = 200
NAMES_PER_LEVEL = 1 << 18  # after each so many names, a value needs twice the sightings
COUNT, TAG, LEAD, STATUS = range(4)  # the fields of a slot's record
FEATURE_MASK, SIGHTING, NAMED = 0xFFFF, 1 << 16, 1 << 31  # the parts of STATUS
MAX_COUNT = 2**32 - 1


class Names(NamedTuple):
    """One entry for each part of each named value; a cross has several in a row."""

    owners: np.ndarray  # the key of the whole feature
    keys: np.ndarray  # the key of the part
    sizes: np.ndarray
    text: np.ndarray

    @classmethod
    def join(cls, pieces: list["Names"]) -> "Names":
        empty = cls(np.empty(0, U64), np.empty(0, U64), np.empty(0, np.uint8), arrays.NO_BYTES)
        return cls(*map(np.concatenate, zip(empty, *pieces, strict=True)))

    def select(self, mask: np.ndarray) -> "Names":
        if mask.all():
            return self
        return Names(
            self.owners[mask], self.keys[mask], self.sizes[mask], self.text[mask.repeat(self.sizes)]
        )


@dataclass
class Tally:
    """The census of some slots, as a model keeps it. It has no trace of an unnamed value."""

    counts: np.ndarray
    features: np.ndarray  # the owner's, where the count is not 0
    shared: np.ndarray
    names: Names
    leads: np.ndarray  # beside the names


class Census:
    def __init__(self, encoding: Encoding, min_count: int | None) -> None:
        """With no `min_count`, only bins are named."""
        self.encoding = encoding
        self.records = np.zeros((encoding.size, 4), np.uint32)
        self.rows = 0
        self.named = np.zeros(1, np.int64)
        self.pieces: list[Names] = []
        features = encoding.features
        self.exact_rows = EXACT_ENTRIES // max(len(features), 1)
        is_bin = np.array([len(f) == 1 and f[0][1] != VALUE for f in features], bool)
        self.needed = np.where(is_bin, 0, min_count or limits.MAX_NAME_COUNT + 1)
        self.part_starts = np.cumsum([0, *map(len, features)])
        parts = [part for feature in features for part in feature]
        self.part_rows = np.array([encoding.key_rows[part,] for part in parts], np.int64)
        self.is_crossed = len(parts) > len(features)

    def observe(self, encoded: Encoded, used: np.ndarray | None, skip: int = 0) -> None:
        """Count the used rows of a chunk, all by default, but for the first `skip` of them."""
        rows = (np.arange(encoded.chunk.rows) if used is None else np.flatnonzero(used))[skip:]
        encoding, batch = self.encoding, encoded.batch
        if encoded.keys is None:
            keys, layout = (
                encoded.cells.keys.ravel(),
                encoding.fixed_rows * encoded.cells.keys.shape[1],
            )
        else:
            keys, layout = encoded.keys, encoding.fixed_rows[:0]
        origins = NO_ORIGINS if batch.origins is None else batch.origins
        events = np.empty((len(batch.slots), 2), np.int32)
        found = count(
            self.records, self.needed, self.named, self.rows, self.exact_rows,
            rows, keys, layout, batch.starts, batch.slots, origins, events,
        )  # fmt: skip
        self.rows += len(rows)
        if found:
            self.pieces.append(self._names(encoded, *events[:found].T.astype(np.int64)))

    def _names(self, encoded: Encoded, rows: np.ndarray, entries: np.ndarray) -> Names:
        cell_keys = encoded.cells.keys
        if encoded.keys is None:
            features = entries - encoded.batch.starts[rows]
            owners = cell_keys[self.encoding.fixed_rows[features], rows]
        else:
            features, owners = encoded.batch.origins[entries], encoded.keys[entries]
        parts = self.part_starts[features]
        if self.is_crossed:
            lengths = self.part_starts[features + 1] - parts
            rows, entries, owners = (each.repeat(lengths) for each in (rows, entries, owners))
            parts = (parts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(rows))
        sources = self.part_rows[parts]
        keys = cell_keys[sources, rows]
        return Names(owners, keys, *self._texts(encoded, sources, rows, entries, keys))

    def _texts(
        self, encoded: Encoded, sources: np.ndarray, rows: np.ndarray, entries: np.ndarray,
        keys: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """The sizes and bytes of the parts' cells. A bin has none: its cell may be a rare value."""
        chunk, columns = encoded.chunk, len(self.encoding.columns)
        sizes = np.zeros(len(rows), np.uint8)
        fields = [cells if isinstance(cells, int) else -1 for cells in chunk.cells[:columns]]
        if chunk.spans and min(fields) >= 0 and not encoded.members:
            own = np.flatnonzero(sources < columns)
            cells = rows[own] * chunk.spans.stride + np.array(fields)[sources[own]]
            text, offsets = chunk.spans.copy(cells, NAME_BYTES)
            sizes[own] = np.diff(offsets)
            return sizes, text
        starts, texts, total = np.zeros(len(rows), np.int64), [arrays.NO_BYTES], 0
        for column in np.flatnonzero(np.bincount(sources)[:columns]).tolist():
            own = np.flatnonzero(sources == column)
            if members := encoded.members.get(column):
                assert encoded.entry_members is not None
                member = encoded.entry_members[entries[own]]
                keys[own], places = members.keys[member], members.places[member]
                array = members.items.take(arrays.from_numpy(places, places < 0))
            else:
                array = arrays.as_text(chunk.column(column, rows[own]))
            text, offsets = arrays.text_buffers(array)
            starts[own], sizes[own] = total + offsets[:-1], np.minimum(np.diff(offsets), NAME_BYTES)
            texts.append(text)
            total += len(text)
        pairs = arrays.frozen(np.stack([starts, starts + sizes], axis=1).astype(np.int32).ravel())
        joined = Spans(arrays.frozen(np.concatenate(texts)), pairs)
        return sizes, joined.copy(np.arange(0, len(pairs), 2))[0]

    def tally(self, slots: np.ndarray) -> Tally:
        names = Names.join(self.pieces)
        self.pieces = [names]
        owned = self.records[self.encoding.slots(names.owners)]
        current = (owned[:, TAG] == names.owners.astype(np.uint32)) & (owned[:, STATUS] >= NAMED)
        records = self.records.take(slots, axis=0)
        counts = records[:, COUNT].copy()
        shared = records[:, LEAD] < counts - (counts >> 2)
        features = records[:, STATUS].astype(np.uint16)
        return Tally(counts, features, shared, names.select(current), owned[current, LEAD])

    def restore(self, slots: np.ndarray, tally: Tally, rows: int) -> None:
        """Go on from a model's tally. Unnamed values start their sightings again."""
        self.rows, self.pieces = rows, [tally.names]
        self.records[slots, COUNT], self.records[slots, STATUS] = tally.counts, tally.features
        self.records[slots, LEAD] = np.where(tally.shared, 0, tally.counts)
        named = self.encoding.slots(tally.names.owners)
        self.records[named, TAG] = tally.names.owners.astype(np.uint32)
        self.records[named, LEAD] = tally.leads
        self.records[named, STATUS] |= NAMED
        self.named[0] = np.count_nonzero(np.diff(named, prepend=-1))

    def exactly(self) -> np.ndarray:
        """Each used slot and its whole record, for a checkpoint."""
        slots = np.flatnonzero(self.records[:, COUNT]).astype(np.uint32)
        return np.column_stack([slots, self.records[slots]])

    def restore_exactly(self, records: np.ndarray, rows: int, named: int) -> None:
        self.records[records[:, 0]], self.rows, self.named[0] = records[:, 1:], rows, named


NO_ORIGINS = np.empty(0, np.int32)


@traced()
def _prefetch(records: Memory, slot: Lanes) -> None:
    records.prefetch(slot.astype(np.int64) * 4)


@traced(bool)
def _is_sampled(position: Lanes) -> Lanes:
    """One run in each span of runs, at a place that varies, so that no rhythm of the log is missed."""
    run = position.astype(U64) >> RUN.bit_length() - 1
    place = (run >> SAMPLED.bit_length() - 1) * 0x9E3779B97F4A7C15 >> 40
    return (run + place & SAMPLED - 1) == 0


@kernel
def count(
    records: np.ndarray, needed: np.ndarray, named: np.ndarray, position: int, exact_rows: int,
    rows: np.ndarray, keys: np.ndarray, layout: np.ndarray, starts: np.ndarray,
    slots: np.ndarray, origins: np.ndarray, events: np.ndarray,
) -> int:  # fmt: skip
    """Count rows, and list as events the row and entry of each value that has earned its name."""
    found = 0
    for index in range(len(rows)):
        weight = 1 if position + index < exact_rows else SAMPLED
        if weight > 1 and not _is_sampled(position + index):
            continue
        row = rows[index]
        start, end = starts[row], starts[row + 1]
        for entry in range(start, end):
            _prefetch(records, slots[U64(min(entry + 96, len(slots) - 1))])
            if len(layout):
                feature, key = entry - start, keys[U64(layout[U64(entry - start)] + row)]
            else:
                feature, key = np.int64(origins[entry]), keys[entry]
            slot, tag = np.uint32(slots[U64(entry)]), np.uint32(key)
            records[slot, COUNT] = min(records[slot, COUNT] + weight, MAX_COUNT)
            lead, status = np.int64(records[slot, LEAD]), np.int64(records[slot, STATUS])
            if records[slot, TAG] != tag:
                if status < SIGHTING and (status == feature or not lead):
                    status = feature  # free, or restored from a model that kept no tag for it
                elif lead >= weight:
                    records[slot, LEAD] = lead - weight
                    continue
                else:
                    lead, status = 0, feature
                records[slot, TAG] = tag
            records[slot, LEAD] = min(lead + weight, MAX_COUNT)
            if status < NAMED:
                sightings = min(status // SIGHTING + 1, limits.MAX_NAME_COUNT)
                status = feature + sightings * SIGHTING
                if sightings >= needed[feature] << named[0] // NAMES_PER_LEVEL:
                    status += NAMED
                    events[found, 0], events[found, 1] = row, entry
                    found, named[0] = found + 1, named[0] + 1
                records[slot, STATUS] = status
    return found
