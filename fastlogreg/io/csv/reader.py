"""Reading a delimited file in blocks of whole rows."""

import io
import math
from collections.abc import Iterator

from fastlogreg import limits
from fastlogreg.io.chunk import ChunkTask
from fastlogreg.io.csv.blocks import UNCLOSED, Block, Layout
from fastlogreg.io.csv.dialect import infer_dialect
from fastlogreg.io.csv.quotes import end_of_rows
from fastlogreg.io.csv.segments import text_segments
from fastlogreg.io.paths import File
from fastlogreg.io.reader import FileReader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import open_text

BLOCK_BYTES = 3 << 20
SNIFFED_BYTES = 1 << 15
SNIFFED_LINES = 30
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
        start = start.replace(b"\r", b"\n") if self.ends_in_returns else start
        more = start
        while more and start.count(b"\n") < SNIFFED_LINES and len(start) < limits.MAX_ROW_BYTES:
            start += (more := self._read(len(start)))
        self.dialect = request.last_dialect
        if not (self.dialect and self.dialect.header and self.dialect.preamble) or not (
            start.startswith(self.dialect.preamble) and self.dialect.preamble.endswith(b"\n")
        ):
            whole_lines = (more and start[: start.rfind(b"\n") + 1]) or start
            self.dialect = infer_dialect(whole_lines, request.run, request.expected, request.label)
            request.last_dialect = self.dialect if self.dialect.names else None
        self.names = self.dialect.names
        self.rest = start[len(self.dialect.preamble) :]
        self.lines_before = self.dialect.preamble.count(b"\n")
        if not file.chunks[0] and (not file.span or file.span.start == len(self.dialect.preamble)):
            self.request.passed_over["title or blank line"] += self.dialect.titles
        if file.span:
            raw.seek(file.span.start)
            self.rest = b""
            self.stop = file.span.stop
            self.lines_before = file.span.before

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        assert self.dialect is not None
        skip = self.request.run.on_bad_rows == "skip"
        layout = Layout(self.name, self.dialect, positions, skip, [self.lines_before])
        rest, wanted = self.rest, BLOCK_BYTES
        # A plain file is read again from where its last whole row ended, which spares a copy.
        rewinds = self.stream is self.raw and self.size and not self.ends_in_returns
        while more := self._read(wanted):
            text = rest + more
            size = end_of_rows(text, self.dialect)
            if size:
                yield Block(layout, text, size, self._share())
            elif len(text) > limits.MAX_ROW_BYTES:
                problem = f"{TOO_LONG}, or {UNCLOSED}" if b'"' in text else TOO_LONG
                raise Block(layout, text, 0, None).error(0, problem)
            rest, wanted = text[size:], BLOCK_BYTES if size else len(text)
            if rewinds and size:
                self.raw.seek(-len(rest), io.SEEK_CUR)
                rest = b""
        if rest:
            rest = rest if rest.endswith(b"\n") else rest + b"\n"
            yield Block(layout, rest, len(rest), self._share())

    @staticmethod
    def recognizes(start: bytes) -> bool:
        return True

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        assert self.dialect is not None
        if self.stream is self.raw and not self.ends_in_returns:
            return list(text_segments(self.raw, self.dialect, start, stop, size))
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

    def _share(self) -> float | None:
        return self.raw.tell() / self.size if self.size else None
