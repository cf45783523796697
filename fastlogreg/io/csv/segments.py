"""Where plain delimited text may be cut between lines, and whether rows end there too."""

import io
import itertools
from collections.abc import Iterator

import numpy as np

from fastlogreg import limits
from fastlogreg.io.csv import quotes
from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.io.csv.scanner import NEWLINE
from fastlogreg.io.splits import MAX_SEGMENT_BYTES, Segment

BLOCK_BYTES = 1 << 20


def text_segments(
    raw: io.BufferedReader, dialect: Dialect, start: int, stop: int, size: int
) -> Iterator[Segment]:
    """The lines that start in a range of bytes, in segments of about `size` bytes."""
    preamble = dialect.preamble
    if not start:
        yield Segment((0, len(preamble)), preamble.count(b"\n"), is_header=True)
    marks = {_next_line(raw, len(preamble), at) for at in [*range(start, stop, size), stop]}
    for ends in itertools.pairwise(sorted(marks)):
        yield _segment(raw, dialect, *ends)


def _next_line(raw: io.BufferedReader, first_row: int, at: int) -> int:
    """The first start of a line of data from a position on, or the end of the file."""
    if at <= first_row:
        return first_row
    raw.seek(at - 1)
    while (line := raw.readline(BLOCK_BYTES)) and not line.endswith(b"\n"):
        pass
    return raw.tell()


def _segment(raw: io.BufferedReader, dialect: Dialect, start: int, stop: int) -> Segment:
    if stop - start > MAX_SEGMENT_BYTES + limits.MAX_ROW_BYTES:  # reading it will name the long row
        return Segment((start, stop), 1, ends_row=False, is_certain=False)
    raw.seek(start)
    text = raw.read(stop - start)
    data = np.frombuffer(text, np.uint8)
    blocks = (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))
    lines = sum(int(np.count_nonzero(block == NEWLINE)) for block in blocks)
    if not text.endswith(b"\n"):
        lines += 1
    if b'"' not in text:
        return Segment((start, stop), lines, ends_row=True, is_certain=False)
    separator = ord(dialect.separator)
    outside = quotes.last_closing(data, separator)
    end = quotes.walk(data, outside, separator, dialect.padded)[0]
    return Segment((start, stop), lines, ends_row=end == len(data), is_certain=outside > 0)
