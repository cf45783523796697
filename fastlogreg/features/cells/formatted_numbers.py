"""Numbers as spreadsheets and reports show them: `$1,234.50`, `(12,5 %)`, `1 234 EUR`."""

import numpy as np

from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.cells.modes import COMMA, POINT, THOUSANDS_SHIFT
from fastlogreg.features.cells.numbers import MINUS, PLUS, ZERO, fraction_of, read_digits, whole_of
from fastlogreg.jit import Value, helper

UNITS = (
    "$ % € £ ¥ ￥ ₹ ₩ ₽ ₺ ₪ ₫ ₱ ₴ ₦ ฿ ¢ 円 元 US$ R$ A$ AU$ C$ CA$ HK$ MX$ NT$ NZ$ S$ CN¥ JP¥ "
    "kr kr. zł Kč Ft lei Fr. Rs Rs. Rp RM USD EUR GBP JPY CNY INR CHF CAD AUD NZD BRL MXN SEK NOK "
    "DKK PLN CZK HUF RON RUB TRY KRW SGD HKD ZAR AED ILS IDR THB"
)
UNIT_WORDS = np.array([int.from_bytes(unit.encode()) for unit in UNITS.split()], U64)
SPACE, APOSTROPHE, OPENING, CLOSING, HASH, BANG, QUESTION = b" '()#!?"
# Characters of several bytes, and the ASCII ones that they stand for.
LOOKALIKES = {"\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
LOOKALIKES |= dict.fromkeys("\u2212\u2013\u2014", "-")
WIDE = np.array([(int.from_bytes(wide.encode()), ord(plain)) for wide, plain in LOOKALIKES.items()])


@helper
def _character(data: np.ndarray, at: int, end: int) -> tuple[Value, int]:
    """The byte at a place, or the ASCII lookalike of the character there; and the next place."""
    code = np.int64(data[at])
    size = 2 if code == 0xC2 else 3
    if code > 127 and at + size <= end:
        wide = code
        for step in range(1, size):
            wide = wide << 8 | np.int64(data[at + step])
        for index in range(len(WIDE)):
            if wide == WIDE[index, 0]:
                return WIDE[index, 1], at + size
    return code, at + 1


@helper
def _is_digit(data: np.ndarray, at: int, end: int) -> bool:
    return at < end and ZERO <= data[at] <= ZERO + 9


@helper
def _is_mark(data: np.ndarray, at: int, end: int) -> bool:
    """Whether a point or a comma is here, with a digit after it."""
    return _is_digit(data, at + 1, end) and (data[at] == POINT or data[at] == COMMA)


@helper
def _affix(data: np.ndarray, at: int, end: int, bracket: int) -> tuple[int, int, int, int, int]:
    """What precedes or follows the digits: its end, unit, signs, minuses and brackets."""
    unit = signs = minuses = brackets = 0
    while at < end and not _is_digit(data, at, end) and not _is_mark(data, at, end):
        code, at = _character(data, at, end)
        if code in (MINUS, PLUS):
            signs += 1
            minuses += code == MINUS
        elif code == bracket:
            brackets += 1
        elif code != SPACE:
            unit = unit << 8 | code if 0 <= unit < 1 << 48 else -1
    return at, unit, signs, minuses, brackets


@helper
def _is_unit(unit: int) -> bool:
    for word in UNIT_WORDS:  # noqa: SIM110 (Numba has no generators)
        if word == U64(unit):
            return True
    return False


@helper
def read_formatted(
    data: np.ndarray, start: int, end: int, mode: int, seed: int
) -> tuple[Value, float]:
    """The key and value of a trimmed cell. The value is NaN if the cell is no such number."""
    no_number = U64(0), np.nan
    first, unit, signs, minuses, brackets = _affix(data, start, end, OPENING)
    at, value, size = read_digits(data, first, end, U64(0), 0.0)
    digits = at - first
    can_group = 0 < digits <= 3 and data[first] != ZERO
    separator, last_group = 0, 3
    while can_group and at < end:
        mark, group = _character(data, at, end)
        stop, longer_value, longer_size = read_digits(data, group, end, value, size)
        if separator:
            is_separator = mark == separator
        elif mark in (POINT, COMMA):
            is_thousands = stop - group == 3 and mark == mode >> THOUSANDS_SHIFT
            is_separator = is_thousands or _is_mark(data, stop, end)
        else:
            is_separator = mark in (SPACE, APOSTROPHE)
        if not is_separator or not 2 <= stop - group <= 3:  # India has groups of two
            break
        at, value, size = stop, longer_value, longer_size
        separator, last_group = mark, stop - group
        digits += last_group

    has_mark = _is_mark(data, at, end) and data[at] != separator
    is_whole, scale, all_value, all_size = True, 0, value, size
    if has_mark:
        fraction = at + 1
        at, all_value, all_size = read_digits(data, fraction, end, value, size)
        scale = fraction - at
        for place in range(fraction, at):
            is_whole &= data[place] == ZERO

    at, last_unit, last_signs, last_minuses, closings = _affix(data, at, end, CLOSING)
    is_one_number = at == end and (digits > 0 or has_mark) and last_group == 3
    has_one_sign = signs + last_minuses + brackets <= 1 and last_signs == last_minuses
    if not (is_one_number and has_one_sign and brackets == closings) or (unit and last_unit):
        return no_number
    if (unit or last_unit) and not _is_unit(unit | last_unit):
        return no_number
    is_negative = minuses + last_minuses + brackets > 0
    if is_whole:
        return whole_of(value, size, digits, is_negative, seed)
    return fraction_of(all_value, all_size, scale, is_negative, seed)


@helper
def is_placeholder(data: np.ndarray, start: int, end: int) -> bool:
    """Whether a trimmed cell only stands in for a value, as `?`, `--` and `#DIV/0!` do."""
    if data[start] == HASH and (data[end - 1] == BANG or data[end - 1] == QUESTION):
        return True
    while start < end:
        code, start = _character(data, start, end)
        if code != MINUS and code != POINT and code != QUESTION:
            return False
    return True
