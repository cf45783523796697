"""What a number is, however it is spelled or stored, and the key that it gets."""

import numpy as np

from fastlogreg.features.cells import hashing
from fastlogreg.features.cells.hashing import U64, hash_span, hash_word, load_word, missing_key
from fastlogreg.features.cells.modes import FLAG, PADDED_NUMBER, POINT
from fastlogreg.jit import Value, helper, traced

EXACT_LIMIT = 2.0**53  # from here on a float64 cannot hold every whole number
ZERO, MINUS, PLUS, EXPONENT = b"0-+e"
POWERS = 10.0 ** np.arange(23)

_WORDS = dict.fromkeys(["na", "nan", "null", "\\n", "n/a", "none", "#n/a", "<na>"], np.nan)
_WORDS |= {"inf": np.inf, "infinity": np.inf, "true": 1, "false": 0, "yes": 1, "no": 0}
_LETTERS = {"t": 1, "f": 0, "y": 1, "n": 0}
WORDS = np.array([word.encode() for word in _WORDS | _LETTERS], "S8").view("<u8")
WORD_VALUES = np.array([*_WORDS.values(), *_LETTERS.values()], np.float64)
LETTERS_FROM = len(_WORDS)


def rounded(number: Value) -> Value:
    """Rounded as float32 rounds, to 24 bits, but keeping float64's range."""
    bits = number.view(U64)
    return (bits + (2**28 - 1) + (bits >> 29 & 1) >> 29 << 29).view(np.float64)


def is_whole(number: Value) -> Value:
    """Whether a float has no fraction, and is small enough to be exact."""
    return (np.floor(number) == number) & (abs(number) < EXACT_LIMIT)


@traced(np.float64)
def canonical(number: Value) -> Value:
    """A float as it counts: exact if whole, else rounded. Adding zero makes -0 plain."""
    number = np.where(is_whole(number) | (number != number), number, rounded(number))
    return number + 0.0


@traced(U64)
def float_key(number: Value, seed: Value) -> Value:
    """The key of a canonical float."""
    whole = is_whole(number)
    word = np.where(whole, number, 0.0).astype(np.int64).view(U64)
    kind = np.where(whole, seed + hashing.WHOLE, seed + hashing.FRACTION)
    key = hash_word(np.where(whole, word, number.view(U64)), kind)
    return np.where(number != number, missing_key(seed), key)


@traced(U64)
def not_digits(word: Value) -> Value:
    """Zero if each byte, less "0", is at most 9."""
    return (word + 0x7676767676767676 | word) & 0x8080808080808080


@traced(U64)
def join_digits(word: Value) -> Value:
    """The number that eight digits make, one to a byte with the first lowest."""
    word = word * 10 + (word >> 8) & 0x00FF00FF00FF00FF
    word = word * 100 + (word >> 16) & 0x0000FFFF0000FFFF
    return word * 10000 + (word >> 32) & 0xFFFFFFFF


ZEROS = 0x3030303030303030


@helper
def read_digits(
    data: np.ndarray, at: int, end: int, value: Value, size: float
) -> tuple[int, int, float]:
    """Append a run of digits to `value`, which wraps at 2^64, and to `size`, which rounds."""
    while at + 8 <= end and not not_digits(load_word(data, at) ^ U64(ZEROS)):
        eight = join_digits(load_word(data, at) ^ U64(ZEROS))
        at += 8
        value = value * U64(10**8) + eight
        size = size * 1e8 + np.int64(eight)
    while at < end and U64(data[at] - ZERO) < U64(10):
        digit = data[at] - ZERO
        at += 1
        value = value * U64(10) + U64(digit)
        size = size * 10 + digit
    return at, value, size


@helper
def scaled(number: float, scale: int) -> float:
    """Times a power of ten; NaN if that overflows."""
    while scale:
        step = min(abs(scale), len(POWERS) - 1)
        number = number * POWERS[step] if scale > 0 else number / POWERS[step]
        scale -= step if scale > 0 else -step
    return number if number < np.inf else np.nan


@helper
def _rescaled(data: np.ndarray, at: int, end: int, whole_digits: int) -> float:
    """A mantissa's value with the point moved behind so many digits. The whole part is exact."""
    whole, fraction, unit = 0, 0.0, 1.0
    for place in range(at, end):
        digit = int(data[place] - ZERO)
        if data[place] >= ZERO:  # not the point
            if whole_digits > 0:
                whole = whole * 10 + digit
            else:
                unit /= 10
                fraction += digit * unit
            whole_digits -= 1
    for _ in range(whole_digits):
        whole *= 10
    return whole + fraction


@helper
def whole_of(
    value: int, size: float, digits: int, is_negative: bool, seed: int
) -> tuple[int, float]:
    """The key and value of an integer from `read_digits`. The value is NaN if it overflows."""
    number = np.float64(value) if size < 1e19 else size if size < np.inf else np.nan
    kind = hashing.WHOLE if digits < 20 else hashing.LONG_WHOLE + digits
    key = hash_word(U64(0) - value if is_negative else value, seed, kind)
    return key, 0.0 - number if is_negative else number


@helper
def fraction_of(
    value: int, size: float, scale: int, is_negative: bool, seed: int
) -> tuple[int, float]:
    """The key and value of such an integer times 10^scale."""
    number = scaled(np.float64(value) if size < 1e19 else size, scale)
    number = canonical(-number if is_negative else number)
    return float_key(number, seed), number


@helper
def _known_word(data: np.ndarray, start: int, end: int, kind: int) -> int:
    """The place in `WORDS` of a word such as `NaN` or `True`, or -1."""
    if start < end <= start + 8:
        word = U64(0)
        for at in range(end - 1, start - 1, -1):
            word = word << U64(8) | U64(data[at] + 32 * (65 <= data[at] <= 90))
        for index in range(len(WORDS) if kind == FLAG else LETTERS_FROM):
            if word == WORDS[index]:
                return index
    return -1


@helper
def read_number(
    data: np.ndarray, start: int, end: int, point: int, kind: int, seed: int
) -> tuple[Value, float]:
    """The key and value of a trimmed, non-empty cell. Text that is no number has the value NaN."""
    negative = data[start] == MINUS
    first = start + (negative or data[start] == PLUS)
    at, value, size = read_digits(data, first, end, U64(0), 0.0)
    whole_digits = at - first
    whole_value = value
    whole_size = size
    scale = 0
    if at < end and (data[at] == POINT or data[at] == point):
        fraction = at + 1
        at, value, size = read_digits(data, fraction, end, value, size)
        scale = fraction - at
        while fraction < at and data[fraction] == ZERO:
            fraction += 1
        has_digits = whole_digits > scale
        if fraction == at:
            value, size, scale = whole_value, whole_size, 0
    else:
        has_digits = whole_digits > 0
    spelled_whole = scale == 0
    mantissa_end, shift = at, 0
    if has_digits and at + 1 < end and data[at] | 32 == EXPONENT:
        down = data[at + 1] == MINUS
        digits_from = at + 1 + (down or data[at + 1] == PLUS)
        at, _, exponent = read_digits(data, digits_from, end, U64(0), 0.0)
        has_digits = at > digits_from and exponent < 400
        shift = -int(exponent) if down else int(exponent)
        spelled_whole = False

    key, number = U64(0), np.nan
    is_padded = whole_digits > 1 and data[first] == ZERO and kind != PADDED_NUMBER
    if not has_digits or at < end or is_padded:
        word = _known_word(data, first, end, kind)
        if word >= 0:
            number = canonical(-WORD_VALUES[word] if negative else WORD_VALUES[word])
            return float_key(number, seed), number if number == number else np.nan
    elif spelled_whole:
        key, number = whole_of(value, size, whole_digits, negative, seed)
    else:
        key, number = fraction_of(value, size, scale + shift, negative, seed)
        # Here rounding no longer hides the error that scaling leaves in a whole number.
        if mantissa_end < end and 2**24 <= abs(number) <= EXACT_LIMIT:
            number = _rescaled(data, first, mantissa_end, whole_digits + shift)
            number = canonical(-number if negative else number)
            key = float_key(number, seed)
    return (key if number == number else hash_span(data, start, end, seed)), number
