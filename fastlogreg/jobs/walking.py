"""Opening a table for a model, and working through its chunks on several threads."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from fastlogreg.errors import DataError
from fastlogreg.features.encoding import Encoding
from fastlogreg.model.model import Schema
from fastlogreg.options import Run
from fastlogreg.sources.chunk import Chunk, Piece, piece_of
from fastlogreg.sources.request import Request
from fastlogreg.sources.table import Table, is_table
from fastlogreg.system.memory import raise_thresholds
from fastlogreg.system.threads import in_order, usable_threads
from fastlogreg.system.voice import Voice

T = TypeVar("T")
CROSSED_ENTRIES = 1 << 21
BAD_ROW = "bad row"


def request_for(schema: Schema, run: Run) -> Request:
    """To read a table as the model's training data was read."""
    if schema.encoding is None:
        raise DataError(
            "this model was trained on a matrix, so it cannot read a table; pass a matrix"
        )
    if schema.layout and not run.header and not run.columns:
        run = replace(run, header=False, columns=schema.layout)
    return Request(run, schema.encoding.names, schema.label)


def open_table(source: Any, schema: Schema, run: Run, voice: Voice) -> Table:
    request = request_for(schema, run)
    if not is_table(source):
        raise DataError("this model was trained on a table; pass paths, a data frame or dicts")
    table = Table(source, request)
    columns = request.run.columns or ()
    if schema.label and schema.label in columns and schema.label not in table.header:
        voice.note(f"{table.name} is one column short, so it is read as lacking the label")
    return table


def sized_for(encoding: Encoding, pieces: Iterable[Piece]) -> Iterable[Piece]:
    """The pieces; cut smaller if crosses would make their batches too large."""
    if not encoding.is_crowded:
        return pieces
    rows = CROSSED_ENTRIES // len(encoding.features)
    return (piece_of(part) for piece in pieces for part in piece().split(rows))


class Walk:
    """One pass over a table's pieces, counting the lines that are passed over."""

    def __init__(self, table: Table, voice: Voice) -> None:
        self.table, self.voice = table, voice
        self.passed_over: Counter[str] = table.request.passed_over
        self.share: float | None = None
        self.first_bad = ""

    def map(self, work: Callable[[Chunk], T], pieces: Iterable[Piece]) -> Iterator[tuple[Chunk, T]]:
        def parse_and_work(piece: Piece) -> tuple[Chunk, Any]:
            chunk = piece()
            return chunk, work(chunk) if chunk.rows else None

        raise_thresholds()
        threads = usable_threads(self.table.request.run.n_jobs)
        with (
            self.table,
            contextlib.closing(in_order(parse_and_work, pieces, threads)) as results,
        ):
            for chunk, result in results:
                self.share = chunk.share
                if chunk.rows:
                    yield chunk, result
                self.passed_over += chunk.passed_over
                if chunk.rejected:
                    if not self.passed_over[BAD_ROW]:
                        self.first_bad = chunk.locate(min(chunk.rejected))
                    self.passed_over[BAD_ROW] += len(set(chunk.rejected))
        report_passed_over(self.voice, self.passed_over, self.first_bad)


@functools.singledispatch  # on a cluster, the counts of all the shares are added up first
def report_passed_over(voice: Voice, passed_over: Counter[str], first_bad: str) -> None:
    counts = +passed_over
    if bad := counts.pop(BAD_ROW, 0):
        voice.warn(f"skipped {counted(bad, BAD_ROW)}, the first at {first_bad}")
    if counts:
        voice.note("passed over " + ", ".join(counted(n, what) for what, n in counts.items()))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
