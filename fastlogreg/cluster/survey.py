"""Finding where files may be cut: between row groups, or between rows of plain text."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.cluster.connection import Cluster
from fastlogreg.cluster.shares import Unit
from fastlogreg.errors import DataError, OptionError
from fastlogreg.jobs.examples import Data
from fastlogreg.sources import quotes
from fastlogreg.sources.delimited import DelimitedReader
from fastlogreg.sources.failures import reading
from fastlogreg.sources.parquet import ParquetReader
from fastlogreg.sources.paths import File, Span, find_files, is_paths
from fastlogreg.sources.request import Request
from fastlogreg.sources.scanner import NEWLINE
from fastlogreg.sources.table import open_reader

SEGMENTS_A_SHARE = 64
LEAST_BYTES, MOST_BYTES = 1 << 12, 1 << 25  # of a segment
SEGMENTS_A_TASK = 8
BLOCK_BYTES = 1 << 20


class Segment(NamedTuple):
    """Whole lines of plain text. They are whole rows unless a quoted field runs over an end."""

    start: int
    stop: int
    lines: int
    ends_row: bool  # if it starts one
    is_certain: bool  # `ends_row` holds even if it does not


def files_of(data: Data) -> list[File]:
    """The files, as any worker can open them."""
    fix = "pass paths, or run on this machine with scheduler=None"
    if not is_paths(data.source):
        raise OptionError(f"workers read their own rows, so none can come from memory; {fix}")
    if isinstance(data.y, np.ndarray) or data.sample_weight is not None:
        raise OptionError("on a cluster, labels and weights must be columns of the files")
    files = find_files(data.source)
    for file in files:
        if file.size is None:
            raise OptionError(f"workers cannot read {file.name}, which is a pipe; name files")
    return [replace(file, folder=os.getcwd()) for file in files]


def survey(cluster: Cluster, files: list[File], request: Request) -> Iterator[Unit]:
    """The smallest parts of the input that can be read alone, in order, as they are found."""
    total = sum(file.size or 0 for file in files)
    size = min(max(total // (cluster.shares * SEGMENTS_A_SHARE), LEAST_BYTES), MOST_BYTES)
    step = size * SEGMENTS_A_TASK
    tasks = [
        [
            cluster.submit(examine, file=file, request=request, start=start, size=size)
            for start in range(0, file.size or 0, step)
        ]
        for file in files
    ]
    is_empty = True
    for file, futures in zip(files, tasks, strict=True):
        found = (part for future in futures for part in future.result())
        for first in found:
            units = _at_safe_cuts(file, first, found) if type(first) is Segment else [first]
            for unit in units:
                if unit.rows:
                    is_empty = False
                    yield unit
    if is_empty:
        raise DataError(f"{files[0].name}: the input is empty, with no rows")


def examine(file: File, request: Request, start: int, size: int) -> list[Unit] | list[Segment]:
    assert file.size is not None
    reader: Any = open_reader(file, replace(request))
    with contextlib.closing(reader), reading(file.name):
        if not reader.names:
            return []
        if isinstance(reader, ParquetReader):
            return [] if start else list(_row_groups(file, reader))
        if reader.stream is not reader.raw or reader.ends_in_returns:
            return [] if start else [Unit(file, _guess_rows(reader, file.size))]
        return list(_segments(reader, start, min(start + size * SEGMENTS_A_TASK, file.size), size))


def _row_groups(file: File, reader: ParquetReader) -> Iterator[Unit]:
    before = 0
    for index in range(reader.metadata.num_row_groups):
        rows = reader.metadata.row_group(index).num_rows
        yield Unit(replace(file, span=Span(index, index + 1, before)), rows)
        before += rows


def _guess_rows(reader: DelimitedReader, size: int) -> int:
    """From how much of a packed file its first lines take up."""
    text = reader.rest + reader.stream.read(8 * BLOCK_BYTES)
    lines = max(text.count(b"\n"), text.count(b"\r")) + 1
    return lines if len(text) < 8 * BLOCK_BYTES else math.ceil(lines * size / reader.raw.tell())


def _segments(reader: DelimitedReader, start: int, stop: int, size: int) -> Iterator[Segment]:
    """A file's first is its preamble."""
    assert reader.dialect is not None
    if not start:
        preamble = reader.dialect.preamble
        yield Segment(0, len(preamble), preamble.count(b"\n"), ends_row=True, is_certain=True)
    marks = {_next_line(reader, at) for at in [*range(start, stop, size), stop]}
    for ends in itertools.pairwise(sorted(marks)):
        yield _segment(reader, *ends)


def _next_line(reader: DelimitedReader, at: int) -> int:
    """The first start of a line of data from a position on, or the end of the file."""
    assert reader.dialect is not None
    if at <= len(reader.dialect.preamble):
        return len(reader.dialect.preamble)
    reader.raw.seek(at - 1)
    while (line := reader.raw.readline(BLOCK_BYTES)) and not line.endswith(b"\n"):
        pass
    return reader.raw.tell()


def _segment(reader: DelimitedReader, start: int, stop: int) -> Segment:
    assert reader.dialect is not None
    if stop - start > MOST_BYTES + limits.MAX_ROW_BYTES:  # reading it will name the long row
        return Segment(start, stop, 1, ends_row=False, is_certain=False)
    reader.raw.seek(start)
    text = reader.raw.read(stop - start)
    data = np.frombuffer(text, np.uint8)
    blocks = (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))
    lines = sum(int(np.count_nonzero(block == NEWLINE)) for block in blocks)
    if not text.endswith(b"\n"):
        lines += 1
    if b'"' not in text:
        return Segment(start, stop, lines, ends_row=True, is_certain=False)
    separator = ord(reader.dialect.separator)
    outside = quotes.last_closing(data, separator)
    end = quotes.walk(data, outside, separator, reader.dialect.padded)[0]
    return Segment(start, stop, lines, ends_row=end == len(data), is_certain=outside > 0)


def _at_safe_cuts(file: File, preamble: Segment, segments: Iterator[Segment]) -> Iterator[Unit]:
    """A cut is made only where a row is known to end. Other segments are joined to the next."""
    start, before, lines = preamble.stop, preamble.lines, 0
    for segment in segments:
        lines += segment.lines
        is_safe = segment.ends_row and (segment.is_certain or segment.start == start)
        if is_safe:
            yield Unit(replace(file, span=Span(start, segment.stop, before)), lines)
            start, before, lines = segment.stop, before + lines, 0
    if lines:
        yield Unit(replace(file, span=Span(start, segment.stop, before)), lines)
