"""Where rows end, and which quote style each one has.

The first odd quote may come a million rows after the sample, so each row gets the style that
explains it best. The choice rests on the file's sample and on the text from that row on, never on
where a block or a split happens to end.
"""

import functools
import re
from typing import NamedTuple

import numpy as np

from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.io.csv.quotes import BACKSLASH, QuoteStyle
from fastlogreg.io.csv.scanner import NEWLINE, RETURN, SPACE
from fastlogreg.jit import helper, kernel
from fastlogreg.options import RunOptions

# How well a style explains a row, best first. A loose row has a quote in the midst of a field.
CLEAN, LOOSE, WRONG_WIDTH, OPEN = range(4)
NO_BYTE = -1
NEVER = 1 << 62
SURE_ROWS = 8  # once a field has taken in so many rows, its end is not looked for
PLUS, NINE, DOUBLE_QUOTE = b'+9"'


class Rows(NamedTuple):
    """Consecutive rows of some text. Row i is text[bounds[i] : bounds[i + 1]]."""

    bounds: np.ndarray
    styles: np.ndarray  # as places in `RowFinder.styles`
    grades: np.ndarray


class Syntax(NamedTuple):
    """What the kernels know of a file's rows."""

    separator: int
    padded: bool
    trailing: bool
    width: int
    escape: int  # that of any style
    is_number: np.ndarray  # by column; it helps to tell a row from a line of prose
    stray_rows: int  # a quoted field is no field if it takes in so many rows


class RowFinder:
    """Finds the rows of one file. `sample` is its first lines of data."""

    def __init__(self, dialect: Dialect, run: RunOptions, sample: bytes) -> None:
        self.dialect, self.sample = dialect, sample
        self.is_quote_given = run.quote is not None
        self.quote = dialect.quote.encode()
        self.escape = b"" if run.escape == "none" else (run.escape or BACKSLASH).encode()
        self.candidates = dialect.styles
        self.is_text_like = dialect.separator.isprintable()  # as against a tab

    def find(self, data: np.ndarray) -> Rows:
        """The rows of text that starts a row and ends with a whole one."""
        return _find(data, 0, self.syntax, self.styles, is_final=True)

    def row_ends(self, data: np.ndarray, stop: int) -> tuple[np.ndarray, bool]:
        """The last places where rows are known to end in text that ends a line and may go on.

        They start at or before `stop`. The flag says if they hold even where the text does not
        start a row.
        """
        start = last_sure_end(
            data[:stop], ord(self.dialect.separator), _byte(self.quote), _byte(self.escape)
        )
        ends = _find(data, start, self.syntax, self.styles, is_final=False).bounds
        return ends[(ends == start) | (data[ends - 1] == NEWLINE)], start > 0

    def is_plain(self, text: bytes, end: int) -> bool:
        """Whether it takes no search to see that a row ends with the line that ends at `end`."""
        has_quote = bool(self.quote) and text.find(self.quote, 0, end) >= 0
        return not (has_quote or (self.escape and text.endswith(self.escape + b"\n", 0, end)))

    def whole_rows(self, text: bytes, end: int) -> int:
        """The length of the whole rows in the lines up to `end`; 0 if not even one ends there."""
        if not end or self.is_plain(text, end):
            return end
        return int(self.row_ends(np.frombuffer(text, np.uint8, end), end)[0][-1])

    def row_start(self, text: bytes, at: int) -> int:
        """The start of the row that holds the line which starts `at`, in whole rows."""
        if self.is_plain(text, at):
            return at
        bounds = self.find(np.frombuffer(text, np.uint8)).bounds
        return int(bounds[bounds <= at][-1])

    @functools.cached_property
    def styles(self) -> list[QuoteStyle]:
        """Of two that explain a row equally well, the earlier is taken."""
        styles = self.candidates[::-1] if self._uses_escapes() else self.candidates
        if self.is_quote_given or self._uses_quotes:
            return styles
        return styles + [style._replace(quote="") for style in styles]

    @functools.cached_property
    def syntax(self) -> Syntax:
        """Prose has commas, so in a file that quotes it a few lines may pass for rows."""
        syntax = self._wary_syntax
        if self.is_quote_given:
            return syntax._replace(stray_rows=NEVER)
        if self.is_text_like and self._uses_quotes:
            return syntax._replace(stray_rows=3 if syntax.is_number.any() else NEVER)
        return syntax

    @functools.cached_property
    def _wary_syntax(self) -> Syntax:
        dialect = self.dialect
        is_number = np.isin(np.arange(dialect.width), dialect.numbers) & self.is_text_like
        return Syntax(
            ord(dialect.separator),
            dialect.padded,
            dialect.trailing,
            dialect.width,
            _byte(self.escape),
            is_number,
            stray_rows=2 if dialect.width > 1 else SURE_ROWS,
        )

    def _sampled(self, styles: list[QuoteStyle]) -> Rows:
        data = np.frombuffer(self.sample, np.uint8)
        return _find(data, 0, self._wary_syntax, styles, is_final=False)

    def _uses_escapes(self) -> bool:
        r"""Whether more rows need escapes than forbid them, or MySQL's `\N` is beside `\\`."""
        if len(self.candidates) < 2 or self.escape not in self.sample:
            return False
        need = np.count_nonzero(self._sampled(self.candidates).styles)
        forbid = np.count_nonzero(self._sampled(self.candidates[::-1]).styles)
        escaped = set(re.findall(rb"\\(.)", self.sample))
        return bool(need > forbid) or escaped == {b"\\", b"N"}

    @functools.cached_property
    def _uses_quotes(self) -> bool:
        """Whether the sample's writer quoted fields, so that a stray quote means damage."""
        if not self.quote or self.quote not in self.sample:
            return False
        rows = self._sampled(self.candidates)
        quotes = np.flatnonzero(np.frombuffer(self.sample, np.uint8) == ord(self.quote))
        grades = rows.grades[np.diff(np.searchsorted(quotes, rows.bounds)) > 0]
        # Between tabs a few quoted phrases prove nothing: people type them into search boxes.
        judged = len(grades) if self.is_text_like else len(rows.grades)
        return bool(0 < judged <= 2 * np.count_nonzero(grades == CLEAN))


def _byte(character: str | bytes) -> int:
    return ord(character) if character else NO_BYTE


def _find(
    data: np.ndarray, at: int, syntax: Syntax, styles: list[QuoteStyle], is_final: bool
) -> Rows:
    room = np.count_nonzero(data[at:] == NEWLINE) + np.count_nonzero(data[at:] == RETURN) + 1
    rows = Rows(np.empty(room, np.int64), np.empty(room, np.int8), np.empty(room, np.int8))
    characters = np.array([(_byte(style.quote), _byte(style.escape)) for style in styles])
    count = find_rows(data, at, syntax, characters, is_final, *rows)
    return Rows(rows.bounds[: count + 1], rows.styles[:count], rows.grades[:count])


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
    """Fill in `Rows` and count them. Unless `is_final`, stop where the text's sequel matters."""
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
    line_start, lines, rows = at, 0, 0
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
                rows += _looks_like_row(data, line_start, at, syntax)
                enough = max(syntax.stray_rows, SURE_ROWS) if inside else syntax.stray_rows
                if rows >= enough and 2 * rows > lines:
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
def _looks_like_row(data: np.ndarray, start: int, end: int, syntax: Syntax) -> bool:
    """Whether a line has a row's width and numbers, if its quotes are only text."""
    field, fresh = 0, True
    for at in range(start, end):
        byte = data[at]
        if fresh and syntax.padded and byte == SPACE:
            continue
        first = data[at + 1] if byte == DOUBLE_QUOTE else byte
        is_number = first != syntax.separator and PLUS <= first <= NINE
        if field == syntax.width or (fresh and syntax.is_number[field] and not is_number):
            return False
        fresh = byte == syntax.separator
        field += fresh
    return field >= syntax.width - 1 - syntax.trailing
