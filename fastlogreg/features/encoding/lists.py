"""From members to a batch: each row's other slots, then those of its lists and their crosses."""

from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.features.cells.cell_reader import Cells
from fastlogreg.features.cells.hashing import U64, hash_word, slot_of
from fastlogreg.features.cells.tiles import GROUP, TILE
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.tokens.member_plan import FIRST_PART, NUMBER, PARTS
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, if_, kernel, traced

WIDE = 16  # the entries that are copied at once, and so the room that outputs need to spare
AHEAD = 1024  # entries
SATURATED = 1 << 40  # times one more list's length, this still fits


class RowParts(NamedTuple):
    """What some rows' features are made from."""

    steps: Value  # these three are a `MemberPlan`'s
    singles: Value
    has_values: Value
    first_slot: Value
    size: Value
    fixed: Value  # the numbers of the features that every row has once, and `WIDE` spare ones
    slots: Value  # of those, row by row
    cell_keys: Value  # of a `Cells`
    key_rows: Value  # by feature that every row has
    cells: Value  # these three are the `Members`'
    keys: Value
    values: Value

    @classmethod
    def of(cls, spec: FeatureSpec, cells: Cells, *members: np.ndarray) -> "RowParts":
        """From the rows' other cells, and the first three arrays of their `Members`."""
        lists, fixed = spec.member_plan, np.zeros(len(spec.fixed) + WIDE, np.uint16)
        fixed[: len(spec.fixed)] = spec.fixed
        plan = lists.steps, lists.singles, lists.has_values, spec.first_slot, spec.size
        return cls(*plan, fixed, cells.slots, cells.keys, spec.plan.features, *members)


class Entries(NamedTuple):
    """Some rows' sparse features. The last three may be empty, if they are not wanted."""

    starts: Value
    slots: Value
    origins: Value
    values: Value
    keys: Value
    ranks: Value  # the place of each among those of its feature in its row

    @classmethod
    def empty(cls, starts: np.ndarray, has_values: bool, has_keys: bool) -> "Entries":
        """Room for rows with these starts."""
        room = int(starts[-1]) + WIDE
        return cls(
            starts,
            np.empty(room, np.int32),
            np.empty(room, np.uint16),
            np.empty(room * has_values, np.float32),
            np.empty(room * has_keys, U64),
            np.empty(room * has_keys, np.int32),
        )


def _cell(cells: Memory, source: Lanes, row: Lanes) -> tuple[Lanes, Lanes]:
    at = 2 * (row * cells.shape[1] + source)
    return cells[at].astype(np.int64), cells[at + 1].astype(np.int64)


def _count(steps: Memory, cells: Memory, step: Lanes, row: Lanes) -> Lanes:
    def members(place: Value) -> Value:
        source = steps[step + FIRST_PART + place]
        return np.where(source >= 0, _cell(cells, np.maximum(source, 0), row)[1], 1)

    count = Var(members(0))
    for place in for_range(1, steps[step + PARTS], unrolls=False):
        count.set(np.minimum(count.get() * members(place), SATURATED))
    return count.get()


@traced(np.int64)
def count_entries(
    steps: Memory, cells: Memory, width: Lanes, starts: Memory, over: Memory
) -> Lanes:
    """Fill in where rows start. One past the limit gets no members, and its count in `over`.

    Returns how many such rows there are.
    """
    total, bad = Var(width * 0), Var(width * 0)
    starts.store(0, total.get())
    for row in for_range(0, starts.size - 1):
        count = Var(width)
        for step in for_range(0, steps.shape[0], unrolls=False):
            count.add(_count(steps, cells, step * steps.shape[1], row))
        is_over = count.get() > limits.MAX_FEATURES
        over.store(row, np.where(is_over, count.get(), 0))
        bad.add(is_over)
        total.add(np.where(is_over, width, count.get()))
        starts.store(row + 1, total.get())
    return bad.get()


class EntryWriter:
    """Emits the writing of rows. It writes whole vectors; what spills over is then overwritten."""

    def __init__(self, parts: RowParts, out: Entries) -> None:
        self.parts, self.out = parts, out
        self.span = [count.astype(np.uint32) for count in (parts.first_slot, parts.size)]

    def write_row(self, row: Lanes) -> None:
        """All the entries of a row."""
        parts, out, width = self.parts, self.out, self.parts.fixed.size - WIDE
        start = out.starts[row]
        for place in for_range(0, width, WIDE, unrolls=False):
            parts.slots.prefetch(row * width + place + AHEAD)
            for memory in out.slots, out.origins:
                memory.prefetch(start + place + AHEAD)
            out.slots.store(start + place, parts.slots.load(row * width + place, WIDE))
            out.origins.store(start + place, parts.fixed.load(place, WIDE))
            with if_(out.values.size > 0):
                out.values.store(start + place, out.values.zeros(WIDE) + 1)
        for place in for_range(0, np.where(out.keys.size > 0, width, 0), unrolls=False):
            out.keys.store(start + place, self._cell_key(parts.key_rows[place], row))
            out.ranks.store(start + place, place * 0)
        # A tile's members lie list by list, so each row fetches its share of the next tile's.
        next_tile = np.minimum((row | TILE - 1) + 1, out.starts.size - 2)
        ahead = _cell(parts.cells, row * 0, next_tile)[0]
        share = ahead - _cell(parts.cells, row * 0, row & -TILE)[0] >> TILE.bit_length() - 1
        for place in for_range(0, share + 1, GROUP, unrolls=False):
            for memory in parts.keys, parts.values:
                memory.prefetch(ahead + (row & TILE - 1) * share + place)
        self.at = Var(start + width)
        has_members = out.starts[row + 1] > start + width
        first_cross = np.where(has_members, parts.singles, 0)
        for step in for_range(0, first_cross, unrolls=False):  # whose sources come in that order
            self.number = parts.steps[step * parts.steps.shape[1] + NUMBER]
            self.first = self.at.get()
            first, count = _cell(parts.cells, step, row)
            self._put(first * 0, *self._members(step, first, GROUP))
            for index in for_range(GROUP, count, GROUP, unrolls=False):
                self._put(index, *self._members(step, first + index, GROUP))
            self.at.add(count)
        end = np.where(has_members, parts.steps.shape[0], 0)
        for step in for_range(first_cross, end, unrolls=False):
            self._cross(step * parts.steps.shape[1], row)

    def _cell_key(self, key_row: Lanes, row: Lanes) -> Lanes:
        return self.parts.cell_keys[key_row * self.parts.cell_keys.shape[1] + row]

    def _members(self, source: Lanes, first: Lanes, width: int) -> tuple[Lanes, Lanes]:
        values = Var(self.out.values.zeros(width) + 1)
        with if_(self.parts.has_values[source] != 0):
            values.set(self.parts.values.load(first, width))
        return self.parts.keys.load(first, width), values.get()

    def _cross(self, step: Lanes, row: Lanes) -> None:
        """Write one cross: the last list's members in lanes, for each choice of the others'."""
        steps, cells = self.parts.steps, self.parts.cells
        self.number, self.first = steps[step + NUMBER], self.at.get()
        total, parts = _count(steps, cells, step, row), steps[step + PARTS]
        last = Var(parts * 0)
        for place in for_range(0, parts, unrolls=False):
            last.set(np.where(steps[step + FIRST_PART + place] >= 0, place, last.get()))
        inner = _cell(cells, steps[step + FIRST_PART + last.get()], row)[1]
        for turn in for_range(0, _quotient(total, np.maximum(inner, 1)), unrolls=False):
            for index in for_range(0, inner, GROUP, unrolls=False):
                crossed = self._crossed(step, row, last.get(), turn, index)
                self._put(turn * inner + index, *crossed)
        self.at.add(total)

    def _crossed(
        self, step: Lanes, row: Lanes, last: Lanes, turn: Lanes, index: Lanes
    ) -> tuple[Lanes, Lanes]:
        steps, rest = self.parts.steps, Var(turn)
        keys, values = Var(self.parts.keys.zeros(GROUP)), Var(self.out.values.zeros(GROUP) + 1)
        for place in for_range(0, steps[step + PARTS], unrolls=False):
            source, own = steps[step + FIRST_PART + place], Var(keys.get())
            with if_(source < 0):
                own.set(self._cell_key(~source, row).tile(GROUP))
            for applies, width in (place == last, GROUP), ((source >= 0) & (place < last), 1):
                with if_(applies):
                    first, count = _cell(self.parts.cells, source, row)
                    if width == 1:
                        rest.set(_quotient(before := rest.get(), count))
                    member = index if width > 1 else before - rest.get() * count
                    key, value = self._members(source, first + member, width)
                    own.set(key.tile(GROUP))
                    values.set(values.get() * value)
            keys.set(np.where(place > 0, hash_word(own.get(), keys.get()), own.get()))
        return keys.get(), values.get()

    def _put(self, rank: Lanes, keys: Lanes, values: Lanes) -> None:
        out, at = self.out, self.first + rank
        for memory in out.slots, out.origins, out.values:
            memory.prefetch(at + AHEAD)
        out.slots.store(at, slot_of(keys, *self.span))
        out.origins.store(at, self.number.astype(np.uint16).tile(GROUP))
        with if_(out.values.size > 0):
            out.values.store(at, values)
        with if_(out.keys.size > 0):
            out.keys.store(at, keys)
            out.ranks.store(at, rank.constant(range(GROUP)) + rank)


def _quotient(number: Value, divisor: Value) -> Value:
    return (number.astype(np.float32) / divisor.astype(np.float32)).astype(np.int64)


@traced()
def write_entries(parts: RowParts, out: Entries) -> None:
    """Fill in the rows that `count_entries` has placed."""
    writer = EntryWriter(parts, out)
    for row in for_range(0, out.starts.size - 1):
        writer.write_row(row)


@kernel
def count_kernel(steps: Value, cells: Value, width: int, starts: Value, over: Value) -> int:
    """`count_entries` for Python."""
    return count_entries(steps, cells, width, starts, over)


@kernel
def write_kernel(parts: RowParts, out: Entries) -> None:
    """`write_entries` for Python."""
    write_entries(parts, out)
