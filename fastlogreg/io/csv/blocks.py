"""From a block of whole CSV rows to a chunk, by the fastest of three ways that is right for it.

The scanner takes plain blocks. pyarrow takes any regular block. Python's `csv` takes the rest a
row at a time, with each row's line: wrong widths, repeated headers, footers, alignment.
"""

import codecs
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, Spans
from fastlogreg.io.csv.dialect import Dialect, why_not_utf8
from fastlogreg.io.csv.footer import footer_kinds
from fastlogreg.io.csv.grammar import LOOSE, OPEN
from fastlogreg.io.csv.quotes import UNCLOSED, Row, records
from fastlogreg.io.csv.rows import RowFinder, Rows
from fastlogreg.io.csv.scanner import NEWLINE, RETURN, scan
from fastlogreg.io.headers import fold
from fastlogreg.io.lines import LineBlock

NEARBY_BYTES = 512  # around a byte that is not UTF-8, to tell text from binary data


@dataclass
class BlockContext:
    """What the blocks of one file share."""

    dialect: Dialect
    finder: RowFinder
    positions: list[int]
    skip_bad_rows: bool


class CsvBlock:
    """A block of whole rows. Calling it parses them."""

    def __init__(self, context: BlockContext, lines: LineBlock) -> None:
        self.context, self.dialect, self.finder = context, context.dialect, context.finder
        self.lines, self.text, self.size, self.data = lines, lines.text, lines.size, lines.data

    def __call__(self) -> Chunk:
        dialect = self.dialect
        # In a single column an empty cell and a blank line look alike.
        regular = dialect.separator != " " and dialect.width > 1
        regular = regular and not (dialect.rule and self._holds(dialect.rule))
        spans, is_ascii = scan(self.data, dialect)
        if not is_ascii:
            self._check_encoding()
            regular = regular and not self._holds(b"\n" + codecs.BOM_UTF8)
            regular = regular and not self.text.startswith(codecs.BOM_UTF8)
        if regular and spans and not self._has_escapes() and (chunk := self._scanned(spans)):
            return chunk
        regular = regular and not (dialect.padded or self._repeats_header())
        return (regular and self._with_pyarrow()) or self._row_by_row()

    def _locate(self, row: int) -> str:
        return self.lines.place(next(itertools.islice(self._rows(Counter()), row, None))[0])

    def _holds(self, text: bytes) -> bool:
        return self.text.find(text, 0, self.size) >= 0

    def _repeats_header(self) -> bool:
        header = self.dialect.header_line.lower()
        return bool(header) and header in self.text[: self.size].lower()

    def _has_escapes(self) -> bool:
        r"""Whether the block has an escape other than `\N`, which stays as it is."""
        escape = self.finder.styles[0].escape.encode()
        pattern = re.compile(re.escape(escape) + b"[^N]")
        return bool(escape and pattern.search(self.text, 0, self.size))

    def _check_encoding(self) -> None:
        try:
            str(memoryview(self.text)[: self.size], "utf-8")
        except UnicodeDecodeError as error:
            problem = why_not_utf8(self.text[error.start : error.start + NEARBY_BYTES])
            raise self.lines.error(self.text.count(b"\n", 0, error.start), problem) from None

    @functools.cached_property
    def _found(self) -> Rows:
        rows = self.finder.find(self.data)
        self.lines.set_line_count()
        for row in np.flatnonzero(rows.grades == OPEN)[:1]:
            raise self.lines.error(self.text.count(b"\n", 0, rows.bounds[row]), UNCLOSED)
        return rows

    def _chunk(self, rows: int, cells: list[int] | list[pa.Array], spans: Spans | None) -> Chunk:
        point = self.dialect.point
        return Chunk(rows, [*cells], self._locate, spans, point=point, progress=self.lines.progress)

    def _scanned(self, spans: Spans) -> Chunk | None:
        step = spans.stride // self.dialect.width
        if self.dialect.trailing:
            last = spans.stride - step
            starts = spans.bounds[last :: spans.stride]
            ends = spans.bounds[last + 1 :: spans.stride]
            if (ends - starts > spans.gap).any():
                return None
        rows = self.lines.set_line_count(len(spans.bounds) // spans.stride)
        return self._chunk(rows, [step * field for field in self.context.positions], spans)

    def _in_one_style(self) -> bytes | memoryview | None:
        """The block with the few rows of other styles respelled in the first one."""
        rows, separator = self._found, self.dialect.separator
        styles = self.finder.styles
        # pyarrow and `csv` differ on an escape that follows a closing quote.
        odd = np.flatnonzero((rows.styles > 0) | ((rows.grades == LOOSE) & bool(styles[0].escape)))
        if not (len(odd) or styles[0].escape):
            return self.data.data
        if len(odd) and not styles[0].quote:
            return None
        parts, done = [], 0
        for row in odd.tolist():
            start, end = rows.bounds[row : row + 2]
            cells = next(records(self.text[start:end], separator, False, styles[rows.styles[row]]))
            parts.append(styles[0].normalized(self.text[done:start], separator))
            parts.append(styles[0].spelled(cells.cells, separator))
            done = end
        return b"".join([*parts, styles[0].normalized(self.text[done : self.size], separator)])

    def _with_pyarrow(self) -> Chunk | None:
        from pyarrow import csv

        if (text := self._in_one_style()) is None:
            return None
        style = self.finder.styles[0]
        names = [str(field) for field in range(self.dialect.width)]
        checked = [*self.context.positions, *[len(names) - 1] * self.dialect.trailing]
        try:
            table = csv.read_csv(
                pa.py_buffer(text),
                csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
                csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    quote_char=style.quote or False,
                    escape_char=style.escape or False,
                    newlines_in_values=True,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[field] for field in checked] or names[:1],
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        if self.dialect.trailing and arrays.text_buffers(columns[-1])[1][-1]:
            return None
        chunk = self._chunk(len(table), columns[: len(self.context.positions)], None)
        blanks = np.isin(self.data[self._found.bounds[:-1]], (NEWLINE, RETURN))
        chunk.passed_over += Counter({"blank line": int(np.count_nonzero(blanks))})
        return chunk

    def _split(self, text: bytes, rows: Rows) -> Iterator[tuple[int, Row]]:
        """Each row's line and cells. A run of one style goes to one parser."""
        changes = np.flatnonzero(np.diff(rows.styles, prepend=-1, append=-1)).tolist()
        lines = 0
        for first, last in itertools.pairwise(changes):
            run = text[rows.bounds[first] : rows.bounds[last]]
            style = self.finder.styles[rows.styles[first]]
            found = records(run, self.dialect.separator, self.dialect.padded, style)
            ends = rows.bounds[first : last + 1].tolist()
            for record, (start, end) in zip(found, itertools.pairwise(ends), strict=True):
                yield lines, record.cells
                lines += text.count(b"\n", start, end)

    def _footer(self) -> dict[int, str]:
        return {}

    def _rows(self, passed_over: Counter[str]) -> Iterator[tuple[int, Row]]:
        """The rows of data with their lines. The others are counted."""
        dialect, footer = self.dialect, self._footer()
        header = [fold(name).strip('"') for name in dialect.header]
        rules = [
            each.cells
            for each in records(dialect.rule, dialect.separator, dialect.padded, dialect.styles[0])
        ]
        for place, (line, row) in enumerate(self._split(self.text, self._found)):
            if not row or (len(row) == 1 and row[0].isspace()):  # a lone `""` is a row
                passed_over["blank line"] += 1
            elif header and all(
                fold(cell).strip('"') == name
                for cell, name in itertools.zip_longest(row, header, fillvalue="")
            ):
                passed_over["repeated header"] += 1
            elif row in rules:
                passed_over["rule"] += 1
            elif place in footer:
                passed_over[footer[place]] += 1
            else:
                yield line, row

    def _wrong_width(self, found: int) -> str:
        width = len(self.dialect.names)
        problem = f"expected {width} fields but found {found}"
        if self.dialect.fits:
            return f"{problem}; fix it, or use --on-bad-rows skip"
        option = "--header --columns" if self.dialect.header_line else "--columns"
        fix = f"check --sep and --quote, or name every field with {option}"
        return f"{problem}, and most rows do not fit; {fix}"

    def _row_by_row(self) -> Chunk:
        passed_over: Counter[str] = Counter()
        width = len(self.dialect.names)
        positions = self.context.positions
        cells, rejected, rows = [], [], 0
        for line, row in self._rows(passed_over):
            if self.dialect.trailing and len(row) == width + 1 and not row[-1].strip():
                row.pop()
            if len(row) != width:
                if "".join(row).strip():
                    if not self.context.skip_bad_rows:
                        raise self.lines.error(line, self._wrong_width(len(row)))
                    rejected.append(rows)
                row = [""] * width
            cells += [row[field].encode() for field in positions]
            rows += 1
        spans = Spans.of(arrays.from_bytes(cells), self.dialect.point)
        fields = list(range(len(positions)))
        chunk = self._chunk(rows, fields, spans._replace(stride=len(fields)))
        chunk.rejected, chunk.passed_over = rejected, passed_over
        return chunk


class LastBlock(CsvBlock):
    """The last lines of a file, if they could be a footer."""

    def __call__(self) -> Chunk:
        self._check_encoding()
        return self._row_by_row()

    def _footer(self) -> dict[int, str]:
        def sample() -> list[Row]:
            text = self.finder.sample
            found = self.finder.find(np.frombuffer(text, np.uint8))
            whole = np.append(found.grades, OPEN).tolist().index(OPEN)
            found = Rows(found.bounds, found.styles[:whole], found.grades[:whole])
            return [row for _, row in self._split(text, found)]

        rows = [row for _, row in self._split(self.text, self._found)]
        return footer_kinds(rows, self.dialect.width, sample)
