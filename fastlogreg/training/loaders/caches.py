"""Keeping rows for another epoch or another order: in memory if few, else in a temporary file."""

import itertools
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import BY_ENTRY, BY_ROW, Batch, concatenate, evenly
from fastlogreg.runtime.temp_files import keeping
from fastlogreg.runtime.threads import ordered_map

RUN_ENTRIES = 1 << 23  # what is shuffled in memory at once


class MemoryCache:
    """Rows that are kept in memory, as one batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.rows = batch, len(batch)

    def batches(self, random: np.random.Generator | None = None) -> Iterable[Batch]:
        """The rows in order; or with a generator, shuffled."""
        if random is None:
            return self.batch.steps()
        order = random.permutation(self.rows)
        step = self.batch.step_rows // 8 + 1
        return (self.batch.take(order[start : start + step]) for start in range(0, self.rows, step))

    def last_periods(self, count: int, random: np.random.Generator) -> Iterator[Batch]:
        """The later half of the rows as so many batches, each in random order."""
        for first, end in itertools.pairwise(
            np.linspace(self.rows / 2, self.rows, count + 1).astype(int)
        ):
            yield self.batch.take(first + random.permutation(end - first))


class StoredRun(NamedTuple):
    """A run of rows in the file."""

    rows: int
    places: dict[str, int]  # where each array starts
    like: Batch  # with no rows, for the arrays' types


class DiskCache:
    """Runs of rows in one file that has no name, so that it is private and goes on any exit.

    To shuffle in bounded memory, each run is written in random order, and each window that is read
    back takes an equal slice of every run. So every window is a fair sample of all the rows.
    """

    def __init__(self, folder: str | None, threads: int) -> None:
        self.folder, self.threads = folder, threads
        self.file: IO[bytes] | None = None
        self.lock = threading.Lock()
        self.runs: list[StoredRun] = []
        self.ordered = 0  # so many runs, at the start, keep their order
        self.rows = 0

    def close(self) -> None:
        if self.file:
            self.file.close()

    def tee(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Keep the batches, in order, as they go by."""
        for batch in batches:
            self._write(batch.tight())
            self.ordered += 1
            yield batch

    def fill_shuffled(self, batches: Iterable[Batch], random: np.random.Generator) -> None:
        """Keep the batches, for reading in random order."""
        for run in evenly(batches, RUN_ENTRIES):
            self._write(run.take(random.permutation(len(run))))

    def batches(self, random: np.random.Generator | None = None) -> Iterator[Batch]:
        """The rows as stored; with a generator, those that need no order are shuffled again."""
        runs = self.runs if random is None else self.runs[: self.ordered]
        yield from self._whole(runs)
        if random is not None:
            yield from self.shuffled(random)

    def shuffled(self, random: np.random.Generator) -> Iterator[Batch]:
        """The rows that were not kept in order."""
        return self._prefetched(itertools.chain.from_iterable(self._windows(random)))

    def last_periods(self, count: int, random: np.random.Generator) -> Iterator[Batch]:
        """The later half of the runs, however many those are. They were shuffled when written."""
        return self._whole(self.runs[len(self.runs) // 2 :])

    def _whole(self, runs: list[StoredRun]) -> Iterator[Batch]:
        return self._prefetched(self._read(run, 0, run.rows) for run in runs)

    def _prefetched(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return ordered_map(lambda batch: batch, batches, min(self.threads, 2))

    def _windows(self, random: np.random.Generator) -> Iterator[Iterable[Batch]]:
        runs = self.runs[self.ordered :]
        phases = random.integers(len(runs) or 1, size=len(runs)).tolist()  # spread the remainders
        for window in random.permutation(len(runs)).tolist():
            parts = []
            for run, phase in zip(runs, phases, strict=True):
                start = (window * run.rows + phase) // len(runs)
                stop = ((window + 1) * run.rows + phase) // len(runs)
                parts.append(self._read(run, start, stop))
            rows = MemoryCache(concatenate(parts))
            del parts
            yield rows.batches(random)

    def _write(self, batch: Batch) -> None:
        with keeping("rows", self.folder):
            self.file = self.file or tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
            places = {}
            for name, part in batch.parts(("starts", *BY_ENTRY, *BY_ROW)).items():
                places[name] = self.file.tell()
                self.file.write(np.ascontiguousarray(part).data if part.size else b"")
            self.file.flush()
        self.runs.append(StoredRun(len(batch), places, batch[:1].take(np.arange(0))))
        self.rows += len(batch)

    def _read(self, run: StoredRun, start: int, stop: int) -> Batch:
        def read(name: str, first: int, end: int) -> np.ndarray:
            assert self.file is not None
            like = getattr(run.like, name)
            part = np.empty((end - first, *like.shape[1:]), like.dtype)
            if part.size:
                with self.lock:
                    self.file.seek(run.places[name] + first * part.strides[0])
                    self.file.readinto(part.data.cast("B"))  # type: ignore[attr-defined]
            return part

        starts = read("starts", start, stop + 1)
        parts: dict[str, Any] = {
            name: read(name, starts[0], starts[-1]) for name in run.like.parts(BY_ENTRY)
        }
        parts |= {name: read(name, start, stop) for name in run.like.parts(BY_ROW)}
        return replace(run.like, starts=starts - starts[0], **parts)
