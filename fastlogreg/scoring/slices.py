"""The slices of `--by`: the rows that share a column's value, or the day or the hour of a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, quoted
from fastlogreg.features.cells import modes, times
from fastlogreg.features.cells.cell_reader import cells_of
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import SEED
from fastlogreg.features.cells.spelling import UNKNOWN_ORDER
from fastlogreg.features.encoding.display import spell
from fastlogreg.features.roles.roles import infer_columns
from fastlogreg.features.roles.samples import COMPARED_VALUES, samples_of
from fastlogreg.features.table_stats import MISSING
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.paths import natural
from fastlogreg.runtime.reporter import SilentReporter

DAY, HOUR = "day", "hour"
SECONDS = {DAY: 86400, HOUR: 3600}
NO_TIME = "(not a time)"
ALL_ROWS = 0  # the number of the slice that has them all


class Division(NamedTuple):
    """One way to divide the rows into slices."""

    by: str  # as the user wrote it
    unit: str | None  # of a time


def column_and_unit(by: str) -> tuple[str, str | None]:
    """The parts of `time:hour`; a plain column has no unit."""
    column, _, unit = by.rpartition(":")
    return (column, unit) if column and unit in SECONDS else (by, None)


class Slices:
    """Numbers the slices of all the `by` columns as they appear, so that sums can be arrays."""

    def __init__(self, by: str | Sequence[str] | None) -> None:
        self.by = by
        self.titles = [by] if isinstance(by, str) else list(dict.fromkeys(by or ()))
        self.numbers: dict[tuple[Division, str], int] = {}
        self.counts: Counter[Division] = Counter()  # of the slices that have a value

    def __len__(self) -> int:
        return len(self.numbers) + 1

    def number(self, division: Division, value: str) -> int:
        """The number of a slice, which may be new."""
        if (division, value) not in self.numbers:
            self.numbers[division, value] = len(self)
            self.counts[division] += value not in (MISSING, NO_TIME)
            if self.counts[division] > limits.MAX_SLICES:
                raise _too_many(division)
        return self.numbers[division, value]

    def merge(self, other: Self) -> np.ndarray:
        """Add another's slices. Returns the number here for each of its numbers."""
        return np.array([ALL_ROWS, *(self.number(*each) for each in other.numbers)])

    def is_one_day(self, by: str) -> bool:
        """Whether a time column has shown no second day."""
        return self.counts[Division(by, DAY)] <= 1

    def table(self, figures: Sequence[Mapping[str, object]]) -> dict[str, object]:
        """The `by` and `slices` of a result, given the figures of each number."""
        if not self.titles:
            return {}
        rows = [
            ({} if isinstance(self.by, str) else {"by": by}) | {"value": value, **figures[number]}
            for by in self.titles
            for value, number in sorted(self._shown(by), key=lambda each: natural(each[0]))
        ]
        return {"by": self.by if isinstance(self.by, str) else self.titles, "slices": rows}

    def _shown(self, by: str) -> Iterator[tuple[str, int]]:
        """A column's values and their slices. A time goes by day, or by hour within one day."""
        days, hours = self.counts[Division(by, DAY)], self.counts[Division(by, HOUR)]
        units = [HOUR] if days < min(hours, 2) else [DAY] if days else [None, DAY, HOUR]
        divisions = (Division(by, unit) for unit in units)
        shown = next((each for each in divisions if each in self.counts), None)
        return ((value, at) for (division, value), at in self.numbers.items() if division == shown)


class Slicer:
    """Finds the slice of each row by one column. `known` is that column as a model has it."""

    def __init__(self, slices: Slices, by: str, known: Column | None) -> None:
        self.slices, self.by = slices, by
        self.name, self.unit = column_and_unit(by)
        is_settled = known and (known.role == "time" or (known.role != "open" and not self.unit))
        self.column = known if is_settled else None
        self.numbers: dict[int, int] = {}  # by the key of a cell

    def slices_of(self, chunk: Chunk, rows: np.ndarray) -> list[np.ndarray]:
        """For each division, the slices of some rows of a chunk that has only this column."""
        self.column = self.column or self._inferred(chunk)
        if self.column is None:  # no value yet, so it is missing however it is divided
            divisions = (Division(self.by, unit) for unit in (None, DAY, HOUR))
            return [np.full(len(rows), self.slices.number(each, MISSING)) for each in divisions]
        if self.column.role != "time":
            return [self._by_value(chunk, rows)]
        seconds = times.seconds(chunk.column(0, rows), self.column)
        if self.column.spelling and self.column.spelling.date_order == UNKNOWN_ORDER:
            if self.unit == DAY:
                raise DataError(f"--by {self.by}: the days of {quoted(self.name)} are not known")
            return [self._by_time(seconds, HOUR, slice(11, None))]
        found = [] if self.unit == HOUR else [self._by_time(seconds, DAY, slice(10))]
        if self.unit != DAY and self.slices.is_one_day(self.by):
            found.append(self._by_time(seconds, HOUR, slice(None)))
        return found

    def _inferred(self, chunk: Chunk) -> Column | None:
        """The role that training would give the column."""
        [sample] = samples_of([chunk], [self.name], is_complete=False)
        if not len(present := np.flatnonzero(sample.present)):
            return None
        column, sample = Column(self.name, ""), sample.take(present[:COMPARED_VALUES])
        infer_columns([(column, sample)], [], None, False, SilentReporter())
        if self.unit and column.role != "time":
            raise DataError(f"--by {self.by}: column {quoted(self.name)} does not hold times")
        return column

    def _by_value(self, chunk: Chunk, rows: np.ndarray) -> np.ndarray:
        division, numbers = Division(self.by, None), self.numbers
        keys = cells_of(chunk.column(0), SEED, modes.TEXT).keys[0, rows]
        distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        new = [at for at, key in enumerate(distinct.tolist()) if key not in numbers]
        if len(numbers) + len(new) > limits.MAX_SLICES:
            raise _too_many(division)
        for at, text in zip(new, chunk.texts(0, rows[firsts[new]]), strict=True):
            value = spell(text.encode(), "text") or MISSING
            numbers[int(distinct[at])] = self.slices.number(division, value)
        return np.array([numbers[key] for key in distinct.tolist()], np.int64)[places]

    def _by_time(self, seconds: np.ndarray, unit: str, shown: slice) -> np.ndarray:
        """Each time's slice. `shown` is the part of `2026-03-07 14:00` that names one."""
        starts = np.floor(seconds / SECONDS[unit]) * SECONDS[unit]
        distinct, places = np.unique(starts, return_inverse=True)
        values = (
            str(np.datetime64(int(start), "s")).replace("T", " ")[:-3][shown]
            if abs(start) < 1e15
            else (MISSING if np.isnan(start) else NO_TIME)
            for start in distinct.tolist()
        )
        division = Division(self.by, unit)
        return np.array([self.slices.number(division, value) for value in values], np.int64)[places]


class SliceSums:
    """Sums for each slice, by its number."""

    def __init__(self, width: int) -> None:
        self.table = np.zeros((1, width))

    def add(self, slices: np.ndarray, terms: np.ndarray) -> None:
        """Add each row's column of `terms` to its slice."""
        sums = np.array([np.bincount(slices, term) for term in terms]).T
        self.up_to(len(sums))[:] += sums

    def merge(self, other: Self, numbers: np.ndarray) -> None:
        """Add another's sums. `numbers` is what `Slices.merge` returned."""
        self.up_to(numbers.max() + 1)[numbers] += other.up_to(len(numbers))

    def up_to(self, count: int) -> np.ndarray:
        """The sums of the first slices, as a view."""
        if count > len(self.table):
            self.table = np.pad(self.table, [(0, count - len(self.table)), (0, 0)])
        return self.table[:count]


def _too_many(division: Division) -> DataError:
    problem = f"--by {division.by} has over {limits.MAX_SLICES:,} values, the limit"
    return DataError(f"{problem}; choose a coarser column, or give it as --group")
