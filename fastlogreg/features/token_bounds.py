"""The tokeniser's first step: where a cell's tokens start and end.

Each cutter appends to the two rows of `found` and returns the new count. Past their room it only
counts.
"""

from collections.abc import Callable

import numpy as np

from fastlogreg.features.cells import is_null_word, trimmed
from fastlogreg.features.formatted_numbers import SPACE
from fastlogreg.features.hashing import U64
from fastlogreg.features.modes import COMMA, POINT
from fastlogreg.features.numbers import EXPONENT, MINUS, PLUS, ZERO
from fastlogreg.features.token_views import AT, BLANKS, LETTERS, NUMERALS, SEPARATOR
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, helper, if_, traced

STEP = 64  # bytes
BURST = 4  # bounds written without a branch; the next step overwrites the spare ones
SPARE = STEP  # room that `found` needs past its last token
RAW_QUOTE = 0xFF  # never in UTF-8; it quotes an item whose escapes have been resolved
SINGLE, DOUBLE, COLON, BRACKET, BRACE, PARENTHESIS = b"'\":[{("


def _cut_runs(
    is_kept: Callable[[Value], Value],
    data: Memory,
    start: Lanes,
    end: Lanes,
    found: Memory,
    count: Lanes,
) -> Lanes:
    """Tokens are the runs of kept bytes. There is a step for the byte after the cell too."""
    room = found.shape[1]
    started, ended, carry = Var(count), Var(count), Var(count.constant([0], U64))
    for at in for_range(start, end + 1, STEP, unrolls=False):
        text = Var(data.zeros(STEP))
        with if_(at + STEP <= data.size):
            text.set(data.load(at, STEP))
        with if_(at + STEP > data.size):
            text.set(data.load_some(at, STEP, data.size - at))
        kept = is_kept(text.get()).bits()
        kept = np.where(end - at < STEP, kept & (1 << (end - at & 63)) - 1, kept)
        before = kept << 1 | carry.get()
        carry.set(kept >> 63)
        masks = [Var(kept & ~before), Var(before & ~kept)]
        counts = [np.bitwise_count(mask.get()).astype(np.int64) for mask in masks]
        places = [np.minimum(total.get(), room - SPARE) for total in (started, ended)]
        for done in for_range(0, np.maximum(*counts), BURST, unrolls=False):
            for mask, first in zip(masks, (places[0], places[1] + room), strict=True):
                bits = mask.get()
                for index in range(BURST):
                    found.store(first + done + index, at + bits.trailing_zeros())
                    bits = bits & (bits - 1)
                mask.set(bits)
        started.add(counts[0])
        ended.add(counts[1])
    return started.get()


@traced(np.int64)
def _cut_at_bytes(low: Lanes, high: Lanes, *rest: Value) -> Lanes:
    low, span = low.astype(np.uint8), (high - low).astype(np.uint8)
    return _cut_runs(lambda text: text - low > span, *rest)


@traced(np.int64)
def _cut_letters(has_signs: Lanes, *rest: Value) -> Lanes:
    def is_kept(text: Value) -> Value:
        is_sign = (text == PLUS) | (text == MINUS) | (text == POINT)
        is_letter = ((text | 0x20) - ord("a") < 26) | (text > 127)
        return is_letter | (text - ZERO < 10) | (is_sign & has_signs)

    return _cut_runs(is_kept, *rest)


@helper
def append(found: np.ndarray, count: int, start: int, end: int) -> int:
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
        return append(found, count, start, end) if start < end else count
    at, end = start + 1, end - 1
    while at < end:
        if data[at] <= SPACE or data[at] == COMMA:
            at += 1
            continue
        first = at
        at, closed = _item_end(data, first, end)
        first, last = trimmed(data, first, at)
        if first < closed == last - 1:
            count = append(found, count, first + 1, closed)
        elif last - first < 3 or not is_null_word(data, first, last):  # `NA` may be a code
            count = append(found, count, first, last)
    return count


@helper
def cut_cell(
    view: np.ndarray, data: np.ndarray, start: int, end: int, found: np.ndarray, count: int
) -> int:
    """The tokens of the text data[start:end]. Empty ones between separators are none."""
    cut = view[AT.cut]
    if view[AT.missing_words]:
        first, last = trimmed(data, start, end)
        if is_null_word(data, first, last):
            return count
    if cut in (SEPARATOR, BLANKS):
        low, high = (0, SPACE) if cut == BLANKS else (view[AT.separator], view[AT.separator])
        return _cut_at_bytes(low, high, data, start, end, found, count)
    if cut in (LETTERS, NUMERALS):
        return _cut_letters(cut == NUMERALS, data, start, end, found, count)
    return _cut_literal(data, start, end, found, count)
