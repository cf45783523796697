"""Where plain delimited text may be cut between lines, and whether rows end there too."""

import io
import itertools
from collections.abc import Iterator

import numpy as np

from fastlogreg import limits
from fastlogreg.io.csv.footer import FOOTER_BYTES, footer_start
from fastlogreg.io.csv.rows import RowFinder
from fastlogreg.io.csv.scanner import NEWLINE
from fastlogreg.io.splits import MAX_SEGMENT_BYTES, Segment

BLOCK_BYTES = 1 << 20
AHEAD_BYTES = 1 << 14  # past a segment, to see whether its last quote is a stray one


def text_segments(
    raw: io.BufferedReader, finder: RowFinder, file_size: int, start: int, stop: int, size: int
) -> Iterator[Segment]:
    """The lines that start in a range of bytes, in segments of about `size` bytes."""
    preamble = finder.dialect.preamble
    if not start:
        yield Segment((0, len(preamble)), preamble.count(b"\n"), is_header=True)
    cuts = {_next_line(raw, len(preamble), at) for at in [*range(start, stop, size), stop]}
    if max(cuts) >= file_size - FOOTER_BYTES:
        # A footer stays with the row above it, so that one reader sees all of it.
        at = raw.seek(max(file_size - 2 * FOOTER_BYTES, len(preamble)))
        tail = raw.read(file_size - at)
        footer = at + footer_start(tail, len(tail), finder.dialect)
        cuts = {file_size if cut >= footer and cut > len(preamble) else cut for cut in cuts}
    for ends in itertools.pairwise(sorted(cuts)):
        yield _segment(raw, finder, *ends)


def _next_line(raw: io.BufferedReader, first_row: int, at: int) -> int:
    """The first start of a line of data from a position on, or the end of the file."""
    if at <= first_row:
        return first_row
    raw.seek(at - 1)
    while (line := raw.readline(BLOCK_BYTES)) and not line.endswith(b"\n"):
        pass
    return raw.tell()


def _segment(raw: io.BufferedReader, finder: RowFinder, start: int, stop: int) -> Segment:
    if stop - start > MAX_SEGMENT_BYTES + limits.MAX_ROW_BYTES:  # reading it will name the long row
        return Segment((start, stop), 1, ends_row=False, is_certain=False)
    raw.seek(start)
    text = raw.read(stop - start)
    data = np.frombuffer(text, np.uint8)
    blocks = (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))
    lines = sum(int(np.count_nonzero(block == NEWLINE)) for block in blocks)
    if not text.endswith(b"\n"):
        lines += 1
    if finder.is_plain(text, len(text)):
        return Segment((start, stop), lines, ends_row=True, is_certain=False)
    text += raw.read(AHEAD_BYTES)
    ends, is_certain = finder.row_ends(
        np.frombuffer(text, np.uint8, text.rfind(b"\n") + 1), len(data)
    )
    return Segment((start, stop), lines, len(data) in ends, is_certain)
