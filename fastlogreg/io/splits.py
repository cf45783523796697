"""Splits: the parts of a file that can be read alone, and so by different workers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fastlogreg.io.keys import KeyTree
from fastlogreg.io.paths import File, Span

MAX_SEGMENT_BYTES = 1 << 22  # so that counting its lines stays in the processor's cache


class Segment(NamedTuple):
    """A part of a file as its reader found it, without knowing what comes before.

    In text it is whole lines, which are whole rows unless a quoted field runs over an end.
    """

    bounds: tuple[int, int] | None  # in the format's own unit; None for the whole file
    rows: int  # or lines; an estimate will do for a whole file
    ends_row: bool = True  # provided that it starts one
    is_certain: bool = True  # `ends_row` holds even if it does not
    is_header: bool = False  # it holds no data
    keys: KeyTree | None = None  # of JSON, whose columns are those of all segments


class Split(NamedTuple):
    """A part of a file that starts and ends between rows."""

    file: File
    rows: int  # roughly


def splits_of(file: File, segments: Iterable[Segment]) -> Iterator[Split]:
    """Join a file's segments, cutting only where a row is known to end."""
    start, stop, before, rows = None, 0, 0, 0
    for segment in segments:
        if segment.bounds is None:
            yield Split(file, segment.rows)
        elif segment.is_header:
            before += segment.rows
        else:
            first, stop = segment.bounds
            start = first if start is None else start
            rows += segment.rows
            if segment.ends_row and (segment.is_certain or first == start):
                yield Split(replace(file, span=Span(start, stop, before)), rows)
                start, before, rows = None, before + rows, 0
    if start is not None:
        yield Split(replace(file, span=Span(start, stop, before)), rows)
