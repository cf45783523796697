"""The kernels that follow quotes and escapes through text, to find where its rows end."""

from typing import NamedTuple

import numpy as np

from fastlogreg.io.csv.scanner import NEWLINE, RETURN, SPACE
from fastlogreg.jit import helper, kernel

# How well a style explains a row, best first. A loose row has a quote in the midst of a field.
CLEAN, LOOSE, WRONG_WIDTH, OPEN = range(4)
NO_BYTE = -1
NEVER = 1 << 62
MANY_ROWS = 32  # so many lines of a row's width are rows, whatever they hold
SURE_ROWS = 8  # once a field has taken in so many rows, its end is not looked for
DOUBLE_QUOTE = ord('"')


class Syntax(NamedTuple):
    """What the kernels know of a file's rows."""

    separator: int
    padded: bool
    trailing: bool
    width: int
    escape: int  # that of any style
    starts: np.ndarray  # [column, byte]: its cells start so; this tells a row from prose
    has_starts: np.ndarray  # by column
    stray_rows: int  # a quoted field is no field if it takes in so many rows


@kernel
def last_sure_end(data: np.ndarray, separator: int, quote: int, escape: int) -> int:
    """A late end of a row under every style, to spare a walk from the start; or 0.

    A lone quote after an ordinary byte either closes a field or is part of an unquoted one.
    """
    end = 0
    for at in range(len(data) - 1, 0, -1):
        byte, before = data[at], data[at - 1]
        if byte == quote:
            if end and before > SPACE and before != separator and before not in (quote, escape):
                return end
            end = 0
        elif byte == NEWLINE and not end and before != escape:
            end = at + 1
    return 0


@kernel
def find_rows(
    data: np.ndarray,
    at: int,
    syntax: Syntax,
    characters: np.ndarray,
    is_final: bool,
    bounds: np.ndarray,
    styles: np.ndarray,
    grades: np.ndarray,
) -> int:
    """Fill in `Rows` and count them. Unless `is_final`, stop where later text would matter."""
    count = 0
    bounds[0] = at
    while at < len(data):
        best, best_end, best_grade = 0, 0, OPEN + 1
        for style in range(len(characters)):
            quote, escape = characters[style, 0], characters[style, 1]
            end, grade, lines = _read_row(data, at, syntax, quote, escape)
            if end > len(data) and not is_final:
                return count
            if quote != characters[0, 0]:  # the last resort: quotes as text
                grade = max(grade, LOOSE)
            if grade < best_grade:
                best, best_end, best_grade = style, end, grade
            if best_grade == CLEAN:
                break
            is_last_quoted = style + 1 < len(characters) and characters[style + 1, 0] != quote
            if is_last_quoted and grade != OPEN and not lines and syntax.separator >= SPACE:
                break  # `"a,b"` in a short row is one field still
        if best_grade == OPEN:
            best_end = at + 1
            while best_end < len(data) and data[best_end - 1] != NEWLINE:
                best_end += 1
        styles[count], grades[count] = best, best_grade
        count += 1
        at = bounds[count] = best_end
    return count


@helper
def _read_row(
    data: np.ndarray, at: int, syntax: Syntax, quote: int, escape: int
) -> tuple[int, int, int]:
    """A row's end (past the text, if that ran out), its grade, and its quoted line breaks."""
    line_start, lines, wide, rows = at, 0, 0, 0
    fields, grade, fresh, inside, opened_on = 1, CLEAN, True, False, 0
    while at < len(data):
        byte = data[np.uint64(at)]
        at += 1
        if byte == escape:
            at += 1
            fresh = False
        elif (byte == NEWLINE) | (byte == RETURN):
            at += byte == RETURN and at < len(data) and data[at] == NEWLINE
            if (inside or lines) and data[line_start] != byte:
                lines += 1
                has_width, has_starts = _compare_with_row(data, line_start, at, syntax)
                wide += has_width
                rows += has_width and has_starts
                enough = max(syntax.stray_rows, SURE_ROWS) if inside else syntax.stray_rows
                is_table = wide >= max(enough, MANY_ROWS) and wide > 0.9 * lines
                if is_table or (has_width and rows >= enough and rows > 0.7 * lines):
                    return at, OPEN, lines
            if not inside:
                if at - line_start > 1 and escape == NO_BYTE and syntax.width > 1:
                    grade = LOOSE if data[at - 2] == syntax.escape else grade
                fields -= fresh and syntax.separator == SPACE
                fits = syntax.width - syntax.trailing <= fields <= syntax.width
                return at, grade if fits else WRONG_WIDTH, lines
            line_start = at
        elif inside:
            if byte == quote and at < len(data):
                after = data[at]
                inside = after == quote
                if after != syntax.separator and after != NEWLINE and after != RETURN:
                    at += 1
                    if not inside and after > SPACE:
                        if lines > opened_on:  # this quote opens another field
                            return at, OPEN, lines
                        grade = LOOSE
        elif fresh and syntax.padded and byte == SPACE:
            pass
        elif byte == syntax.separator:
            fields += 1
            fresh = True
        else:
            if byte == quote:
                inside, opened_on = fresh, lines
                grade = grade if fresh else LOOSE
            fresh = False
    return len(data) + 1, OPEN, lines


@helper
def _compare_with_row(data: np.ndarray, start: int, end: int, syntax: Syntax) -> tuple[bool, bool]:
    """Whether a line has a row's width, and mostly its starts, if its quotes are only text."""
    field, fresh, hits, misses = 0, True, 0, 0
    for at in range(start, end):
        byte = data[at]
        if fresh and syntax.padded and byte == SPACE:
            continue
        if field == syntax.width:
            return False, False
        if fresh and syntax.has_starts[field]:
            first = data[at + 1] if byte == DOUBLE_QUOTE else byte
            is_usual = syntax.starts[field, first]
            hits, misses = hits + is_usual, misses + (not is_usual)
        fresh = byte == syntax.separator
        field += fresh
    return field >= syntax.width - 1 - syntax.trailing, hits > misses or not misses
