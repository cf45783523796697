"""How a delimited file is laid out, worked out from its first block."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fastlogreg import limits
from fastlogreg.errors import DataError, quoted
from fastlogreg.io.headers import fold
from fastlogreg.options import RunOptions

SEPARATORS = "\t;,| "  # in order of trust, where two fit equally
SNIFFED_ROWS = 60
TITLE_ROWS = 20
FEW_NUMBERS = 5  # so few may count up from 0 by chance
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
NO_VALUE = {"", "na", "nan", "null", "\\n", "n/a", "none", "?"}
NOT_UTF8 = "this is not UTF-8 text; name its encoding with --encoding, such as cp1252 or utf-16"
UNCLOSED = "a quote opens here and is never closed; close it, or double it if it is text"

csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_ROW_BYTES))
Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool  # spaces follow each separator
    trailing: bool  # a separator ends each row
    names: list[str]
    header: Row  # the row to pass over wherever it comes again, unless it could be data
    preamble: bytes  # all that stands before the first row of data
    titles: int  # lines in the preamble other than the header

    @property
    def width(self) -> int:
        return len(self.names) + self.trailing

    @property
    def point(self) -> int:
        """Where semicolons separate, it is because commas mark the decimals."""
        return ord("," if self.separator == ";" else ".")


class Record(NamedTuple):
    before: int  # the lines that end before it starts
    through: int  # and those that have ended with it
    cells: Row


def records(text: str, separator: str, padded: bool) -> Iterator[Record]:
    lines: Iterable[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip(" \t\r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded)
    before = 0
    for row in reader:
        yield Record(before, reader.line_num, row)
        before = reader.line_num


def is_blank(row: Row) -> bool:
    """A blank line, as against a row of empty fields or a lone `""`."""
    return not row or (len(row) == 1 and row[0].isspace())


def infer_dialect(
    block: bytes, run: RunOptions, expected: Sequence[str], label: str | None
) -> Dialect:
    """`expected` has names that a header would hold; a file without one may lack `label`."""
    _refuse_unreadable(block)
    mark = codecs.BOM_UTF8 if block.startswith(codecs.BOM_UTF8) else b""
    text = block[len(mark) :].decode(errors="surrogateescape")
    has_header = not run.columns if run.header is None else run.header
    wanted = set(map(fold, expected)) if has_header and not run.columns else set()

    found = {sep: _first_records(text, sep, padded=True) for sep in run.sep or SEPARATORS}
    separator = max(found, key=lambda sep: _fit([each.cells for each in found[sep]], sep, wanted))
    rows = [record.cells for record in found[separator]]
    if not rows:
        return Dialect(separator, False, False, [], [], block, 0)
    top = _first_table_row(rows, wanted, has_header)
    first, body = rows[top], rows[top + 1 :]
    before, through, _ = found[separator][top]
    if re.search("[\udc80-\udcff]|\0\0", "".join(first)):
        raise DataError(NOT_UTF8)
    if not body and first[-1].endswith("\n") and text.count('"') % 2:
        raise DataError(f"line {before + 1}: {UNCLOSED}")
    named = set(map(fold, run.columns or ()))
    if not has_header and set(map(fold, first)) <= named and not any(map(NUMBER.fullmatch, first)):
        has_header, run = True, replace(run, header=True, columns=None)  # it has one after all
    if has_header and run.header is None and len(first) <= limits.MAX_COLUMNS:
        _refuse_data_as_header(first, body)

    trailing = _has_trailing_separator(first, body, has_header, len(run.columns or ()))
    if not first[-1].strip() and (trailing or (has_header and _width(body) < len(first))):
        first = first[:-1]
    names = _names(first, has_header, run.columns, label)
    header = first if has_header else (run.columns or [])
    # Without a header, rows of empty fields above the first full one are rows all the same.
    skipped = through if has_header else found[separator][top - 1].through if top else 0
    preamble = "".join(itertools.islice(io.StringIO(text, newline=""), skipped))
    return Dialect(
        separator,
        padded=separator == " " or _is_padded(text, separator, top),
        trailing=trailing,
        names=names,
        header=[] if all(map(NUMBER.fullmatch, header)) else header,
        preamble=mark + preamble.encode(errors="surrogateescape"),
        titles=skipped - has_header,
    )


def _refuse_unreadable(block: bytes) -> None:
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in block[:4]:
        raise DataError(NOT_UTF8)
    if len(block) >= limits.MAX_ROW_BYTES and b"\n" not in block:
        raise DataError(f"line 1 is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB")


def _first_records(text: str, separator: str, padded: bool) -> list[Record]:
    filled = (each for each in records(text, separator, padded) if "".join(each.cells).strip())
    return list(itertools.islice(filled, SNIFFED_ROWS))


def _is_padded(text: str, separator: str, top: int) -> bool:
    """Whether a space follows most separators, from the table's top row on."""
    rows = _first_records(text, separator, padded=False)[top:]
    starts = [cell.startswith(" ") for row in rows for cell in row.cells[1:] if cell]
    return sum(starts) > len(starts) / 2


def _width(rows: list[Row]) -> int:
    """The commonest width; of two as common, the larger."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(rows: list[Row], separator: str, wanted: set[str]) -> tuple[float, ...]:
    """How well a separator explains the rows. Names in the header count before regularity."""
    width = _width(rows)
    named = max((len(wanted & set(map(fold, row))) for row in rows[:TITLE_ROWS]), default=0)
    regular = sum(len(row) == width for row in rows) / max(len(rows), 1) if width > 1 else 0
    one_column = any(len(row) == 1 and fold(row[0]) in wanted for row in rows[:1])
    if separator == " ":  # any text has spaces, so they separate only where nothing else does
        return named - 0.5, 0.0 if one_column else regular * 0.4, width
    # Between two that split every row alike, the one that finds more columns is right, unless
    # the other is a tab or semicolon, between which commas are common.
    return named, regular, separator in "\t;" and width > 1, width, separator == ","


def _first_table_row(rows: list[Row], wanted: set[str], has_header: bool) -> int:
    """Where the table starts, below any title."""
    width = _width(rows)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[:TITLE_ROWS]]
    for index, count in enumerate(filled):
        if wanted & set(map(fold, rows[index])) and count > width / 2:
            return index
    for index, count in enumerate(filled):
        row = rows[index]
        if has_header:
            is_title = count <= width / 2 and (len(row) != width or bool(row[0]) or width > 2)
        else:
            is_title = count == 1 and len(row) < width and not NUMBER.fullmatch(row[0])
        if not is_title:
            return index
    return 0


def _refuse_data_as_header(first: Row, body: list[Row]) -> None:
    names = list(map(fold, first))
    body = [row for row in body if list(map(fold, row)) != names]
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    if len(numbers) > FEW_NUMBERS and numbers == [str(index) for index in range(len(numbers))]:
        return  # the names that pandas gives to unnamed columns
    suspects = []
    for index, cell in enumerate(first):
        below = [row[index] for row in body if index < len(row)]
        below = [value for value in below if fold(value) not in NO_VALUE]
        is_numeric = bool(below) and all(map(NUMBER.fullmatch, below))
        if is_numeric and not NUMBER.fullmatch(cell) and fold(cell) not in NO_VALUE:
            return
        if cell in below or (is_numeric and NUMBER.fullmatch(cell)):
            suspects.append(cell)
    if suspects:
        raise DataError(
            f"the first row may be data, not names ({quoted(suspects[0])} looks like a value); "
            "say which with --no-header (header=False) or --header"
        )


def _has_trailing_separator(first: Row, body: list[Row], has_header: bool, named: int) -> bool:
    width = _width(body) or len(first)
    ends = [row[-1].strip() for row in body or [first] if len(row) == width]
    if width < 2 or any(ends):
        return False
    if has_header:
        return len(first) == width - 1 or not first[-1].strip()
    return width == named + 1  # without names, an empty last column is a column


def _names(first: Row, has_header: bool, given: list[str] | None, label: str | None) -> list[str]:
    if not given:
        return first if has_header else [str(index) for index in range(len(first))]
    if len(first) == len(given) - 1 and label in given:
        return [name for name in given if name != label]
    if len(first) != len(given):
        raise DataError(
            f"the first row has {len(first)} fields, but {len(given)} columns are expected; "
            "check --columns and --sep"
        )
    return given
