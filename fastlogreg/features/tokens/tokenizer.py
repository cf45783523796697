"""The tokeniser: one kernel that reads lists, weighted lists, words, vectors and sparse lines.

It takes a tile of rows of one column at a time: cuts its cells (`token_bounds`), reads the tokens
(`token_keys`), and then writes each cell's members in their place.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.cells.hashing import U64, hash_word, missing_key
from fastlogreg.features.cells.tiles import GROUP, TILE
from fastlogreg.features.tokens.bounds import SPARE, TileTokens, cut_tile, find_spans
from fastlogreg.features.tokens.keys import BAD, read_plain_tokens, read_token
from fastlogreg.features.tokens.token_views import (
    AT,
    INDEXED,
    MEMBERS,
    NAMESPACE,
    PAIR_SCALE,
    SCALE_SHIFT,
    WEIGHTED,
    WORD_PAIRS,
)
from fastlogreg.jit import (
    Lanes,
    Memory,
    Value,
    Var,
    array_at,
    helper,
    if_,
    kernel,
    lowest_bit,
    traced,
)

FEWER, FEW = 4, 16  # keys that are sorted in vector lanes; arrays need so much room to spare
NO_KEY = U64(2**64 - 1)
# The columns of `faults`: the view plus 1; and a cell's number of tokens, or a bad token's bounds.
VIEW, TOO_MANY, BAD_START, BAD_END = range(4)


class TokenArrays(NamedTuple):
    """What the tokeniser fills in."""

    cells: np.ndarray  # [row, view]: the first member and the number of members
    keys: np.ndarray  # by member, as are the next two
    values: np.ndarray  # not set for the members of a plain list
    names: np.ndarray  # the bounds of each one's text; empty unless they are wanted
    faults: np.ndarray  # [row]; zeros unless the row is bad


class TokenScratch(NamedTuple):
    """The tokeniser's working memory."""

    tile: TileTokens
    left: np.ndarray
    keys: np.ndarray  # of a tile's tokens, if they make sets
    table: np.ndarray  # of one cell's keys, and beside it their tokens
    sources: np.ndarray

    @classmethod
    def of(cls, most: int) -> "TokenScratch":
        """For tiles of at most so many tokens. Only what is used is ever touched."""
        room = most + SPARE
        cells = np.empty((TILE, 2), np.int64), np.empty(TILE + 1, np.int64)
        return cls(
            TileTokens(*cells, np.empty((2, room), np.int32)),
            np.empty(room // GROUP, np.uint8),
            np.empty(room, U64),
            np.empty(3 * room, U64),
            np.empty(3 * room, np.int32),
        )


def _sorted(keys: Value) -> Value:
    """The keys in rising order, by Batcher's bitonic network."""
    places = np.arange(len(keys))
    for size in 2 ** np.arange(1, len(keys).bit_length()):
        for flip in [size - 1, *(size >> np.arange(2, int(size).bit_length()))]:
            other = keys[(places ^ flip).tolist()]
            both = np.concatenate([np.minimum(keys, other), np.maximum(keys, other)])
            keys = both[(places + len(keys) * (places > places ^ flip)).tolist()]
    return keys


@traced(np.bool_)
def _sort_few(
    tokens: Memory,
    first: Lanes,
    count: Lanes,
    is_pairs: Lanes,
    missing: Lanes,
    out: Memory,
    at: Lanes,
) -> Lanes:
    """A fast `_sort_distinct` for a few keys. Returns False if any is missing or repeated."""
    holds = Var(count < 0)
    for width, applies in (FEWER, count <= FEWER), (FEW, count > FEWER):
        with if_(applies):
            own = Var(tokens.load(first, width))
            with if_(is_pairs):
                own.set(hash_word(tokens.load(first + 1, width), own.get()))
            is_key = Memory.first(count, width)
            out.store(at, keys := _sorted(np.where(is_key, own.get(), NO_KEY)))
            is_odd = (keys == keys[[*range(1, width), 0]]) | (keys == missing)
            holds.set((is_odd & is_key).bits() == 0)
    return holds.get()


@helper
def _put_name(names: np.ndarray, member: int, found: np.ndarray, first: int, last: int) -> None:
    if len(names):
        names[member, 0], names[member, 1] = found[0, first], found[1, last]


@helper
def _sort_distinct(
    first: int, end: int, is_pairs: int, missing: int, at: int, out: TokenArrays, own: TokenScratch
) -> int:
    """Write the distinct keys of some tokens from `at` on, in rising order. Returns their end.

    Keys are spread evenly, so a hash table that keeps its runs in order sorts them in one pass.
    """
    table, sources = own.table, own.sources
    top = size = U64(2 * (end - first))
    table[: 3 * (end - first)] = NO_KEY
    for token in range(first, end):
        key, source = own.keys[U64(token)], token
        if is_pairs:
            key = hash_word(own.keys[U64(token + 1)], key)
        place = (key >> U64(32)) * size >> U64(32)
        while table[place] < key:
            place += U64(1)
        if (key != table[place]) & (key != missing):
            while key != NO_KEY:
                table[place], key = key, table[place]
                sources[place], source = source, int(sources[place])
                place += U64(1)
            top = max(top, place)
    for place in range(top):
        out.keys[U64(at)] = key = table[place]
        if len(out.names) and key != NO_KEY:
            _put_name(out.names, at, own.tile.found, sources[place], sources[place] + is_pairs)
        at += key != NO_KEY
    return at


@helper
def _write_set(
    view: np.ndarray, first: int, end: int, at: int, out: TokenArrays, own: TokenScratch
) -> int:
    """Write the members of a list or a text. Returns where they end."""
    is_pairs, missing = int(view[AT.gives] == WORD_PAIRS), missing_key(U64(view[AT.seed]))
    start, count = at, max(end - is_pairs - first, 0)
    is_few = count <= FEW and not len(out.names)
    if is_few and _sort_few(own.keys, first, count, is_pairs, missing, out.keys, at):
        at += count
    else:
        at = _sort_distinct(first, first + count, is_pairs, missing, at, out, own)
    if at == start and not is_pairs:
        out.keys[at] = missing
        out.names[at : at + 1] = 0
        at += 1
    if view[AT.gives] != MEMBERS:
        out.values[start:at] = (PAIR_SCALE if is_pairs else 1.0) / np.sqrt(at - start)
    return at


@helper
def _write_weighted(
    view: np.ndarray, first: int, end: int, base: int, at: int, out: TokenArrays, own: TokenScratch
) -> int:
    """Write a cell's members that have a name and a value, scaled. Returns where they end."""
    keys, values = out.keys, out.values
    scaled_keys = array_at(view[AT.scaled_keys], view[AT.scales_size], 0)
    scales = array_at(view[AT.scales], view[AT.scales_size], 0.0)
    missing, last = missing_key(U64(view[AT.seed])), U64(len(scales) - 1)
    limit, factor = np.float64(view[AT.limit]), 1.0
    for token in range(first, end):
        key, value = keys[U64(base + token)], values[U64(base + token)]
        if key == missing:
            factor = value if view[AT.gives] == NAMESPACE else factor
            continue
        high = key >> U64(SCALE_SHIFT)
        place = high & last
        while (scaled_keys[place] != np.int64(high)) & (scaled_keys[place] >= 0):
            place = place + U64(1) & last
        value *= factor * scales[place]
        keys[U64(at)], values[U64(at)] = key, min(max(value, -limit), limit)
        _put_name(out.names, at, own.tile.found, token, token)
        at += abs(value) > 0
    return at


@helper
def _read_tile(
    views: np.ndarray, index: int, count: int, base: int, out: TokenArrays, own: TokenScratch
) -> tuple[bool, bool]:
    """Read a tile's tokens to `base`. Says whether any was unusual, and whether any is bad."""
    view, found, values = views[index], own.tile.found, out.values[base:]
    keys = own.keys if view[AT.gives] < WEIGHTED else out.keys[base:]
    data = array_at(view[AT.data], view[AT.data_size], np.uint8(0))
    is_unusual = read_plain_tokens(views, index, found, count, keys, values, own.left) != 0
    is_map, is_bad = view[AT.numbers_size] > 0, False
    for group in range((count + GROUP - 1) // GROUP if is_unusual else 0):
        left = U64(own.left[group])
        while left:
            token = group * GROUP + lowest_bit(left)
            start, end = np.int64(found[0, token]), np.int64(found[1, token])
            keys[token], value, found[0, token], found[1, token] = read_token(
                view, data, start, end
            )
            values[token] = values[token] if is_map else value
            is_bad |= abs(value) == BAD
            left &= left - U64(1)
    return is_unusual or is_map, is_bad or is_map


@helper
def _write_tile(
    views: np.ndarray,
    index: int,
    row: int,
    rows: int,
    base: int,
    out: TokenArrays,
    own: TokenScratch,
) -> int:
    """Turn the tokens of so many rows into their members. Returns where those end."""
    view, at, firsts, found = views[index], base, own.tile.firsts, own.tile.found
    gives, cells = view[AT.gives], out.cells[row : row + rows, index]
    is_unusual, may_be_bad = _read_tile(views, index, firsts[rows], base, out, own)
    scales = array_at(view[AT.scales], view[AT.scales_size], 0.0)
    is_plain = not (is_unusual or len(scales) != 1 or scales[0] != 1)
    if not may_be_bad and (gives >= INDEXED or (gives >= WEIGHTED and is_plain)):
        for cell in range(rows):
            cells[cell, 0], cells[cell, 1] = base + firsts[cell], firsts[cell + 1] - firsts[cell]
        for token in range(firsts[rows] if len(out.names) else 0):
            _put_name(out.names, base + token, found, token, token)
        return base + firsts[rows]
    for cell in range(rows):
        first, end, start = firsts[cell], firsts[cell + 1], at
        for token in range(first, end if may_be_bad else first):
            if abs(out.values[base + token]) == BAD:
                fault = out.faults[row + cell]
                fault[VIEW], fault[TOO_MANY] = index + 1, 0
                fault[BAD_START], fault[BAD_END] = found[0, token], found[1, token]
                end = first
                break
        if gives < WEIGHTED:
            at = _write_set(view, first, end, at, out, own)
        elif gives < INDEXED:
            at = _write_weighted(view, first, end, base, at, out, own)
        else:
            for token in range(base + first, base + end):
                out.keys[at], out.values[at] = out.keys[token], out.values[token]
                at += 1
        cells[cell, 0], cells[cell, 1] = start, at - start
    return at


@kernel
def tokenize(
    views: np.ndarray, rows: np.ndarray, most: int, out: TokenArrays, own: TokenScratch
) -> int:
    """Read some rows of each view. Returns the number of members, or -1 if `out` lacks room.

    A cell with a bad token, or with over `most`, is noted in `out.faults` and read as empty.
    """
    at, firsts = 0, own.tile.firsts
    for tile in range(0, len(rows), TILE):
        for index in range(len(views)):
            row, size, end = tile, TILE, min(tile + TILE, len(rows))
            while row < end:
                size = min(size, end - row)
                find_spans(views[index], rows[row : row + size], own.tile.spans)
                cut_tile(views[index], own.tile, size, out.values[at:])
                if firsts[size] > most and size > 1:
                    size //= 2
                    continue
                if firsts[size] > most:
                    out.faults[row, VIEW], out.faults[row, TOO_MANY] = index + 1, firsts[size]
                    firsts[size] = 0
                if at + firsts[size] + FEW >= len(out.keys):
                    return -1
                at = _write_tile(views, index, row, size, at, out, own)
                row += size
    return at
