"""From a block of whole CSV rows to a chunk, by the fastest of three ways that is right for it.

The scanner takes plain blocks. pyarrow takes any regular block. Python's `csv` takes the rest a
row at a time, because it alone knows each row's line: wrong widths, repeated headers, alignment.
"""

import codecs
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, RowError, Spans
from fastlogreg.io.csv import quotes
from fastlogreg.io.csv.dialect import NOT_UTF8, UNCLOSED, Dialect, Row, is_blank, records
from fastlogreg.io.csv.scanner import scan
from fastlogreg.io.headers import fold


@dataclass
class Layout:
    """What the blocks of one file share."""

    name: str
    dialect: Dialect
    positions: list[int]
    skip_bad_rows: bool
    line_counts: list[int]  # of the preamble, then of each block once it is parsed

    def __post_init__(self) -> None:
        lines = self.dialect.preamble.removeprefix(codecs.BOM_UTF8).splitlines()
        named = self.dialect.separator.join(self.dialect.header).encode()
        self.header_line = lines[-1] if len(lines) > self.dialect.titles else named
        self.header_bytes = np.frombuffer(self.header_line, np.uint8)


class Block:
    def __init__(self, layout: Layout, text: bytes, size: int, progress: float | None) -> None:
        self.layout, self.dialect, self.progress = layout, layout.dialect, progress
        self.text, self.size = text, size
        self.number = len(layout.line_counts)
        layout.line_counts.append(0)

    def __call__(self) -> Chunk:
        data = np.frombuffer(self.text, np.uint8, self.size)
        # In a single column an empty cell and a blank line look alike.
        regular = self.dialect.separator != " " and self.dialect.width > 1
        spans, is_ascii = scan(data, self.dialect, self.layout.header_bytes)
        if not is_ascii:
            self._check_encoding()
            regular = regular and not self._holds(b"\n" + codecs.BOM_UTF8)
            regular = regular and not self.text.startswith(codecs.BOM_UTF8)
        if regular and spans and (chunk := self._scanned(spans)):
            return chunk
        unclosed, blanks, self.layout.line_counts[self.number] = quotes.survey(data, self.dialect)
        if unclosed >= 0:
            raise self.error(self.text.count(b"\n", 0, unclosed), UNCLOSED)
        regular = regular and not (self.dialect.padded or self._repeats_header())
        return (regular and self._with_pyarrow(data, blanks)) or self._row_by_row()

    def error(self, line: int, problem: str) -> RowError:
        return RowError(lambda: self._place(line), problem)

    def _place(self, line: int) -> str:
        before = sum(self.layout.line_counts[: self.number])
        return f"{self.layout.name}, line {before + line + 1}"

    def _locate(self, row: int) -> str:
        return self._place(next(itertools.islice(self._rows(Counter()), row, None))[0])

    def _holds(self, text: bytes) -> bool:
        return self.text.find(text, 0, self.size) >= 0

    def _repeats_header(self) -> bool:
        header = self.layout.header_line.lower()
        return bool(header) and header in self.text[: self.size].lower()

    def _check_encoding(self) -> str:
        try:
            return str(memoryview(self.text)[: self.size], "utf-8")
        except UnicodeDecodeError as error:
            raise self.error(self.text.count(b"\n", 0, error.start), NOT_UTF8) from None

    def _chunk(self, rows: int, cells: list[Any], **rest: Any) -> Chunk:
        return Chunk(
            rows, cells, self._locate, point=self.dialect.point, progress=self.progress, **rest
        )

    def _scanned(self, spans: Spans) -> Chunk | None:
        step = spans.stride // self.dialect.width
        if self.dialect.trailing:
            last = spans.stride - step
            starts = spans.bounds[last :: spans.stride]
            ends = spans.bounds[last + 1 :: spans.stride]
            if (ends - starts > spans.gap).any():
                return None
        rows = self.layout.line_counts[self.number] = len(spans.bounds) // spans.stride
        return self._chunk(rows, [step * field for field in self.layout.positions], spans=spans)

    def _with_pyarrow(self, data: np.ndarray, blanks: int) -> Chunk | None:
        from pyarrow import csv

        names = [str(field) for field in range(self.dialect.width)]
        checked = [*self.layout.positions, *[len(names) - 1] * self.dialect.trailing]
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                csv.ParseOptions(delimiter=self.dialect.separator, newlines_in_values=True),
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
        cells = columns[: len(self.layout.positions)]
        return self._chunk(len(table), cells, passed_over=+Counter({"blank line": blanks}))

    def _rows(self, passed_over: Counter[str]) -> Iterator[tuple[int, Row]]:
        header = [fold(name).strip('"') for name in self.dialect.header]
        text = self._check_encoding()
        for line, _, row in records(text, self.dialect.separator, self.dialect.padded):
            if is_blank(row):
                passed_over["blank line"] += 1
            elif header and all(
                fold(cell).strip('"') == name
                for cell, name in itertools.zip_longest(row, header, fillvalue="")
            ):
                passed_over["repeated header"] += 1
            else:
                yield line, row

    def _row_by_row(self) -> Chunk:
        passed_over: Counter[str] = Counter()
        width = len(self.dialect.names)
        positions = self.layout.positions
        cells, rejected, rows = [], [], 0
        for line, row in self._rows(passed_over):
            if self.dialect.trailing and len(row) == width + 1 and not row[-1].strip():
                row.pop()
            if len(row) != width:
                if "".join(row).strip():
                    if not self.layout.skip_bad_rows:
                        problem = f"expected {width} fields but found {len(row)}"
                        raise self.error(line, f"{problem}; mend it, or use --on-bad-rows skip")
                    rejected.append(rows)
                row = [""] * width
            cells += [row[field].encode() for field in positions]
            rows += 1
        spans = Spans.of(arrays.from_bytes(cells), self.dialect.point)
        fields = list(range(len(positions)))
        spans = spans._replace(stride=len(fields))
        return self._chunk(rows, fields, spans=spans, rejected=rejected, passed_over=passed_over)
