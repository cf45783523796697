"""From cells to a batch: bins, crosses and linear terms; then slots, row by row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg.features.cells.bins import CODES, NO_NUMBER
from fastlogreg.features.cells.hashing import hash_word, slot_of
from fastlogreg.features.cells.tiles import GROUP, TILE
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, traced

BIN_STEP = ("column", "kind", "out", "first_edge", "end_edge")
CROSS_STEP = ("left", "right", "out")
LINEAR_STEP = ("column", "center", "scale", "limit", "fallback")


class FeaturePlan(NamedTuple):
    """The steps from cells to a batch, as tables with a row for each step."""

    bins: Value
    edges: Value
    crosses: Value
    features: Value  # the row of keys behind each slot of a row
    terms: Value  # the elements of vectors follow these, and need no steps
    n_terms: Value
    first_slot: Value
    size: Value

    @classmethod
    def of(
        cls,
        bins: list,
        edges: list,
        crosses: list,
        features: list,
        terms: list,
        n_terms: int,
        first_slot: int,
        size: int,
    ) -> "FeaturePlan":
        """The plan with these steps, in the array types that kernels are compiled for."""
        return cls(
            np.array(bins, np.int64).reshape(-1, len(BIN_STEP)),
            np.array(edges, np.float64),
            np.array(crosses, np.int64).reshape(-1, len(CROSS_STEP)),
            np.array(features, np.int64),
            np.array(terms, np.float64).reshape(-1, len(LINEAR_STEP)),
            n_terms,
            first_slot,
            size,
        )


NO_FEATURES = FeaturePlan.of([], [], [], [], [], 0, 0, 0)


class Tile(NamedTuple):
    """In a kernel: the keys and numbers of `rows` rows, from the place `at`."""

    keys: Memory
    numbers: Memory
    at: Lanes
    rows: Lanes

    def place(self, key_row: Lanes) -> Lanes:
        """Where the tile starts in one row of keys or numbers."""
        return key_row * self.keys.shape[1] + self.at


@traced()
def derive_features(
    plan: FeaturePlan,
    seeds: Memory,
    keys: Memory,
    numbers: Memory,
    at: Lanes,
    rows: Lanes,
    slots: Memory,
    dense: Memory,
    out: Lanes,
) -> None:
    """From the cells of `rows` rows at `at`, to a batch's rows at `out`, in whole groups."""

    tile = Tile(keys, numbers, at, rows)
    _bins(plan, tile, seeds)
    _crosses(plan, tile)
    _slots(plan, tile, slots, out)
    _linear_terms(plan, tile, dense, out)


def _bins(plan: FeaturePlan, tile: Tile, seeds: Memory) -> None:
    for column, kind, key_row, first, end in _each(plan.bins, BIN_STEP):
        for this_kind, code_of in CODES.items():
            for row in for_range(0, np.where(kind == this_kind, tile.rows, 0), GROUP):
                number = tile.numbers.load(tile.place(column) + row, GROUP)
                code: Value = code_of(number, plan.edges, first, end)
                code = np.where(number != number, NO_NUMBER, code)
                tile.keys.store(tile.place(key_row) + row, hash_word(code, seeds[column], kind))


def _crosses(plan: FeaturePlan, tile: Tile) -> None:
    for step in _each(plan.crosses, CROSS_STEP):
        left, right, crossed = map(tile.place, step)
        for row in for_range(0, tile.rows, GROUP):
            word, seed = (tile.keys.load(side + row, GROUP) for side in (right, left))
            tile.keys.store(crossed + row, hash_word(word, seed))


def _slots(plan: FeaturePlan, tile: Tile, slots: Memory, out: Lanes) -> None:
    """Eight features of eight rows are transposed at a time.

    A row's last eight may be short, so they go first: what they spill into the next row is then
    overwritten.
    """
    width = plan.features.size
    span = [count.astype(np.uint32) for count in (plan.first_slot, plan.size)]
    for back in for_range(0, width, GROUP):
        feature = (width - 1 & -GROUP) - back
        key_rows = [plan.features[np.minimum(feature + i, width - 1)] for i in range(GROUP)]
        places = list(map(tile.place, key_rows))
        for row in for_range(0, tile.rows, GROUP):
            groups = [slot_of(tile.keys.load(place + row, GROUP), *span) for place in places]
            square = np.concatenate([group.astype(np.int32) for group in groups])
            for line in range(0, GROUP * GROUP, 16):  # this step's share of the next tile
                slots.prefetch((out + TILE) * width + back * TILE + row * GROUP + line)
            for index in range(GROUP):
                slots.store((out + row + index) * width + feature, square[index::GROUP])


def _linear_terms(plan: FeaturePlan, tile: Tile, dense: Memory, out: Lanes) -> None:
    term = Var(out * 0)
    for column, center, scale, limit, fallback in _each(plan.terms, LINEAR_STEP):
        for row in for_range(0, tile.rows):
            number = tile.numbers[tile.place(column.astype(np.int64)) + row]
            value = np.maximum(np.minimum((number - center) * scale, limit), -limit)
            value = np.where(number != number, fallback, np.where(scale == 0, 0.0, value))
            dense.store((out + row) * dense.shape[1] + term.get(), value)
        term.add(1)


def _each(table: Memory, fields: tuple[str, ...]) -> Iterator[list[Lanes]]:
    for start in for_range(0, table.size, len(fields)):
        yield [table[start + field] for field in range(len(fields))]
