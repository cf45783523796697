"""Reading a delimited file in blocks of whole rows."""

from collections.abc import Iterator

import numpy as np

from fastlogreg import limits
from fastlogreg.io.chunk import ChunkTask
from fastlogreg.io.csv.blocks import BlockContext, CsvBlock, LastBlock
from fastlogreg.io.csv.dialect import Dialect, infer_dialect
from fastlogreg.io.csv.footer import FOOTER_BYTES, footer_start
from fastlogreg.io.csv.preamble import PREAMBLE_LINES
from fastlogreg.io.csv.quotes import UNCLOSED
from fastlogreg.io.csv.rows import RowFinder
from fastlogreg.io.lines import BLOCK_BYTES, TOO_LONG, LineBlock, LineReader, ended
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.streams import Contents

SNIFFED_LINES = PREAMBLE_LINES + 60
FEWEST_LINES = 30  # will do, where lines are long
AMPLE_BYTES = 1 << 17
AHEAD_BYTES = 1 << 14  # past a segment, to see whether its last quote is a stray one


class CsvReader(LineReader):
    """Reads delimited text of any dialect."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        sample = self._first_lines()
        self.dialect = dialect = self._dialect_of(sample)
        self.names, self.preamble = dialect.names, dialect.preamble
        self.finder = RowFinder(dialect, request.run, ended(sample[len(dialect.preamble) :]))
        self.footer: LineBlock | None = None  # the last lines, once read, if they could be one
        if not file.chunks[0] and (not file.span or file.span.start == len(dialect.preamble)):
            request.passed_over["title or blank line"] += dialect.titles
            request.passed_over["rule"] += bool(dialect.rule)

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        context = BlockContext(self.dialect, self.finder, positions, self.request.skips)
        for block in self.blocks(BLOCK_BYTES):
            yield (LastBlock if block is self.footer else CsvBlock)(context, block)

    def _first_lines(self) -> bytes:
        """Read on until there are enough whole lines to tell the dialect by."""
        while len(self.start) < limits.MAX_ROW_BYTES and self.start.count(b"\n") < (
            SNIFFED_LINES if len(self.start) < AMPLE_BYTES else FEWEST_LINES
        ):
            if not (more := self._read(len(self.start))):
                return self.start
            self.start += more
        return self.start[: self.start.rfind(b"\n") + 1] or self.start

    def _dialect_of(self, sample: bytes) -> Dialect:
        request, last = self.request, self.request.last_dialect
        is_reusable = last and last.header and last.fits and last.preamble.endswith(b"\n")
        if last and is_reusable and sample.startswith(last.preamble):
            return last
        dialect = infer_dialect(sample, request.run, request.expected, request.label)
        request.last_dialect = dialect if dialect.names else None
        return dialect

    def _whole_rows(self, text: bytes) -> int:
        # What could be a footer waits until it is known whether rows follow.
        return self.finder.whole_rows(text, footer_start(text, text.rfind(b"\n") + 1, self.dialect))

    def _too_long(self, text: bytes) -> str:
        return f"{TOO_LONG}, or {UNCLOSED}" if b'"' in text else TOO_LONG

    def _last_blocks(self, text: bytes, line_counts: list[int]) -> Iterator[LineBlock]:
        is_last = self.stop is None or self.stop >= (self.file.size or 0)
        size = footer_start(text, len(text), self.dialect) if is_last and text else len(text)
        size = size if size == len(text) else self.finder.row_start(text, size)
        yield from super()._last_blocks(text[:size], line_counts)
        if size < len(text):
            [self.footer] = super()._last_blocks(text[size:], line_counts)
            yield self.footer

    def _cuts(self, line_starts: set[int]) -> list[int]:
        """A footer stays with the row above it, so that one reader sees all of it."""
        size, first_row = self.file.size or 0, len(self.preamble)
        if max(line_starts) < size - FOOTER_BYTES:
            return sorted(line_starts)
        at = self.raw.seek(max(size - 2 * FOOTER_BYTES, first_row))
        tail = self.raw.read(size - at)
        footer = at + footer_start(tail, len(tail), self.dialect)
        return sorted({size if cut >= footer and cut > first_row else cut for cut in line_starts})

    def _ends_row(self, text: bytes) -> tuple[bool, bool]:
        if self.finder.is_plain(text, size := len(text)):
            return True, False
        text += self.raw.read(AHEAD_BYTES)
        lines = np.frombuffer(text, np.uint8, text.rfind(b"\n") + 1)
        ends, is_certain = self.finder.row_ends(lines, size)
        return size in ends, is_certain
