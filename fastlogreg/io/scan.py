"""One pass over a table's chunks, on several threads."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar, cast

from fastlogreg.io.chunk import Chunk, ChunkTask
from fastlogreg.io.table import Table
from fastlogreg.runtime.memory import raise_thresholds
from fastlogreg.runtime.reporter import BAD_ROW, Reporter
from fastlogreg.runtime.threads import ordered_map, usable_threads

T = TypeVar("T")


class TableScan:
    """One pass over a table's chunks, which counts the lines that are passed over."""

    def __init__(self, table: Table, reporter: Reporter) -> None:
        self.table, self.reporter = table, reporter
        self.passed_over: Counter[str] = table.request.passed_over
        self.progress: float | None = None
        self.first_bad = ""

    def map(
        self, work: Callable[[Chunk], T], chunk_tasks: Iterable[ChunkTask]
    ) -> Iterator[tuple[Chunk, T]]:
        """Each chunk that has rows, in order, with what `work` made of it on some thread."""

        def parse_and_work(task: ChunkTask) -> tuple[Chunk, T | None]:
            chunk = task()
            return chunk, work(chunk) if chunk.rows else None

        raise_thresholds()
        threads = usable_threads(self.table.request.run.n_jobs)
        with (
            self.table,
            contextlib.closing(ordered_map(parse_and_work, chunk_tasks, threads)) as results,
        ):
            for chunk, result in results:
                self.progress = chunk.progress
                if chunk.rows:
                    yield chunk, cast(T, result)
                self.passed_over += chunk.passed_over
                if chunk.rejected:
                    if not self.passed_over[BAD_ROW]:
                        self.first_bad = chunk.locate(min(chunk.rejected))
                    self.passed_over[BAD_ROW] += len(set(chunk.rejected))
        self.reporter.passed_over(self.passed_over, self.first_bad)
