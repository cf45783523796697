"""The tokeniser's second step: each token's key, and its value if it may have one.

`read_plain_tokens` is a fast path in vector lanes, and is tested against `read_token`.
"""

import numpy as np

from fastlogreg.features.cells.formatted_numbers import SPACE
from fastlogreg.features.cells.hashing import (
    U64,
    absorb,
    begin,
    finish,
    hash_span,
    missing_key,
    scramble,
)
from fastlogreg.features.cells.modes import COMMA, PADDED_NUMBER, POINT, TEXT
from fastlogreg.features.cells.numbers import (
    EXPONENT,
    MINUS,
    PLUS,
    ZERO,
    ZEROS,
    join_digits,
    not_digits,
    read_digits,
    read_number,
    scaled,
)
from fastlogreg.features.cells.one_cell import read_cell, trimmed
from fastlogreg.features.cells.plain_numbers import LONG_WORDS, read_decimals
from fastlogreg.features.cells.tiles import GROUP
from fastlogreg.features.tokens.bounds import COLON, is_quote
from fastlogreg.features.tokens.token_views import (
    AT,
    INDEXED,
    LITERAL,
    NAMESPACE,
    NUMBERS,
    WORD_PAIRS,
    WORDS,
    TokenView,
)
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, helper, if_, traced

BAD = np.inf  # the value of a token that is malformed
AHEAD = 256  # tokens
EQUALS = ord("=")
MAX_INDEX_DIGITS = 18
NOT_FINITE = tuple(int.from_bytes(word, "little") for word in (b"nan", b"inf"))
HIGH_BITS = 0x8080808080808080


@helper
def _unquoted(data: np.ndarray, start: int, end: int) -> tuple[int, int]:
    start, end = trimmed(data, start, end)
    is_quoted = end - start > 1 and is_quote(data[start]) and data[start] == data[end - 1]
    return start + is_quoted, end - is_quoted


@helper
def read_value(data: np.ndarray, start: int, end: int, point: int) -> float:
    """A numeral in float64's full precision. NaN if it is missing, and `BAD` if it is text."""
    start, end = _unquoted(data, start, end)
    if start == end:
        return np.nan
    key, number = read_number(data, start, end, point, PADDED_NUMBER, U64(0))
    if number != number:
        return np.nan if key == missing_key(U64(0)) else BAD
    first = start + (data[start] == MINUS or data[start] == PLUS)
    at, value, size = read_digits(data, first, end, U64(0), 0.0)
    scale = 0
    if at < end and (data[at] == POINT or data[at] == point):
        fraction = at + 1
        at, value, size = read_digits(data, fraction, end, value, size)
        scale = fraction - at
    if at == first:  # a word, such as `true`
        return number
    if at < end and data[at] | 32 == EXPONENT:
        sign = data[at + 1]
        exponent = read_digits(data, at + 1 + (sign < ZERO), end, U64(0), 0.0)[2]
        scale += -int(exponent) if sign == MINUS else int(exponent)
    exact = scaled(np.float64(value) if size < 1e19 else size, scale)
    return -exact if data[start] == MINUS else exact


@helper
def _is_name(data: np.ndarray, start: int, end: int) -> bool:
    """Whether Vowpal Wabbit takes what follows a colon for more of the name, as in `color:red`."""
    first = np.int64(data[start])
    if end - start == 3:
        word = first | np.int64(data[start + 1]) << 8 | np.int64(data[start + 2]) << 16
        if word | 0x202020 in NOT_FINITE:
            return False
    return not (ZERO <= first <= ZERO + 9 or first in (PLUS, MINUS, POINT))


@helper
def _name_and_value(view: np.ndarray, data: np.ndarray, start: int, end: int) -> tuple[int, float]:
    """Where a token's name ends, which is at its last mark; and its value."""
    at = end - 1
    while at >= start and data[at] != view[AT.mark]:
        at -= 1
    after, is_sure = at + 1, at >= start
    value = read_value(data, after, end, view[AT.point]) if is_sure else BAD
    if view[AT.gives] == NAMESPACE and is_sure and after < end:
        if _is_name(data, after, end):
            return end, 1.0
        value = BAD if value != value else value
    if value == BAD and view[AT.cut] == LITERAL:  # as in `{a=0.5}` and `[('a', 0.5)]`
        at = end - 1
        while at >= start and np.int64(data[at]) not in (COLON, EQUALS, COMMA):
            at -= 1
        value = read_value(data, at + 1, end, POINT) if at >= start else BAD
    if value == BAD and not is_sure:
        return end, BAD if view[AT.gives] == INDEXED else 1.0
    return max(at, start), value


@helper
def read_token(
    view: np.ndarray, data: np.ndarray, start: int, end: int
) -> tuple[Value, float, int, int]:
    """A token's key, its value, and the bounds of its name. Words never need it."""
    value, gives = 1.0, view[AT.gives]
    if gives == NUMBERS:
        return U64(0), read_value(data, start, end, POINT), start, end
    name_start, name_end = start, end
    if view[AT.mark]:
        name_end, value = _name_and_value(view, data, start, end)
        if view[AT.cut] == LITERAL and name_end < end:
            name_start, name_end = _unquoted(data, start, name_end)
    if gives == INDEXED:
        at, key, _ = read_digits(data, start, name_end, U64(0), 0.0)
        is_index = at == name_end and 0 < at - start <= MAX_INDEX_DIGITS
        value = value if is_index and value == value else BAD
    elif gives == NAMESPACE:
        key = hash_span(data, name_start, name_end, U64(view[AT.seed]))
    else:
        key, _ = read_cell(data, name_start, name_end, POINT, TEXT, U64(view[AT.seed]))
    if not abs(value) < BAD and value == value:  # so that a message can show it whole
        return key, BAD, start, end
    return key, value, name_start, name_end


class TokenGroup:
    """Emits the reading of eight tokens."""

    def __init__(self, view: TokenView, data: Memory, starts: Value, ends: Value) -> None:
        self.view, self.data, self.starts, self.ends = view, data, starts, ends

    def word(self, at: Value) -> Value:
        """Eight bytes from each place. Those outside the buffer have any value."""
        inside = np.minimum(np.maximum(at, 0), self.data.size - 8)
        words = self.data.gather([inside[[lane]] for lane in range(GROUP)], 8).view(U64)
        shift = (8 * (at - inside)).view(U64)
        return np.where(at < inside, words << (-shift & 63), words >> (shift & 63))

    def last_marks(self, mark: Lanes) -> Value:
        """The place of each token's last mark; -1 if it has none."""
        places, sizes = Var(self.starts * 0 - 1), self.ends - self.starts
        for offset in for_range(0, _largest(sizes), 8, unrolls=False):
            is_mark = (self.word(self.starts + offset).view(np.uint8) == mark).astype(np.uint8)
            marks = _first_bytes(is_mark.view(U64), sizes - offset)
            # The exponent of a float tells its highest bit.
            last = (marks.view(np.int64).astype(np.float64).view(np.int64) >> 52) - 1023 >> 3
            places.set(np.where(marks != 0, self.starts + offset + last, places.get()))
        return places.get()

    def values(self, firsts: Value) -> tuple[Value, Value]:
        """The numerals from these places to the tokens' ends, and which of them are plain."""
        tails = [self.word(self.ends - 8 * (word + 1)) for word in range(LONG_WORDS)]
        sizes = (self.ends - firsts).view(U64)
        read = read_decimals(self.word(firsts), tails, sizes, self.view.point)
        return read.number, read.is_plain & (sizes > 0)

    def keys(self, head: Value, tail: Value, ends: Value) -> tuple[Value, Value]:
        """The keys of the names that end there, and which of them are plain."""
        view, sizes = self.view, ends - self.starts
        is_word = (view.gives == WORDS) | (view.gives == WORD_PAIRS)
        folded = np.where(is_word, sizes.constant([HIGH_BITS], U64), 0)

        def lowered(word: Value) -> Value:
            return word | (~word & folded) >> 2

        start = begin(view.seed.view(U64), sizes)
        state = Var(np.where(sizes >= 8, absorb(start, scramble(lowered(head))), start))
        with if_((sizes >= 16).bits() != 0):
            for offset in for_range(8, _largest(sizes) - 7, 8, unrolls=False):
                more = absorb(state.get(), scramble(lowered(self.word(self.starts + offset))))
                state.set(np.where(sizes >= offset + 8, more, state.get()))
        rest = lowered(tail) >> (-8 * sizes & 63).view(U64)
        keys = finish(np.where(sizes & 7 != 0, absorb(state.get(), rest), state.get()))
        is_trimmed = ((head & 255) > SPACE) & (tail >> 56 > SPACE) & (sizes > 0)
        is_as_written = is_trimmed & ((tail >> 48 != POINT | ZERO << 8) | (view.gives == NAMESPACE))
        return keys, is_word | is_as_written | ((sizes == 0) & (view.mark == 0))

    def indices(self, tail: Value, ends: Value) -> tuple[Value, Value]:
        """The integers that end there, and which of them are plain."""
        sizes = ends - self.starts
        digits = (tail ^ ZEROS) & -(1 << (-8 * sizes & 63).view(U64))
        is_plain = (not_digits(digits) == 0) & (sizes > 0) & (sizes <= 8) & (ends < self.ends)
        return join_digits(digits), is_plain


def _largest(lanes: Value) -> Value:
    while len(lanes) > 1:
        lanes = np.maximum(lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :])
    return lanes


def _first_bytes(word: Value, count: Value) -> Value:
    return np.where(count < 8, word & (1 << (8 * np.maximum(count, 0) & 63).view(U64)) - 1, word)


@traced(np.int64)
def read_plain_tokens(
    views: Memory,
    at: Lanes,
    found: Memory,
    count: Lanes,
    keys: Memory,
    values: Memory,
    left: Memory,
) -> Lanes:
    """Read the first tokens of `found`, in whole groups, and cut their ends back to their names'.

    `left` gets a mask for each group, of those that need `read_token`. Returns 0 if every token
    was plain and had the value 1.
    """
    view, room = TokenView.at(views, at), found.shape[1]
    data = keys.elsewhere(view.data, view.data_size, np.uint8)
    mark, is_marked = view.mark.astype(np.uint8), view.mark != 0
    is_numbers, is_hard = view.gives == NUMBERS, is_marked & (view.cut == LITERAL)
    unusual = Var(count * 0)
    for first in for_range(0, count, GROUP):
        for memory in keys, values:
            memory.prefetch(first + AHEAD)
        is_token = Memory.first(count - first, GROUP)
        starts, ends = (
            np.where(is_token, found.load(row + first, GROUP), 0).astype(np.int64)
            for row in (0, room)
        )
        group = TokenGroup(view, data, starts, ends)
        heads, tail = Var(keys.zeros(GROUP)), Var(keys.zeros(GROUP))
        is_near_end: Value = (starts > data.size - 8) | (ends < 8)  # as spare lanes are
        with if_(is_near_end.bits() == 0):
            for out, row, back in (heads, 0, 0), (tail, room, 8):
                places = (found[row + first + lane].astype(np.int64) for lane in range(GROUP))
                out.set(data.gather([place - back for place in places], 8).view(U64))
        with if_(is_near_end.bits() != 0):
            heads.set(group.word(starts))
            tail.set(group.word(ends - 8))
        head = heads.get()
        name_ends, numbers, is_plain = Var(ends), Var(values.zeros(GROUP) + 1), Var(starts >= 0)
        is_mark = (head.view(np.uint8) == mark) | (tail.get().view(np.uint8) == mark)
        is_long: Value = ends - starts > 16
        may_have = (is_mark.bits() | is_long.bits()) != 0
        digits = (tail.get() >> 56) - ZERO  # in files of indicators, each token ends in `:1`
        is_short = ((tail.get() >> 48 & 255) == view.mark) & (digits < 10) & (ends - starts > 2)
        are_short = is_marked & ~is_numbers & ((is_short | ~is_token).bits() == (1 << GROUP) - 1)
        with if_(are_short):
            numbers.set(digits.astype(np.int32).astype(np.float64))
            name_ends.set(ends - 2)
            tail.set(group.word(ends - 10))
            unusual.set(unusual.get() | ((digits != 1) & is_token).bits())
        with if_(is_numbers | (is_marked & may_have & ~are_short)):
            marks = group.last_marks(mark)
            has_value = is_numbers | (marks >= 0)
            with if_(has_value.bits() != 0):
                read, is_read = group.values(np.where(is_numbers, starts, marks + 1))
                numbers.set(np.where(has_value, read, 1.0))
                is_plain.set(is_read | ~has_value)
                name_ends.set(np.where(has_value & ~is_numbers, marks, ends))
                tail.set(group.word(name_ends.get() - 8))
                unusual.set(count)
        with if_(view.gives < INDEXED):
            own, is_named = group.keys(head, tail.get(), name_ends.get())
            keys.store(first, own)
            is_plain.set(is_plain.get() & is_named)
        with if_(view.gives == INDEXED):
            own, is_named = group.indices(tail.get(), name_ends.get())
            keys.store(first, own)
            is_plain.set(is_plain.get() & is_named)
        is_left: Value = (~is_plain.get() | is_hard) & is_token
        with if_(view.numbers_size == 0):  # or else a map's are there already
            values.store(first, numbers.get())
        with if_(is_marked):
            found.store(room + first, np.where(is_left, ends, name_ends.get()))
        left.store(first >> 3, is_left.bits())
        unusual.set(unusual.get() | is_left.bits())
    return unusual.get()
