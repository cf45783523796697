"""Where rows end in text that has quotes, since a quoted field may hold line breaks."""

import numpy as np

from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.io.csv.scanner import NEWLINE, QUOTE, RETURN, SPACE
from fastlogreg.jit import kernel


def end_of_rows(block: bytes, dialect: Dialect) -> int:
    """The length of the whole rows at the start of a block; 0 if not even one ends in it."""
    end = block.rfind(b"\n") + 1
    if block.find(b'"', 0, end) < 0:
        return end
    data = np.frombuffer(block, np.uint8, end)
    separator = ord(dialect.separator)
    near_end = walk(data, last_closing(data, separator), separator, dialect.padded)[0]
    return near_end or walk(data, 0, separator, dialect.padded)[0]


def survey(data: np.ndarray, dialect: Dialect) -> tuple[int, int, int]:
    """The position of the first unclosed quote, or -1; the blank lines; and all the lines."""
    return walk(data, 0, ord(dialect.separator), dialect.padded)[1:]


@kernel
def last_closing(data: np.ndarray, separator: int) -> int:
    """A late position that is surely outside quotes, to spare a walk from the start.

    A lone quote after an ordinary byte either closes a field or is part of an unquoted one.
    """
    for at in range(len(data) - 2, 0, -1):
        if data[at] == QUOTE and data[at + 1] != QUOTE:
            before = data[at - 1]
            if before > SPACE and before != separator and before != QUOTE:
                return at + 1
    return 0


@kernel
def walk(data: np.ndarray, at: int, separator: int, padded: bool) -> tuple[int, int, int, int]:
    """From outside quotes to the end: the last row's end, then the findings of `survey`."""
    row_end, unclosed, blanks, lines = 0, -1, 0, 0
    fresh = empty = at == 0
    while at < len(data):
        byte = data[at]
        if byte == QUOTE and fresh:
            opened, opened_on = at, lines
            at += 1
            while at < len(data) - 1 and (data[at] != QUOTE or data[at + 1] == QUOTE):
                lines += data[at] == NEWLINE
                at += 2 if data[at] == QUOTE else 1
            # Text right after the closing quote, lines later, shows that it opens another field.
            closed = at < len(data) - 1
            if closed and lines > opened_on:
                closed = data[at + 1] == separator or data[at + 1] <= SPACE
            if not closed and unclosed < 0:
                unclosed = opened
        elif byte == NEWLINE:
            row_end = at + 1
            blanks = blanks + empty
            lines = lines + 1
        line_end = (byte == NEWLINE) | (byte == RETURN)
        fresh = line_end or byte == separator or (fresh and padded and byte == SPACE)
        empty = byte == NEWLINE or (empty and byte == RETURN)
        at += 1
    return row_end, unclosed, blanks, lines
