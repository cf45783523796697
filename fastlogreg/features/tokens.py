"""The tokeniser: one kernel that reads lists, weighted lists, words, vectors and sparse lines.

It takes a tile of rows of one column at a time: cuts its cells (`token_bounds`), reads the tokens
(`token_keys`), and then settles each cell's members in place.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.hashing import U64, hash_word, missing_key
from fastlogreg.features.tiles import GROUP, TILE
from fastlogreg.features.token_bounds import SPARE, append, cut_cell
from fastlogreg.features.token_keys import BAD, read_plain_tokens, read_token
from fastlogreg.features.token_views import (
    AT,
    INDEXED,
    ITEMS,
    MEMBERS,
    NAMESPACE,
    SCALE_SHIFT,
    WEIGHTED,
    WORD_PAIRS,
    WORDS,
)
from fastlogreg.jit import array_at, helper, kernel, lowest_bit

MANY_TOKENS = 2048  # a tile ends early once it has so many
NO_KEY = U64(2**64 - 1)
# The columns of `faults`: the view plus 1; and a cell's number of tokens, or a bad token's bounds.
VIEW, TOO_MANY, BAD_START, BAD_END = range(4)


class TokenArrays(NamedTuple):
    """What the tokeniser fills in."""

    cells: np.ndarray  # [view, row]: the first member and the number of members
    keys: np.ndarray  # by member, as are the next two
    values: np.ndarray  # not set for the members of a plain list
    names: np.ndarray  # the bounds of each one's text; empty unless they are wanted
    faults: np.ndarray  # [row]; zeros unless the row is bad


class TokenScratch(NamedTuple):
    """The tokeniser's working memory."""

    found: np.ndarray  # the start and the end of each token of a tile
    left: np.ndarray
    firsts: np.ndarray  # each cell's first token
    table: np.ndarray  # of one cell's keys, and beside it their tokens
    sources: np.ndarray

    @classmethod
    def of(cls, most: int) -> "TokenScratch":
        """For cells of at most so many tokens. Only what is used is ever touched."""
        room = most + MANY_TOKENS + SPARE
        return cls(
            np.empty((2, room), np.int32),
            np.empty(room // GROUP, np.uint8),
            np.empty(TILE + 1, np.int64),
            np.empty(3 * most + GROUP, U64),
            np.empty(3 * most + GROUP, np.int32),
        )


@helper
def _cut_row(
    view: np.ndarray, data: np.ndarray, row: int, found: np.ndarray, count: int, values: np.ndarray
) -> int:
    bounds = array_at(view[AT.bounds], view[AT.bounds_size], np.int32(0))
    if view[AT.cut] != ITEMS:
        cell = U64(row * view[AT.stride] + view[AT.field])
        start, end = np.int64(bounds[cell]), bounds[cell + U64(1)] - view[AT.gap]
        return cut_cell(view, data, start, end, found, count)
    lists = array_at(view[AT.lists], view[AT.lists_size], np.int32(0))
    numbers = array_at(view[AT.numbers], view[AT.numbers_size], 0.0)
    for item in range(U64(lists[row]), U64(lists[row + 1])):
        if len(numbers) and count < len(values):
            values[count] = numbers[item]
        count = append(found, count, bounds[item], bounds[item + U64(1)])
    return count


@helper
def _name(names: np.ndarray, member: int, found: np.ndarray, first: int, last: int) -> None:
    if len(names):
        names[member, 0], names[member, 1] = found[0, first], found[1, last]


@helper
def _settle_set(
    view: np.ndarray, first: int, end: int, base: int, at: int, out: TokenArrays, own: TokenScratch
) -> int:
    """Write a cell's distinct keys from `at` on, in rising order. Returns where they end.

    Keys are spread evenly, so a hash table that keeps its runs in order sorts them in one pass.
    """
    keys, table, sources = out.keys, own.table, own.sources
    is_pairs, missing = np.int64(view[AT.gives] == WORD_PAIRS), missing_key(U64(view[AT.seed]))
    size = U64(2 * (end - first))
    top, start = size, at
    table[: 3 * (end - first)] = NO_KEY
    for token in range(first, end - is_pairs):
        key, source = keys[U64(base + token)], token
        if is_pairs:
            key = hash_word(keys[U64(base + token + 1)], key)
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
        key = table[place]
        if len(out.names) and key != NO_KEY:
            _name(out.names, at, own.found, sources[place], sources[place] + is_pairs)
        table[U64(at - start)] = key  # not yet among the keys, where the next cell's follow
        at += key != NO_KEY
    if at == start and not is_pairs:
        table[0] = missing
        _name(out.names, at, own.found, first, first)
        at += 1
    for index in range(U64(at - start)):
        keys[U64(start) + index] = table[index]
    if view[AT.gives] != MEMBERS:
        out.values[start:at] = 1 / np.sqrt(at - start)
    return at


@helper
def _settle_weighted(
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
        _name(out.names, at, own.found, token, token)
        at += abs(value) > 0
    return at


@helper
def _read_tile(
    views: np.ndarray, index: int, count: int, base: int, out: TokenArrays, own: TokenScratch
) -> tuple[bool, bool]:
    """Read a tile's tokens to `base`. Says whether any was unusual, and whether any is bad."""
    view, found, keys, values = views[index], own.found, out.keys[base:], out.values[base:]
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
def _settle_tile(
    views: np.ndarray,
    index: int,
    row: int,
    rows: int,
    base: int,
    out: TokenArrays,
    own: TokenScratch,
) -> int:
    """From the tokens of so many rows to their members. Returns where those end."""
    view, at = views[index], base
    gives = view[AT.gives]
    is_unusual, may_be_bad = _read_tile(views, index, own.firsts[rows], base, out, own)
    scales = array_at(view[AT.scales], view[AT.scales_size], 0.0)
    is_as_read = not (is_unusual or len(out.names) or len(scales) != 1 or scales[0] != 1)
    for cell in range(rows):
        first, end, start = own.firsts[U64(cell)], own.firsts[U64(cell + 1)], at
        for token in range(first, end if may_be_bad else first):
            if abs(out.values[base + token]) == BAD:
                fault = out.faults[row + cell]
                fault[VIEW], fault[TOO_MANY] = index + 1, 0
                fault[BAD_START], fault[BAD_END] = own.found[0, token], own.found[1, token]
                end = first
                break
        if gives < WEIGHTED:
            at = _settle_set(view, first, end, base, at, out, own)
        elif gives < INDEXED and not is_as_read:
            at = _settle_weighted(view, first, end, base, at, out, own)
        else:
            for token in range(end - first if at < base + first else 0):  # after a bad row
                out.keys[at + token] = out.keys[base + first + token]
                out.values[at + token] = out.values[base + first + token]
            at += end - first
        out.cells[index, U64(row + cell), 0] = start
        out.cells[index, U64(row + cell), 1] = at - start
    return at


@kernel
def tokenize(
    views: np.ndarray, rows: np.ndarray, most: int, out: TokenArrays, own: TokenScratch
) -> int:
    """Read some rows of each view. Returns the number of members, or -1 if `out` lacks room.

    A cell with a bad token, or with over `most`, is noted in `out.faults` and read as empty.
    """
    at = 0
    for tile in range(0, len(rows), TILE):
        last = min(tile + TILE, len(rows))
        for index in range(len(views)):
            view, first, count = views[index], tile, 0
            data = array_at(view[AT.data], view[AT.data_size], np.uint8(0))
            has_missing_key = view[AT.gives] <= WORDS
            for row in range(tile, last):
                own.firsts[U64(row - first)] = before = count
                count = _cut_row(view, data, rows[U64(row)], own.found, count, out.values[at:])
                if count - before > most:
                    out.faults[row, VIEW], out.faults[row, TOO_MANY] = index + 1, count - before
                    count = before
                if count == before and has_missing_key:
                    count = append(own.found, count, 0, 0)
                if count >= MANY_TOKENS or row == last - 1:
                    if at + count + GROUP > len(out.keys):
                        return -1
                    own.firsts[row + 1 - first] = count
                    at = _settle_tile(views, index, first, row + 1 - first, at, out, own)
                    first, count = row + 1, 0
    return at
