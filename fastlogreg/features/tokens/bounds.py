"""The tokeniser's first step: where the tokens of a tile's cells start and end.

A cutter fills the two rows of `found`, and `firsts` with each cell's first token and then their
number. Past the room in `found` it only counts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlogreg.features.cells.formatted_numbers import SPACE
from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.cells.modes import COMMA, POINT
from fastlogreg.features.cells.numbers import EXPONENT, MINUS, PLUS, ZERO
from fastlogreg.features.cells.one_cell import is_null_word, trimmed
from fastlogreg.features.tokens.token_views import (
    AT,
    BLANKS,
    ITEMS,
    LETTERS,
    NUMERALS,
    SEPARATOR,
    WORDS,
)
from fastlogreg.jit import (
    Lanes,
    Memory,
    Value,
    Var,
    array_at,
    for_range,
    helper,
    if_,
    store_set_bits,
    traced,
)

STEP, AHEAD = 64, 2048  # bytes
AT_ONCE = 9  # bounds written without a branch; the next step overwrites the spare ones
SPARE = STEP + AT_ONCE  # room that `found` needs past its last token
RAW_QUOTE = 0xFF  # never in UTF-8; it quotes an item whose escapes have been resolved
SINGLE, DOUBLE, COLON, BRACE, PARENTHESIS = b"'\":{("


class TileTokens(NamedTuple):
    """The bounds of a tile's cells and of their tokens."""

    spans: Value  # [cell]: its start and its end, in bytes or in an Arrow list's items
    firsts: Value
    found: Value


def _cut_runs(
    is_kept: Callable[[Value], Value], data: Memory, tile: TileTokens, cells: Lanes, least: Lanes
) -> None:
    """Cut cells into the runs of kept bytes. The steps also cover the byte after each cell."""
    found, room = tile.found, tile.found.shape[1]
    started, ended = Var(cells * 0), Var(cells * 0)

    def step(at: Lanes, end: Lanes, carry: Lanes) -> Lanes:
        data.prefetch(at + AHEAD)
        text = Var(data.zeros(STEP))
        with if_(at + STEP <= data.size):
            text.set(data.load(at, STEP))
        with if_(at + STEP > data.size):
            text.set(data.load_some(at, STEP, data.size - at))
        kept = is_kept(text.get()).bits()
        kept = np.where(end - at < STEP, kept & (1 << (end - at & 63)) - 1, kept)
        before = kept << 1 | carry
        for total, first, edges in (started, 0, kept & ~before), (ended, room, before & ~kept):
            # With no token, this leaves an empty one.
            store_set_bits(found, first + np.minimum(total.get(), room - SPARE), edges, at, AT_ONCE)
            total.add(np.bitwise_count(edges).astype(np.int64))
        return kept >> 63

    for cell in for_range(0, cells, unrolls=False):
        start, end, before = tile.spans[2 * cell], tile.spans[2 * cell + 1], started.get()
        tile.firsts.store(cell, before)
        carry = Var(cells.constant([0], U64))
        for at in for_range(start, end + 1, STEP, unrolls=False):
            carry.set(step(at, end, carry.get()))
        started.set(np.maximum(started.get(), before + least))
        ended.set(started.get())
    tile.firsts.store(cells, started.get())


@traced()
def _cut_at_bytes(low: Lanes, high: Lanes, *rest: Value) -> None:
    low, span = low.astype(np.uint8), (high - low).astype(np.uint8)
    _cut_runs(lambda text: text - low > span, *rest)


@traced()
def _cut_letters(has_signs: Lanes, *rest: Value) -> None:
    def is_kept(text: Value) -> Value:
        is_sign = (text == PLUS) | (text == MINUS) | (text == POINT)
        is_letter = ((text | 0x20) - ord("a") < 26) | (text > 127)
        return is_letter | (text - ZERO < 10) | (is_sign & has_signs)

    _cut_runs(is_kept, *rest)


@helper
def _append(found: np.ndarray, count: int, start: int, end: int) -> int:
    """Add one token."""
    place = U64(min(count, found.shape[1] - SPARE))
    found[0, place], found[1, place] = start, end
    return count + 1


@helper
def is_quote(byte: int) -> bool:
    """Whether a byte may quote an item of a literal."""
    return (byte == DOUBLE) | (byte == SINGLE) | (byte == RAW_QUOTE)


@helper
def _closer(byte: int) -> int:
    """The bracket that closes this one; -1 if it is none."""
    return byte + 2 if byte | 0x20 == BRACE else byte + 1 if byte == PARENTHESIS else -1


@helper
def _is_numeric(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9 or byte == MINUS


@helper
def _item_end(data: np.ndarray, first: int, end: int) -> tuple[int, int]:
    """Where an item of a literal ends, and where its first quote or bracket was closed.

    A comma ends it. So does a blank between two quotes or two numerals, as NumPy prints arrays.
    """
    closed, closer, quote, last, is_numeral = -1, -1, -1, COMMA, True
    for at in range(first, end):
        byte = int(data[at])
        if quote >= 0:
            quote = -1 if byte == quote else quote
        elif byte <= SPACE:
            following = data[at + 1]
            if (is_numeral and _is_numeric(following)) or (
                closed >= 0 and is_quote(last) and is_quote(following)
            ):
                return at, closed
            continue
        elif is_quote(byte) and (last in (COMMA, COLON) or _closer(last) >= 0):
            quote = byte
        elif byte == closer:
            closer = -1
        elif closer < 0 and byte == COMMA:
            return at, closed
        elif at == first and byte == PARENTHESIS:
            closer = byte + 1
        is_numeral &= _is_numeric(byte) or (at > first and byte in (EXPONENT, PLUS, POINT))
        last = byte
        if closed < 0 and quote < 0 and closer < 0:
            closed = at
    return end, closed


@helper
def _cut_literal(data: np.ndarray, start: int, end: int, found: np.ndarray, count: int) -> int:
    """The items in a pair of brackets, without their quotes. Any other cell is one item."""
    start, end = trimmed(data, start, end)
    if end - start < 2 or data[end - 1] != _closer(np.int64(data[start])):
        return _append(found, count, start, end) if start < end else count
    at, end = start + 1, end - 1
    while at < end:
        if data[at] <= SPACE or data[at] == COMMA:
            at += 1
            continue
        first = at
        at, closed = _item_end(data, first, end)
        first, last = trimmed(data, first, at)
        if first < closed == last - 1:
            count = _append(found, count, first + 1, closed)
        elif last - first < 3 or not is_null_word(data, first, last):  # `NA` may be a code
            count = _append(found, count, first, last)
    return count


@traced()
def _prefetch(memory: Memory, at: Lanes) -> None:
    memory.prefetch(at)


@helper
def find_spans(view: np.ndarray, rows: np.ndarray, spans: np.ndarray) -> None:
    """The bounds of some rows' cells. That of a missing value is empty."""
    data = array_at(view[AT.data], view[AT.data_size], np.uint8(0))
    bounds = array_at(view[AT.bounds], view[AT.bounds_size], np.int32(0))
    stride, field, gap = view[AT.stride], view[AT.field], view[AT.gap]
    is_list, has_null_words = view[AT.cut] == ITEMS, view[AT.missing_words] != 0
    bounds = array_at(view[AT.lists], view[AT.lists_size], np.int32(0)) if is_list else bounds
    reach = bounds[rows[-1] * stride + field] - bounds[rows[0] * stride + field]
    for cell in range(len(rows)):
        at = U64(rows[cell] * stride + field)
        start, end = np.int64(bounds[at]), bounds[at + U64(1)] - gap
        _prefetch(bounds, at + U64(len(rows) * stride))  # these two are for the next tile
        _prefetch(data, start + reach)
        if has_null_words and not is_list:
            first, last = trimmed(data, start, end)
            end = start if is_null_word(data, first, last) else end
        spans[cell, 0], spans[cell, 1] = start, end


@helper
def cut_tile(view: np.ndarray, tile: TileTokens, cells: int, values: np.ndarray) -> None:
    """Cut the first cells of `tile.spans`. An Arrow map's numbers go to `values`, while they fit.

    Empty tokens between separators are none; but an empty list has one, for the missing value.
    """
    cut, least = view[AT.cut], np.int64(view[AT.gives] <= WORDS)
    data = array_at(view[AT.data], view[AT.data_size], np.uint8(0))
    if cut in (SEPARATOR, BLANKS):
        low, high = (0, SPACE) if cut == BLANKS else (view[AT.separator], view[AT.separator])
        _cut_at_bytes(low, high, data, tile, cells, least)
        return
    if cut in (LETTERS, NUMERALS):
        _cut_letters(cut == NUMERALS, data, tile, cells, least)
        return
    bounds = array_at(view[AT.bounds], view[AT.bounds_size], np.int32(0))
    numbers, count = array_at(view[AT.numbers], view[AT.numbers_size], 0.0), 0
    for cell in range(cells):
        start, end, tile.firsts[cell] = tile.spans[cell, 0], tile.spans[cell, 1], count
        if cut != ITEMS:
            count = _cut_literal(data, start, end, tile.found, count)
        for item in range(U64(start), U64(end if cut == ITEMS else start)):
            if len(numbers) and count < len(values):
                values[count] = numbers[item]
            count = _append(tile.found, count, bounds[item], bounds[item + U64(1)])
        if count < tile.firsts[cell] + least:
            count = _append(tile.found, count, 0, 0)
    tile.firsts[cells] = count
