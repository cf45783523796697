"""Sorting and summing more rows than memory holds."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, NamedTuple, Self

import numpy as np

from fastlogreg.models.histogram import EXACT_ROWS
from fastlogreg.models.rank_sums import first_rows
from fastlogreg.runtime.temp_files import keeping

RUN_ROWS = 2 * EXACT_ROWS
INDEX_STEP = 1 << 10
WIDTH = 4
DROPPED_BITS = 42  # of a float's 52, which leaves a score good to a thousandth of itself


class SortedRun(NamedTuple):
    """Sorted rows in the temporary file."""

    start: int  # in rows
    stop: int
    index_keys: np.ndarray  # of every `INDEX_STEP`th row


class SortedSums:
    """An external group-by. A row is two keys and two amounts, as float64.

    Rows with the same keys are added up. Those that do not fit in memory go to a temporary file
    in sorted runs, which `parts` merges.
    """

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self.rows = 0  # that were added
        self.waiting: list[np.ndarray] = []
        self.runs: list[SortedRun] = []
        self.file: IO[bytes] | None = None

    def add(self, *columns: np.ndarray) -> None:
        """Add rows, given as their four columns."""
        self.rows += len(columns[0])
        self._extend(np.column_stack(columns))

    def merge(self, other: Self, new_keys: np.ndarray | None = None) -> None:
        """Add another's rows. If its first keys are small numbers, `new_keys` may replace them."""
        self.rows += other.rows
        for part in other.parts():
            if new_keys is not None:
                part[:, 0] = new_keys[part[:, 0].astype(np.int64)]
            self._extend(part)

    def parts(self) -> Iterator[np.ndarray]:
        """All the sums in the order of their keys, in arrays of bounded size."""
        if len(rest := self._take_waiting()):
            if not self.runs:
                self.waiting = [rest]
                yield rest.copy()
                return
            self._write(rest)
        index = np.sort(np.concatenate([[np.inf], *(run.index_keys for run in self.runs)]))
        cursors = [run.start for run in self.runs]
        for bound in index[:: -max(RUN_ROWS // INDEX_STEP, 1)][::-1]:
            pieces = []
            for at, run in enumerate(self.runs):
                end = run.start + INDEX_STEP * int(np.searchsorted(run.index_keys, bound))
                piece = self._read(cursors[at], min(end, run.stop))
                pieces.append(piece[: np.searchsorted(_both_keys(piece), bound)])
                cursors[at] += len(pieces[-1])
            if any(map(len, pieces)):
                yield self._summed(np.concatenate(pieces))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"waiting": list(self.parts()), "runs": [], "file": None}

    def _extend(self, rows: np.ndarray) -> None:
        self.waiting.append(rows)
        if sum(map(len, self.waiting)) > RUN_ROWS:
            if len(sums := self._take_waiting()) > RUN_ROWS // 2:
                self._write(sums)
            else:
                self.waiting = [sums]

    def _take_waiting(self) -> np.ndarray:
        rows, self.waiting = np.concatenate([np.empty((0, WIDTH)), *self.waiting]), []
        return self._summed(rows) if len(rows) else rows

    def _summed(self, rows: np.ndarray) -> np.ndarray:
        # Three plain sorts, which NumPy vectorizes, take less time than one `lexsort`.
        order = np.argsort(rows[:, 1])
        ranks = np.unique(rows[:, 0], return_inverse=True)[1]
        packed = np.sort(ranks[order].astype(np.int64) << 32 | np.arange(len(rows)))
        return _added_up(rows.take(order[packed & 0xFFFFFFFF], axis=0))

    def _write(self, rows: np.ndarray) -> None:
        start = self.runs[-1].stop if self.runs else 0
        with keeping("rows", self.folder):
            if self.file is None:
                self.file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            self.file.seek(start * WIDTH * 8)
            self.file.write(rows.data)
            self.file.flush()
        self.runs.append(SortedRun(start, start + len(rows), _both_keys(rows[::INDEX_STEP])))

    def _read(self, start: int, stop: int) -> np.ndarray:
        assert self.file is not None
        self.file.seek(start * WIDTH * 8)
        return np.frombuffer(self.file.read(max(stop - start, 0) * WIDTH * 8)).reshape(-1, WIDTH)


class RoundedSums(SortedSums):
    """`SortedSums` for small whole first keys. Once rows are many, it rounds the second keys."""

    def _summed(self, rows: np.ndarray) -> np.ndarray:
        if self.rows <= EXACT_ROWS:
            return super()._summed(rows)
        bits = rows[:, 1].view(np.int64)
        codes = (bits + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS
        bits[:] = codes << DROPPED_BITS
        sign = 1 << 63 - DROPPED_BITS
        rising = np.where(codes < 0, -sign - codes, codes)  # a float's bits are sign and magnitude
        packed = (rows[:, 0].astype(np.int64) << 64 - DROPPED_BITS) + rising
        return _added_up(rows.take(np.argsort(packed), axis=0))


def _both_keys(rows: np.ndarray) -> np.ndarray:
    """The keys as complex numbers, which NumPy orders by the real part and then the imaginary."""
    return rows[:, :2].copy().view(np.complex128)[:, 0]


def _added_up(rows: np.ndarray) -> np.ndarray:
    """Sorted rows, with one for each pair of keys."""
    starts = first_rows(rows[:, 0], rows[:, 1])
    if len(starts) == len(rows):
        return rows
    sums = rows.take(starts, axis=0)
    for column in 2, 3:
        sums[:, column] = np.add.reduceat(rows[:, column], starts)
    return sums
