"""MurmurHash64A (Austin Appleby), in steps that serve arrays, kernels and vector lanes alike.

A *key* is the 64-bit hash of one value of one column; a *slot* is a key's place in the table.
"""

from collections import Counter

import numpy as np

from fastlogreg.io.headers import fold
from fastlogreg.jit import Lanes, Memory, Value, helper, traced

MULTIPLIER = 0xC6A4A7935BD1E995
U64 = np.uint64
# Added to a column's seed, so that text, numbers and bins with the same bytes get different keys.
TEXT, WHOLE, FRACTION, MAGNITUDE, QUANTILE, HOUR, WEEKDAY, LONG_WHOLE = range(8)
COARSE, FINE, WORD_PAIR = range(8, 11)  # free, since LONG_WHOLE has 20 or more digits added to it
SEED = np.ones(1, U64)  # for keys that are only compared with each other, and never stored


@traced(U64)
def begin(seed: Value, size: Value) -> Value:
    """The state before the first of `size` bytes."""
    return seed ^ size.astype(U64) * MULTIPLIER


@traced(U64)
def scramble(word: Value) -> Value:
    """Mix a full word before it is absorbed."""
    word = word * MULTIPLIER
    return (word ^ word >> 47) * MULTIPLIER


@traced(U64)
def absorb(state: Value, word: Value) -> Value:
    """The state after one more word."""
    return (state ^ word) * MULTIPLIER


@traced(U64)
def finish(state: Value) -> Value:
    """The hash, from the last state."""
    state = (state ^ state >> 47) * MULTIPLIER
    return state ^ state >> 47


@traced(U64)
def hash_word(word: Value, seed: Value, kind: Value = 0) -> Value:
    """The hash of eight little-endian bytes."""
    return finish(absorb(seed + kind ^ 8 * MULTIPLIER % 2**64, scramble(word)))


def hash_short(word: Value, size: Value, seed: Value) -> Value:
    """The hash of up to eight bytes, held in a word whose other bytes are zero."""
    state = begin(seed, size)
    absorbed = absorb(state, np.where(size == 8, scramble(word), word))
    return finish(np.where(size == 0, state, absorbed))


@traced(U64)
def load_word(data: Memory, at: Lanes) -> Lanes:
    """Eight bytes from any place, as a little-endian word."""
    return data.load(at, 8).view(U64)


@helper
def hash_span(data: np.ndarray, start: int, end: int, seed: int) -> int:
    """The hash of data[start:end]."""
    state = begin(seed, end - start)
    while end - start >= 8:
        state = absorb(state, scramble(load_word(data, start)))
        start += 8
    if start < end:
        if end >= 8:  # the last eight bytes, less those already hashed
            tail = load_word(data, end - 8) >> U64(8 * (8 - (end - start)))
        else:
            tail = U64(0)
            while end > start:
                end -= 1
                tail = tail << U64(8) | data[end]
        state = absorb(state, tail)
    return finish(state)


def column_seeds(names: list[str]) -> np.ndarray:
    """The hash, with seed 0, of each name as it is matched. Names that fold alike keep case."""
    counts = Counter(map(fold, names))
    matched = (name if counts[fold(name)] > 1 else fold(name) for name in names)
    texts = np.array([name.encode(errors="surrogateescape") for name in matched], "S")
    sizes = np.strings.str_len(texts)
    words = texts.astype(f"S{texts.itemsize // 8 * 8 + 8}").view("<u8").reshape(len(names), -1)
    state = begin(U64(0), sizes)
    for index, word in enumerate(words.T):
        left = sizes - 8 * index
        state = np.where(left > 0, absorb(state, np.where(left >= 8, scramble(word), word)), state)
    return finish(state)


@traced(U64)
def missing_key(seed: Value) -> Value:
    """The hash of no bytes."""
    return finish(seed)


@traced(np.int64)
def slot_of(key: Value, first: Value, size: Value) -> Value:
    """Spread keys over the slots from `first`; those before it are the linear terms'."""
    return ((key >> 32) * (size - first) >> 32) + first
