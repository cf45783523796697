"""The outline of some JSON lines: their keys, the kinds of their values, and the broken lines.

pyarrow parses the values, but it must be told each key and its type: left to infer them, it fails
where a type changes, rounds large integers, and takes rows times keys of memory for a map.
"""

import json
from typing import NamedTuple

import numpy as np

from fastlogreg.io import keys
from fastlogreg.io.keys import KeyTree
from fastlogreg.io.lines import count_lines
from fastlogreg.jit import helper, kernel

MAX_DEPTH = 64
BUCKETS = 1 << 13
GOOD, EMPTY, BROKEN = range(3)
# The fields of an entry, which is one key inside one other entry.
HASH, NEXT, PARENT, START, END, KINDS, COUNT, OBJECTS, CHILDREN, LAST_OBJECT = range(10)
ROOT, UNSEEN = 0, 1  # the entries of the lines, and of all that is not looked into
OWN, ITEMS, OTHERS = 0, 16, 32  # where in KINDS the kind of a value goes
WANTS_KEY, WANTS_VALUE, WANTS_COMMA = range(3)
QUOTE, BACKSLASH, COMMA, COLON, SPACE, NEWLINE, MINUS, ZERO = b'"\\,: \n-0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST = b"{}[]"
WORD_KINDS = np.zeros(256, np.int64)  # by first letter; Python and pyarrow take NaN and Infinity
WORD_KINDS[list(b"ntfNI")] = keys.NULL, keys.BOOLEAN, keys.BOOLEAN, keys.FLOAT, keys.FLOAT
IS_SPACE = np.array([byte in b" \t\r" for byte in range(256)])
ENDS_TEXT = np.array([byte in b'"\\\n' for byte in range(256)])
ENDS_WORD = np.array([byte <= SPACE or byte in b',]}"' for byte in range(256)])
U64 = np.uint64
ONE, FNV_PRIME = U64(1), U64(0x100000001B3)
SEEDS = 0x4BF29CE484222325, 0x1E3779B97F4A7C15  # any two that differ in many bits


class Outline(NamedTuple):
    """What one walk over some lines found. The keys of broken lines are among the others."""

    keys: KeyTree
    line_starts: np.ndarray  # and the last line's end
    grades: np.ndarray  # of each line: GOOD, EMPTY or BROKEN
    members: np.ndarray  # for each top-level key of each line: its entry, and its value's bounds
    entries: dict[str, list[int]]  # of each top-level key

    @classmethod
    def of(cls, data: np.ndarray, with_members: bool = False) -> "Outline":
        """The outline of read-only bytes that end in a line feed."""
        lines = count_lines(data)
        starts, grades = np.empty(lines + 1, np.int32), np.empty(lines, np.int8)
        # Only the pages that are written take memory.
        members = np.empty((len(data) // 4 + 1 if with_members else 0, 3), np.int32)
        room, count = 1 << 8, -1
        while count < 0:
            entries = np.zeros((room := room * 16, LAST_OBJECT + 1), np.int64)
            entries[[ROOT, UNSEEN], HASH] = SEEDS
            scratch = np.zeros(BUCKETS, np.int32), np.empty((MAX_DEPTH + 1, 2), np.int64)
            count, used = _walk(data, entries, *scratch, starts, grades, members)
        tree, top = _tree(data, entries[:count].tolist())
        return cls(tree, starts, grades, members[:used], top)


def _tree(data: np.ndarray, entries: list[list[int]]) -> tuple[KeyTree, dict[str, list[int]]]:
    trees, names, text = [KeyTree(objects=entries[ROOT][OBJECTS]), KeyTree()], ["", ""], data.data
    for entry in entries[UNSEEN + 1 :]:
        own, items, others = (entry[KINDS] >> shift & 0xFFFF for shift in (OWN, ITEMS, OTHERS))
        trees.append(KeyTree(own, items, entry[COUNT], entry[OBJECTS], {}, others))
        names.append(_unescaped(str(text[entry[START] : entry[END]], "utf-8", "replace")))
    top: dict[str, list[int]] = {}
    for number, entry in enumerate(entries[UNSEEN + 1 :], UNSEEN + 1):
        siblings, tree = trees[entry[PARENT]].children, trees[number]
        if (same := siblings.setdefault(names[number], tree)) is not tree:  # escaped otherwise
            same.merge(tree)
            trees[number] = same
        if entry[PARENT] == ROOT:
            top.setdefault(names[number], []).append(number)
    for tree in trees[UNSEEN + 1 :]:
        tree.forget_keys_if_many()
    return trees[ROOT], top


def _unescaped(key: str) -> str:
    try:
        return json.loads(f'"{key}"') if "\\" in key else key
    except ValueError:  # its line will prove bad
        return key


@helper
def _hashed_text(data: np.ndarray, at: U64, digest: U64) -> tuple[U64, U64]:
    """A string's hash, and the quote that ends it, or else the end of the line."""
    while True:
        byte = data[at]
        if not ENDS_TEXT[byte]:
            digest, at = (digest ^ U64(byte)) * FNV_PRIME, at + ONE
        elif byte == BACKSLASH and data[at + ONE] != NEWLINE:
            digest, at = (digest ^ U64(512) ^ U64(data[at + ONE])) * FNV_PRIME, at + ONE + ONE
        else:
            return (digest ^ U64(256)) * FNV_PRIME, at + U64(byte == BACKSLASH)


@helper
def _word(data: np.ndarray, start: U64) -> tuple[int, U64]:
    """The kind and the end of a number or a literal; 0 for the kind of anything else."""
    at = first = start + U64(data[start] == MINUS)
    while U64(data[at]) - U64(ZERO) < U64(10):
        at += ONE
    digits = at - first
    if digits and ENDS_WORD[data[at]]:
        if digits < 16:
            return keys.INTEGER, at
        fits = digits < 19 or (digits == 19 and data[first] * 256 + data[first + ONE] < 0x3932)
        return keys.LONG if fits else keys.HUGE, at  # by whether it starts below "92"
    kind = keys.FLOAT if digits else WORD_KINDS[data[first]]
    while not ENDS_WORD[data[at]]:
        at += ONE
    return kind, at


@kernel
def _walk(
    data: np.ndarray,
    entries: np.ndarray,
    buckets: np.ndarray,
    stack: np.ndarray,
    line_starts: np.ndarray,
    grades: np.ndarray,
    members: np.ndarray,
) -> tuple[int, int]:
    """Scan some lines. Returns how many entries and members it wrote, or -1 for too few entries.

    `owner` is the entry of the innermost open bracket. `serial` numbers that object, or is 0 in a
    list. The next value's kind goes to `entry`.
    """
    at, count, used, objects = U64(0), UNSEEN + 1, 0, 0
    for line in range(len(grades)):
        line_starts[line] = at
        depth, owner, serial, entry, shift = 0, UNSEEN, 0, ROOT, OWN
        state, grade, may_close, is_member = WANTS_VALUE, EMPTY, False, False
        while True:
            byte = data[at]
            if byte == NEWLINE:
                break
            if IS_SPACE[byte]:
                at += ONE
                continue
            grade = BROKEN
            if state == WANTS_KEY and byte == QUOTE:
                start = at + ONE
                digest, end = _hashed_text(data, start, U64(entries[owner, HASH]))
                at = end
                if data[at] == NEWLINE:
                    break
                at += ONE
                while IS_SPACE[data[at]]:
                    at += ONE
                if data[at] != COLON:
                    break
                at += ONE
                bucket = (digest ^ digest >> U64(32)) & U64(BUCKETS - 1)
                entry, shift = int(buckets[bucket]), OWN
                while entry and U64(entries[entry, HASH]) != digest:
                    entry = entries[entry, NEXT]
                is_full = owner != ROOT and entries[owner, CHILDREN] > keys.MOST_KEYS
                if not entry and (owner == UNSEEN or is_full):
                    entry, shift = owner, OTHERS
                else:
                    if not entry:
                        if count == len(entries):
                            return -1, 0
                        entry, count = count, count + 1
                        entries[entry, HASH], entries[entry, NEXT] = digest, buckets[bucket]
                        entries[entry, START], entries[entry, END] = start, end
                        entries[entry, PARENT], buckets[bucket] = owner, entry
                        entries[owner, CHILDREN] += 1
                    if entries[entry, LAST_OBJECT] == serial:
                        entries[entry, KINDS] |= keys.REPEATED
                    entries[entry, LAST_OBJECT] = serial
                    entries[entry, COUNT] += 1
                if depth == 1 and len(members):
                    members[used, 0], members[used, 1], is_member = entry, at, True
                state, may_close = WANTS_VALUE, False
            elif byte == COMMA or byte == (CLOSE_OBJECT if serial else CLOSE_LIST):
                if not depth or not (state == WANTS_COMMA or (may_close and byte != COMMA)):
                    break
                if depth == 1 and is_member:
                    members[used, 2], used, is_member = at, used + 1, False
                at, may_close = at + ONE, False
                if byte == COMMA:
                    state, entry, shift = WANTS_KEY if serial else WANTS_VALUE, owner, ITEMS
                else:
                    depth, state = depth - 1, WANTS_COMMA
                    owner, serial = stack[depth, 0], stack[depth, 1]
                    grade = BROKEN if depth else GOOD
            elif state != WANTS_VALUE or (not depth and byte != OPEN_OBJECT):
                break
            elif (byte == OPEN_OBJECT) | (byte == OPEN_LIST):
                if depth == MAX_DEPTH:
                    break
                stack[depth, 0], stack[depth, 1] = owner, serial
                at, depth, may_close = at + ONE, depth + 1, True
                if byte == OPEN_OBJECT:
                    entries[entry, KINDS] |= keys.OBJECT << shift
                    owner, objects = UNSEEN if shift == OTHERS else entry, objects + 1
                    entries[owner, OBJECTS] += 1
                    state, serial = WANTS_KEY, objects
                else:
                    entries[entry, KINDS] |= keys.LIST << shift
                    owner = entry if shift == OWN else UNSEEN
                    serial, entry, shift = 0, owner, ITEMS
            else:
                if byte == QUOTE:
                    _, end = _hashed_text(data, at + ONE, ONE)
                    kind = keys.BLANK if end == at + ONE else keys.TEXT
                    kind, at = (kind, end + ONE) if data[end] == QUOTE else (0, end)
                else:
                    kind, at = _word(data, at)
                if not kind:
                    break
                entries[entry, KINDS] |= kind << shift
                state, may_close = WANTS_COMMA, False
        while data[at] != NEWLINE:
            at += ONE
        at, grades[line] = at + ONE, grade
    line_starts[len(grades)] = at
    return count, used
