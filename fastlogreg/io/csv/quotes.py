"""Quote styles, and splitting text of one style into cells with Python's `csv`."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fastlogreg import limits

BACKSLASH = "\\"
LETTERS = {b"t": b"\t", b"n": b"\n", b"r": b"\r", b"0": b"\0"}
PLACEHOLDER = b"\xff"  # never in UTF-8
UNCLOSED = (
    "a quote opens here and is never closed, or only after other rows; close it, "
    "or say how fields are quoted with --quote ('none' if they are not)"
)

csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_ROW_BYTES))
Row = list[str]


class QuoteStyle(NamedTuple):
    """How a row's fields hold separators, quotes and line breaks. Either character may be ''."""

    quote: str
    escape: str = ""
    has_letters: bool = False  # an escaped `t` is a tab, and so on

    def normalized(self, text: bytes, separator: str) -> bytes:
        r"""The text for a parser that drops every escape, so that `\N` and `C:\dir` survive it."""
        escape = self.escape.encode()
        if not escape or escape not in text:
            return text
        text = text.replace(2 * escape, PLACEHOLDER)
        for letter, meant in LETTERS.items() if self.has_letters else ():
            text = text.replace(escape + letter, escape + meant)
        special = re.escape(f"{separator}{self.quote}\"'\t\r\n\0".encode())
        text = re.sub(b"%s(?![%s])" % (re.escape(escape), special), PLACEHOLDER, text)
        return text.replace(PLACEHOLDER, 2 * escape)

    def spelled(self, row: Row, separator: str) -> bytes:
        """A row in this style, which must have a quote."""
        quote, escape = self.quote, self.escape
        cells = (cell.replace(escape, 2 * escape).replace(quote, 2 * quote) for cell in row)
        return (separator.join(quote + cell + quote for cell in cells) + "\n").encode()


class Record(NamedTuple):
    """A row's cells, and the lines that it takes up."""

    before: int  # the lines that end before it starts
    through: int  # and those that have ended with it
    cells: Row


def records(text: bytes, separator: str, padded: bool, style: QuoteStyle) -> Iterator[Record]:
    """Every row of some text, taking its quotes at face value."""
    decoded = style.normalized(text, separator).decode(errors="surrogateescape")
    lines: Iterable[str] = io.StringIO(decoded, newline="")
    if separator == " ":
        lines = (line.strip(" \t\r\n") + "\n" for line in lines)
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=padded,
        quotechar=style.quote or None,
        quoting=csv.QUOTE_MINIMAL if style.quote else csv.QUOTE_NONE,
        escapechar=style.escape or None,
    )
    before = 0
    for row in reader:
        yield Record(before, reader.line_num, row)
        before = reader.line_num
