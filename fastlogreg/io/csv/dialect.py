"""How a delimited file is laid out, worked out from its first lines."""

import codecs
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError
from fastlogreg.io.csv import preamble
from fastlogreg.io.csv.preamble import NUMBER, usual_width
from fastlogreg.io.csv.quotes import BACKSLASH, UNCLOSED, QuoteStyle, Record, Row, records
from fastlogreg.io.headers import fold
from fastlogreg.options import RunOptions

SEPARATORS = "\x01\t;,| "  # in order of trust, where two fit equally
SNIFFED_ROWS = 60
FEW_ROWS = 3
NUMBER_STARTS = "+-.0123456789"
NOT_UTF8 = "this is not UTF-8 text; name its encoding with --encoding, such as cp1252 or utf-16"
NOT_TEXT = "this is binary data, not text or a known format; save the table as CSV or Parquet"
CONTROLS = bytes([0, *range(4, 9), *range(14, 27)])  # Hive separates with 1 to 3
WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


@dataclass(frozen=True)
class Dialect:
    """The separator, quotes, columns and preamble of a delimited file."""

    separator: str
    padded: bool = False  # spaces follow each separator
    trailing: bool = False  # a separator ends each row
    names: list[str] = field(default_factory=list)
    header: Row = field(default_factory=list)  # to pass over again, unless it could be data
    preamble: bytes = b""  # all that stands before the first row of data
    titles: int = 0  # lines in the preamble other than the header and its rule
    header_line: bytes = b""
    rule: bytes = b""  # the line under the header, if it is one of dashes
    styles: list[QuoteStyle] = field(default_factory=lambda: [QuoteStyle('"')])  # one quote
    starts: dict[int, bytes] = field(default_factory=dict)  # the first bytes of some columns
    fits: bool = False  # half of the first rows or more have the header's width

    @property
    def width(self) -> int:
        """The fields in a row."""
        return len(self.names) + self.trailing

    @property
    def quote(self) -> str:
        """The quote character; '' for none."""
        return self.styles[0].quote

    @property
    def point(self) -> int:
        """The decimal mark. Where semicolons separate, it is because commas mark the decimals."""
        return ord("," if self.separator == ";" else ".")


class SplitSample(NamedTuple):
    """A sample as one separator and quote style split it."""

    separator: str
    style: QuoteStyle
    records: list[Record]  # from the table's first row on
    above: int  # the lines through the last title
    named: int  # wanted names in the first row


def infer_dialect(
    sample: bytes, run: RunOptions, expected: Sequence[str], label: str | None
) -> Dialect:
    """The dialect of a file's first lines.

    `expected` has names that a header would hold. A file without a header may lack `label`.
    """
    _refuse_unreadable(sample)
    text = sample.removeprefix(codecs.BOM_UTF8)
    lines = text.splitlines(keepends=True)
    has_header = not run.columns if run.header is None else run.header
    wanted = set(map(fold, expected)) if has_header and not run.columns else set()
    sniffed = text if has_header else b"".join(lines[: 2 * SNIFFED_ROWS])
    trials = [_best_trial(sniffed, sep, run, wanted, has_header) for sep in _separators(text, run)]
    separator, style, found, above, _ = max(trials, key=_fit)
    if not found:
        return Dialect(separator, preamble=sample)
    styles = _styles(style.quote or ("" if run.quote == "none" else '"'), run)
    before, through, first = found[0]
    first_line = b"".join(lines[before:through])
    if style.quote != styles[0].quote:  # rows have stray quotes, but names may be quoted still
        first = next(records(first_line, separator, True, styles[0])).cells if has_header else first
    if re.search("[\udc80-\udcff]|\0\0", "".join(first)):
        raise DataError(why_not_utf8(sample))
    if has_header and first[-1].endswith("\n") and first_line.count(styles[0].quote.encode()) % 2:
        raise DataError(f"line {before + 1}: {UNCLOSED}")
    named = set(map(fold, run.columns or ()))
    if not has_header and set(map(fold, first)) <= named and not any(map(NUMBER.fullmatch, first)):
        has_header, run = True, replace(run, header=True, columns=None)  # it has one after all

    first_line = first_line.rstrip(b"\r\n")
    rule = b"".join(lines[through : through + has_header]).rstrip(b"\r\n")
    if not preamble.underlines(rule.decode(errors="replace"), first_line.decode(errors="replace")):
        rule = b""
    # Without a header, rows of empty fields above the first full one are rows all the same.
    skipped = through + bool(rule) if has_header else above
    body = [each.cells for each in found[1 : SNIFFED_ROWS + 1] if each.before >= skipped]
    width = usual_width(body)

    trailing = _has_trailing_separator(first, body, has_header, len(run.columns or ()))
    is_quoted = bool(style.quote) and first_line.startswith(style.quote.encode())
    row_names = [""] * (has_header and not trailing and _has_row_names(first, body, is_quoted))
    if has_header and run.header is None and len(first) <= limits.MAX_COLUMNS:
        preamble.refuse_data_as_header(first, [row[len(row_names) :] for row in body])
    if not first[-1].strip() and (trailing or (has_header and width < len(first))):
        first = first[:-1]
    if has_header and run.columns and len(run.columns) == width - trailing:
        names = run.columns  # which may make up for a header that lacks some
    else:
        names = row_names + _names(first, has_header, run.columns, label)
    header = first if has_header else (run.columns or [])
    header = [] if all(map(NUMBER.fullmatch, header)) else header
    table = b"".join(lines[before : before + SNIFFED_ROWS])
    return Dialect(
        separator,
        padded=separator == " " or _is_padded(table, separator, style),
        trailing=trailing,
        names=names,
        header=header,
        preamble=sample[: len(sample) - len(text)] + b"".join(lines[:skipped]),
        titles=skipped - has_header - bool(rule),
        header_line=first_line.splitlines()[-1] if has_header else separator.join(header).encode(),
        rule=rule,
        styles=styles,
        starts=_usual_starts([row for row in body if len(row) == width]),
        fits=0 < len(body) <= 2 * sum(0 <= len(row) - len(names) <= trailing for row in body),
    )


def why_not_utf8(data: bytes) -> str:
    """What to say of bytes that are not UTF-8 text: another encoding would not fix binary data."""
    if not _is_binary(data) or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return NOT_UTF8
    for encoding in WIDE_ENCODINGS:
        text = data.decode(encoding, "replace")
        if sum(map(str.isascii, text)) > len(text) / 8 and not _is_binary(text.encode()):
            return NOT_UTF8
    return NOT_TEXT


def _is_binary(data: bytes) -> bool:
    """Random bytes are 7% control characters, and text has next to none."""
    return len(data) - len(data.translate(None, CONTROLS)) > 1 + len(data) / 50


def _refuse_unreadable(sample: bytes) -> None:
    if (
        sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        or b"\0" in sample[:4]
        or (_is_binary(sample) and "\ufffd" in sample.decode(errors="replace"))
    ):
        raise DataError(why_not_utf8(sample[: 1 << 15]))
    if len(sample) >= limits.MAX_ROW_BYTES and b"\n" not in sample:
        raise DataError(f"line 1 is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB")


def _separators(text: bytes, run: RunOptions) -> list[str]:
    given = [each for each in (run.sep, run.quote, run.escape) if each not in (None, "none")]
    if len(set(given)) < len(given):
        raise OptionError("--sep, --quote and --escape must be different characters")
    if run.sep:
        return [run.sep]
    return [sep for sep in SEPARATORS if sep not in given and (sep == "," or sep.encode() in text)]


def _styles(quote: str, run: RunOptions) -> list[QuoteStyle]:
    if run.escape is None and BACKSLASH not in (run.sep, quote):
        return [QuoteStyle(quote), QuoteStyle(quote, BACKSLASH)]
    escape = "" if run.escape in (None, "none") else run.escape
    return [QuoteStyle(quote, escape or "", has_letters=True)]


def _best_trial(
    text: bytes, separator: str, run: RunOptions, wanted: set[str], has_header: bool
) -> SplitSample:
    """The sample split by the quote style that finds the most rows of one width."""
    if run.quote:
        styles = _styles("" if run.quote == "none" else run.quote, run)
    else:
        has_single = any(f"{start}'".encode() in text for start in (separator, "\n"))
        quotes = ['"', *["'"] * has_single, *[""] * (b'"' in text)]
        styles = [style for quote in quotes for style in _styles(quote, run)]
    if run.escape is None and BACKSLASH.encode() not in text:
        styles = [style for style in styles if not style.escape]

    def trial(style: QuoteStyle) -> SplitSample:
        found = [
            record
            for record in records(text, separator, True, style)
            if (line := "".join(record.cells).strip())
            and not (has_header and preamble.is_rule(line))
        ]
        top = preamble.first_table_row([each.cells for each in found], wanted, has_header)
        named = len(wanted & set(map(fold, found[top].cells))) if found else 0
        return SplitSample(
            separator, style, found[top:], found[top - 1].through if top else 0, named
        )

    def rank(trial: SplitSample) -> tuple[float, ...]:
        rows, style = [each.cells for each in trial.records], trial.style
        width = usual_width(rows)
        count = sum(len(row) == width for row in rows)
        if not style.quote:  # lines of prose may pass for rows, so this is the last resort
            count = min(count, FEW_ROWS) if count > 0.9 * len(rows) else 0
        escapes_quotes = bool(style.escape) and (style.escape + style.quote).encode() in text
        return trial.named, count, bool(rows) and len(rows[0]) == width, escapes_quotes

    return max(map(trial, styles), key=rank)


def _fit(trial: SplitSample) -> tuple[float, ...]:
    """How well a separator explains the rows. Names in the header count before regularity."""
    separator, named = trial.separator, trial.named
    rows = [each.cells for each in trial.records[:SNIFFED_ROWS]]
    width = usual_width(rows)
    regular = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0
    if separator == " ":  # any text has spaces, so they separate only where nothing else does
        return named - 0.5, 0.0 if named and len(rows[0]) == 1 else regular * 0.4, width
    # Between two that split every row alike, the one that finds more columns is right, unless
    # the other is one between which commas are common.
    return named, regular, separator in "\x01\t;" and width > 1, width, separator == ","


def _usual_starts(rows: list[Row]) -> dict[int, bytes]:
    """How the cells of number columns start; failing those, of columns such as yes and no."""
    columns = dict(enumerate(zip(*rows, strict=True)))
    numbers = {
        index: NUMBER_STARTS.encode()
        for index, cells in columns.items()
        if sum(cell[0] in NUMBER_STARTS for cell in cells if cell) >= 0.9 * len(rows)
    }
    return numbers or {
        index: bytes(cell.encode(errors="replace")[0] for cell in set(cells))
        for index, cells in columns.items()
        if all(cells) and len(set(cells)) == 2 and min(map(cells.count, set(cells))) > 1
    }


def _is_padded(table: bytes, separator: str, style: QuoteStyle) -> bool:
    """Whether a space follows most separators."""
    rows = (each.cells for each in records(table, separator, False, style))
    starts = [cell[0] == " " for cell in itertools.chain(*(row[1:] for row in rows)) if cell]
    return sum(starts) > len(starts) / 2


def _has_trailing_separator(first: Row, body: list[Row], has_header: bool, named: int) -> bool:
    width = usual_width(body) or len(first)
    ends = [row[-1].strip() for row in body or [first] if len(row) == width]
    if width < 2 or any(ends):
        return False
    if has_header:
        return len(first) == width - 1 or not first[-1].strip()
    return width == named + 1  # without names, an empty last column is a column


def _has_row_names(header: Row, body: list[Row], is_quoted: bool) -> bool:
    """Whether each row starts with a name of its own that the header lacks, as R writes them.

    A header that lacks its last name must not pass, since that would shift every column.
    """
    names = [row[0] for row in body if len(row) == len(header) + 1]
    if 2 * len(names) <= len(body) or len(set(names)) < len(names):
        return False
    if is_quoted:
        return True
    is_key = re.search(r"(?i:(\b|_)(id|key|time\w*|ts|date))$|[a-z]I[dD]$", header[0].strip())
    return len(names) > 1 and not is_key and not any(re.search(r"\d[.:]\d", n) for n in names)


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
