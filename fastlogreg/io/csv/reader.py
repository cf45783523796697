"""Reading a delimited file in blocks of whole rows."""

import io
import math
from collections.abc import Iterator

from fastlogreg import limits
from fastlogreg.io.chunk import ChunkTask
from fastlogreg.io.csv.blocks import BlockContext, CsvBlock, LastBlock
from fastlogreg.io.csv.dialect import Dialect, infer_dialect
from fastlogreg.io.csv.footer import footer_start
from fastlogreg.io.csv.preamble import PREAMBLE_LINES
from fastlogreg.io.csv.quotes import UNCLOSED
from fastlogreg.io.csv.rows import RowFinder
from fastlogreg.io.csv.segments import text_segments
from fastlogreg.io.paths import File
from fastlogreg.io.reader import FileReader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import open_text

BLOCK_BYTES = 3 << 20
SNIFFED_BYTES = 1 << 15
SNIFFED_LINES = PREAMBLE_LINES + 60
FEWEST_LINES = 30  # will do, where lines are long
AMPLE_BYTES = 1 << 17
ESTIMATED_BYTES = 8 << 20
TOO_LONG = f"the row is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB"


class CsvReader(FileReader):
    """Reads delimited text of any dialect and compression."""

    def __init__(self, file: File, raw: io.BufferedReader, request: ReadRequest) -> None:
        super().__init__(file, raw, request)
        self.size = file.size
        self.stream = open_text(raw, request.run.encoding)
        self.stop: int | None = None
        start = self.stream.read(SNIFFED_BYTES)
        self.ends_in_returns = b"\n" not in start and b"\r" in start[:-1]  # as on old Macs
        start, sample = self._sampled(
            start.replace(b"\r", b"\n") if self.ends_in_returns else start
        )
        self.dialect = dialect = self._dialect_of(sample)
        self.names = dialect.names
        body = sample[len(dialect.preamble) :]
        self.finder = RowFinder(dialect, request.run, _ended(body) if body else body)
        self.rest = start[len(dialect.preamble) :]
        self.lines_before = dialect.preamble.count(b"\n")
        if not file.chunks[0] and (not file.span or file.span.start == len(dialect.preamble)):
            request.passed_over["title or blank line"] += dialect.titles
            request.passed_over["rule"] += bool(dialect.rule)
        if file.span:
            raw.seek(file.span.start)
            self.rest = b""
            self.stop = file.span.stop
            self.lines_before = file.span.before

    def _sampled(self, start: bytes) -> tuple[bytes, bytes]:
        """Read on until there is a sample. Returns all that was read, and its whole lines."""
        while len(start) < limits.MAX_ROW_BYTES and start.count(b"\n") < (
            SNIFFED_LINES if len(start) < AMPLE_BYTES else FEWEST_LINES
        ):
            if not (more := self._read(len(start))):
                return start, start
            start += more
        return start, start[: start.rfind(b"\n") + 1] or start

    def _dialect_of(self, sample: bytes) -> Dialect:
        request, last = self.request, self.request.last_dialect
        is_reusable = last and last.header and last.fits and last.preamble.endswith(b"\n")
        if last and is_reusable and sample.startswith(last.preamble):
            return last
        dialect = infer_dialect(sample, request.run, request.expected, request.label)
        request.last_dialect = dialect if dialect.names else None
        return dialect

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        skip = self.request.run.on_bad_rows == "skip"
        finder, dialect = self.finder, self.dialect
        context = BlockContext(self.name, dialect, finder, positions, skip, [self.lines_before])
        rest, wanted = self.rest, BLOCK_BYTES
        # A plain file is read again from where its last whole row ended, which spares a copy.
        rewinds = self.stream is self.raw and self.size and not self.ends_in_returns
        while more := self._read(wanted):
            text = rest + more
            # What could be a footer waits until it is known whether rows follow.
            size = finder.whole_rows(text, footer_start(text, text.rfind(b"\n") + 1, dialect))
            if size:
                yield CsvBlock(context, text, size, self._fraction())
            elif len(text) > limits.MAX_ROW_BYTES:
                problem = f"{TOO_LONG}, or {UNCLOSED}" if b'"' in text else TOO_LONG
                raise CsvBlock(context, text, 0, None).error(0, problem)
            rest, wanted = text[size:], BLOCK_BYTES if size else len(text)
            if rewinds and size:
                self.raw.seek(-len(rest), io.SEEK_CUR)
                rest = b""
        if not rest:
            return
        rest = _ended(rest)
        is_last = self.stop is None or self.stop >= (self.size or 0)
        size = footer_start(rest, len(rest), dialect) if is_last else len(rest)
        size = size if size == len(rest) else finder.row_start(rest, size)
        if size:
            yield CsvBlock(context, rest, size, self._fraction())
        if size < len(rest):
            yield LastBlock(context, rest[size:], len(rest) - size, self._fraction())

    @staticmethod
    def recognizes(start: bytes) -> bool:
        return True

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        if self.stream is self.raw and not self.ends_in_returns:
            return list(text_segments(self.raw, self.finder, self.size or 0, start, stop, size))
        return [] if start else [Segment(None, self._estimate_rows())]

    def _estimate_rows(self) -> int:
        """From how much of a compressed file its first lines take up."""
        text = self.rest + self.stream.read(ESTIMATED_BYTES)
        lines = max(text.count(b"\n"), text.count(b"\r")) + 1
        if len(text) < ESTIMATED_BYTES or not self.size:
            return lines
        return math.ceil(lines * self.size / self.raw.tell())

    def _read(self, size: int) -> bytes:
        text = self.stream.read(
            size if self.stop is None else min(size, self.stop - self.raw.tell())
        )
        return text.replace(b"\r", b"\n") if self.ends_in_returns else text

    def _fraction(self) -> float | None:
        return self.raw.tell() / self.size if self.size else None


def _ended(text: bytes) -> bytes:
    return text if text.endswith(b"\n") else text + b"\n"
