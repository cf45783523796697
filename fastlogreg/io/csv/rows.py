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
from fastlogreg.io.csv.grammar import (
    CLEAN,
    NEVER,
    NO_BYTE,
    SURE_ROWS,
    Syntax,
    find_rows,
    last_sure_end,
)
from fastlogreg.io.csv.quotes import BACKSLASH, QuoteStyle
from fastlogreg.io.csv.scanner import NEWLINE
from fastlogreg.options import RunOptions


class Rows(NamedTuple):
    """Consecutive rows of some text. Row i is text[bounds[i] : bounds[i + 1]]."""

    bounds: np.ndarray
    styles: np.ndarray  # as places in `RowFinder.styles`
    grades: np.ndarray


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
        """The quote styles to try. Of two that explain a row equally well, the first is taken."""
        styles = self.candidates[::-1] if self._uses_escapes() else self.candidates
        if self.is_quote_given or self._uses_quotes:
            return styles
        return styles + [style._replace(quote="") for style in styles]

    @functools.cached_property
    def syntax(self) -> Syntax:
        """The file's syntax. Quoted prose has commas, so a few of its lines may pass for rows."""
        syntax = self._strict_syntax
        if self.is_quote_given:
            return syntax._replace(stray_rows=NEVER)
        if self.is_text_like and self._uses_quotes:
            times = 4 if syntax.width < 4 else 1.5
            return syntax._replace(stray_rows=int(times * syntax.stray_rows))
        return syntax

    @functools.cached_property
    def _strict_syntax(self) -> Syntax:
        dialect = self.dialect
        starts = np.zeros((dialect.width, 256), bool)
        for column, usual in dialect.starts.items() if self.is_text_like else ():
            starts[column, list(usual)] = True
        # With no column to go by, two lines of prose in a narrow table often have one comma each.
        is_telling = starts.any() or dialect.width > (4 if self.is_text_like else 1)
        return Syntax(
            ord(dialect.separator),
            dialect.padded,
            dialect.trailing,
            dialect.width,
            _byte(self.escape),
            starts,
            np.count_nonzero(starts, axis=1) > 0,
            stray_rows=2 if is_telling else SURE_ROWS,
        )

    def _sampled(self, styles: list[QuoteStyle]) -> Rows:
        data = np.frombuffer(self.sample, np.uint8)
        return _find(data, 0, self._strict_syntax, styles, is_final=False)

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
    room = len(data) - at + 1  # only the pages that are written take memory
    rows = Rows(np.empty(room, np.int32), np.empty(room, np.int8), np.empty(room, np.int8))
    characters = np.array([(_byte(style.quote), _byte(style.escape)) for style in styles])
    count = find_rows(data, at, syntax, characters, is_final, *rows)
    return Rows(rows.bounds[: count + 1], rows.styles[:count], rows.grades[:count])
