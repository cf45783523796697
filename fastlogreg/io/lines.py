"""Reading text in blocks of whole lines: what CSV, JSON lines and the sparse formats share."""

import codecs
import io
import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastlogreg import limits
from fastlogreg.io.chunk import RowError
from fastlogreg.io.paths import File
from fastlogreg.io.reader import FileReader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import MAX_SEGMENT_BYTES, Segment
from fastlogreg.io.streams import Contents

BLOCK_BYTES = 6 << 20  # each costs about a millisecond of Python
SNIFFED_BYTES = 1 << 15
ESTIMATED_BYTES = 8 << 20
COUNTED_BYTES = 1 << 20  # at a time, so that the comparison stays in the cache
LONGEST_SEGMENT = MAX_SEGMENT_BYTES + limits.MAX_ROW_BYTES
TOO_LONG = f"the row is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB"


class LineBlock:
    """Whole lines of a file: the first `size` bytes of `text`, and `data` as an array.

    Whoever parses a block calls `set_line_count`, so that later blocks can name their lines.
    """

    def __init__(
        self, name: str, line_counts: list[int], text: bytes, size: int, progress: float | None
    ) -> None:
        self.name, self.text, self.size, self.progress = name, text, size, progress
        self.data = np.frombuffer(text, np.uint8, size)
        self.line_counts, self.number = line_counts, len(line_counts)
        line_counts.append(0)

    def set_line_count(self, lines: int | None = None) -> int:
        """Record and return the number of lines, which are counted unless the parser knows."""
        self.line_counts[self.number] = count_lines(self.data) if lines is None else lines
        return self.line_counts[self.number]

    def place(self, line: int) -> str:
        """The file and line for a message, from a line of this block, counted from 0."""
        return f"{self.name}, line {sum(self.line_counts[: self.number]) + line + 1}"

    def error(self, line: int, problem: str) -> RowError:
        """An error on a line of this block, counted from 0."""
        return RowError(lambda: self.place(line), problem)


class LineReader(FileReader):
    """A text format with a row on each line. A subclass sets `names` and parses `blocks`.

    `start` is the file's first text, even where only a span of it is to be read.
    """

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        self.stop: int | None = None
        start = self.stream.read(SNIFFED_BYTES)
        self.ends_in_returns = b"\n" not in start and b"\r" in start[:-1]  # as on old Macs
        self.start = start.replace(b"\r", b"\n") if self.ends_in_returns else start
        self.preamble = codecs.BOM_UTF8 if start.startswith(codecs.BOM_UTF8) else b""

    @property
    def is_plain(self) -> bool:
        """Whether a position in the text is the same position in a file that can seek."""
        return self.stream is self.raw and bool(self.file.size) and not self.ends_in_returns

    def sample(self, size: int) -> bytes:
        """The file's first lines, of at least `size` bytes if it has them. Call before `blocks`."""
        while self.start.rfind(b"\n") + 1 < size and len(self.start) < size + limits.MAX_ROW_BYTES:
            if not (more := self._read(len(self.start))):
                return ended(self.start[len(self.preamble) :])
            self.start += more
        return self.start[len(self.preamble) : self.start.rfind(b"\n") + 1]

    def blocks(self, block_bytes: int | None = None) -> Iterator[LineBlock]:
        """The lines of the file or of its span, without a byte order mark. Each ends in `\\n`."""
        rest, lines = self.start[len(self.preamble) :], self.preamble.count(b"\n")
        if span := self.file.span:
            self.raw.seek(span.start)
            rest, lines, self.stop = b"", span.before, span.stop
        line_counts = [lines]
        wanted = block_bytes = block_bytes or BLOCK_BYTES
        while more := self._read(wanted):
            text = rest + more
            if size := self._whole_rows(text):
                yield LineBlock(self.name, line_counts, text, size, self._fraction())
            elif len(text) > limits.MAX_ROW_BYTES:
                block = LineBlock(self.name, line_counts, text, 0, None)
                raise block.error(0, self._too_long(text))
            rest, wanted = text[size:], block_bytes if size else len(text)
            if self.is_plain and size:  # reading the rest again spares a copy of the next block
                self.raw.seek(-len(rest), io.SEEK_CUR)
                rest = b""
        yield from self._last_blocks(ended(rest), line_counts)

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        if not self.is_plain:
            return [] if start else [Segment(None, self._estimate_rows())]
        header = Segment((0, len(self.preamble)), self.preamble.count(b"\n"), is_header=True)
        cuts = self._cuts({self._next_line(at) for at in [*range(start, stop, size), stop]})
        return [header] * (not start) + [self._segment(*ends) for ends in itertools.pairwise(cuts)]

    def _whole_rows(self, text: bytes) -> int:
        """The length of the whole rows that some text starts with."""
        return text.rfind(b"\n") + 1

    def _too_long(self, text: bytes) -> str:
        return TOO_LONG

    def _last_blocks(self, text: bytes, line_counts: list[int]) -> Iterator[LineBlock]:
        if text:
            yield LineBlock(self.name, line_counts, text, len(text), self._fraction())

    def _cuts(self, line_starts: set[int]) -> list[int]:
        """Where segments end, in order."""
        return sorted(line_starts)

    def _next_line(self, at: int) -> int:
        """The first start of a line of data from a position on, or the end of the file."""
        if at <= len(self.preamble):
            return len(self.preamble)
        self.raw.seek(at - 1)
        while (line := self.raw.readline(COUNTED_BYTES)) and not line.endswith(b"\n"):
            pass
        return self.raw.tell()

    def _segment(self, start: int, stop: int) -> Segment:
        if stop - start > LONGEST_SEGMENT:  # reading it will name the long row
            return Segment((start, stop), 1, ends_row=False, is_certain=False)
        self.raw.seek(start)
        text = self.raw.read(stop - start)
        lines = count_lines(np.frombuffer(text, np.uint8)) + (not text.endswith(b"\n"))
        return Segment((start, stop), lines, *self._ends_row(text))

    def _ends_row(self, text: bytes) -> tuple[bool, bool]:
        """`Segment.ends_row` and `is_certain` for the lines that were just read."""
        return True, True

    def _estimate_rows(self) -> int:
        """The rows of a compressed file, judged by how much of it the first lines take up."""
        text = self.start[len(self.preamble) :] + self._read(ESTIMATED_BYTES)
        lines = text.count(b"\n") + 1
        if len(text) < ESTIMATED_BYTES or not self.file.size:
            return lines
        return math.ceil(lines * self.file.size / self.raw.tell())

    def _read(self, size: int) -> bytes:
        if self.stop is not None:
            size = min(size, self.stop - self.raw.tell())
        text = self.stream.read(size)
        return text.replace(b"\r", b"\n") if self.ends_in_returns else text

    def _fraction(self) -> float | None:
        return self.raw.tell() / self.file.size if self.file.size else None


def count_lines(data: np.ndarray) -> int:
    """The number of line feeds in some bytes. Unlike `bytes.count`, it lets other threads run."""
    parts = (data[at : at + COUNTED_BYTES] for at in range(0, len(data), COUNTED_BYTES))
    return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)


def ended(text: bytes) -> bytes:
    """Text whose last line, if it has any, ends in a line feed."""
    return text if text.endswith(b"\n") or not text else text + b"\n"
