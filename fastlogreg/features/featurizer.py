"""The interface between an input and a model. Tables and matrices differ only behind it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.data import Data, Source
from fastlogreg.features.encoding.drift import DriftMonitor
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.encoding.fields import Fields
from fastlogreg.features.encoding.sketch import SlotCounts, SlotSketch
from fastlogreg.features.feature_stats import FeatureStats
from fastlogreg.features.labels.base import Labels
from fastlogreg.io.chunk import Chunk, ChunkTask, ready_task
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.scan import TableScan
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter

if TYPE_CHECKING:
    from fastlogreg.features.table_featurizer import TableFeaturizer

T = TypeVar("T")


class LabeledBatch(NamedTuple):
    """A batch with its labels; and from a table, the chunk that it was made of."""

    batch: Batch
    encoded: EncodedChunk | None = None
    chunk: Chunk | None = None
    used: np.ndarray | None = None  # which rows of the chunk the batch has, if not all

    def drop_cells(self) -> None:
        """Free the features' Arrow arrays, after which only `batch` and `used` may be read.

        Each generator that this came through holds it until the next one has been made.
        """
        if self.chunk and self.encoded:
            self.chunk.cells.clear()
            self.encoded.drop_cells()


class Examples(ABC):
    """The labelled rows of one input. Iterate once."""

    name: str  # for messages
    files: Sequence[File] = ()
    table: Table | None = None  # unless the rows are those of a matrix
    new_columns: Sequence[str] = ()  # that training never met, and so are not read

    @abstractmethod
    def __iter__(self) -> Generator[LabeledBatch, None, None]: ...

    def in_memory(self) -> Batch | None:
        """All the rows as one batch to train on, if they can be had without a copy or a read."""
        return None

    def check_values(self) -> None:
        """Refuse values that could make training diverge, where reading has not checked all."""

    @property
    def progress(self) -> float | None:
        """The fraction of the input that has been read."""
        return None

    @property
    def passed_over(self) -> Counter[str]:
        """The lines that were left out so far, by kind."""
        return Counter()


def split_tasks(tasks: Iterable[ChunkTask], rows: int) -> Iterator[ChunkTask]:
    """The same rows, in chunks of at most so many."""
    return (ready_task(part) for task in tasks for part in task().split(max(rows, 1)))


class ColumnGroups(NamedTuple):
    """The column, or the cross of columns, that each feature and each linear term belongs to."""

    titles: list[str]
    of_features: np.ndarray
    of_terms: np.ndarray


class TimeFeature(NamedTuple):
    """A feature whose values follow each other in a cycle: the hours, or the weekdays."""

    place: int  # in every row
    slots: np.ndarray  # of its values, in their order

    def direction(self, slots: np.ndarray) -> int:
        """How many more steps of a sequence of its slots go forward in time than back."""
        codes = np.nonzero(slots[:, None] == self.slots)[1]
        steps = np.diff(codes) % len(self.slots)
        return int(np.sign(len(self.slots) - 2 * steps[steps != 0]).sum())


class Featurizer(ABC):
    """Turns an input into batches of sparse *slots* and dense *linear terms*."""

    label: str | None = None  # the column that training took its labels from
    is_standardized: bool = False  # whether its terms are, even under a given learning rate
    term_penalty: float = 1.0  # how much of a penalty that `auto` chose falls on a linear term

    @property
    @abstractmethod
    def n_inputs(self) -> int:
        """How many columns it reads."""

    @property
    @abstractmethod
    def n_slots(self) -> int: ...

    @property
    def n_terms(self) -> int:
        return len(self.term_moments()[0])

    @property
    @abstractmethod
    def is_wide(self) -> bool:
        """Whether the slots' state is too large for the processor's cache."""

    @property
    def n_fixed(self) -> int:
        """How many *fixed* sparse features there are, which every row starts with."""
        return 0

    @property
    @abstractmethod
    def row_entries(self) -> float:
        """How many sparse features a typical row has."""

    @property
    def cross_places(self) -> np.ndarray | None:
        """The start and the end of the crosses among a row's fixed features, if it has any."""
        return None

    @property
    def time_features(self) -> list[TimeFeature]:
        """The hours and weekdays among a row's fixed features."""
        return []

    @property
    def has_many_crosses(self) -> bool:
        """Whether crosses make a batch far larger than its input."""
        return False

    @abstractmethod
    def term_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each linear term's input."""

    @abstractmethod
    def fields(self) -> Fields:
        """How its batches divide into the fields of an interaction."""

    def slot_scales(self) -> np.ndarray | None:
        """What brings each slot's values to about 1, unless they are near enough already."""
        return None

    @abstractmethod
    def examples(
        self,
        data: Data,
        labels: Labels,
        settings: Settings,
        run: RunOptions,
        reporter: Reporter,
        extra: Sequence[str] = (),
        optional: Collection[str] = (),
    ) -> Examples:
        """Open labelled data. `extra` columns end each chunk; `optional` weights may be absent."""

    @property
    @abstractmethod
    def scoring_columns(self) -> list[str]:
        """The columns that scoring reads from a table."""

    @abstractmethod
    def read_request(self, run: RunOptions) -> ReadRequest:
        """How to read a table as the training data was read."""

    @abstractmethod
    def open(self, source: Source, run: RunOptions, reporter: Reporter) -> Table:
        """Open a table, or refuse one of a kind that it cannot read."""

    def for_table(self, table: Table) -> Self:
        """The featurizer that can `encode` this table's chunks: itself, unless it must adapt."""
        return self

    @abstractmethod
    def encode(self, chunk: Chunk, places: Sequence[int]) -> LabeledBatch:
        """A chunk's rows without their labels. `places` are where it has the `scoring_columns`."""

    def bounded_tasks(self, tasks: Iterable[ChunkTask]) -> Iterable[ChunkTask]:
        """The same rows, in smaller chunks if their batches would be too large."""
        return tasks

    def map_rows(
        self,
        source: Source,
        function: Callable[[Batch], np.ndarray],
        monitor: DriftMonitor,
        run: RunOptions,
        reporter: Reporter,
    ) -> np.ndarray:
        """A number for each row of unlabelled data; NaN for a row that is skipped."""
        table = self.open(source, run, reporter)
        parts = self.map_chunks(table, [], function, lambda _, own: own, monitor, reporter)
        return np.concatenate(list(parts) or [np.empty(0)])

    def map_chunks(
        self,
        table: Table,
        extra: Sequence[str],
        function: Callable[[Batch], np.ndarray],
        finish: Callable[[Chunk, np.ndarray], T],
        monitor: DriftMonitor,
        reporter: Reporter,
        most_rows: int | None = None,
    ) -> Generator[T, None, None]:
        """`map_rows` as a stream. `finish` gets each chunk, ending in `extra`, and its numbers."""
        encode, wanted = self.for_table(table).encode, self.scoring_columns

        def work(chunk: Chunk) -> T:
            rows = encode(chunk, range(len(wanted)))
            monitor.observe(rows.encoded)
            numbers = function(rows.batch)
            numbers[chunk.rejected] = np.nan
            return finish(chunk, numbers)

        scan, rows = TableScan(table, reporter), 0
        tasks = self.bounded_tasks(table.chunk_tasks([*wanted, *extra]))
        if most_rows:
            tasks = split_tasks(tasks, most_rows)
        reporter.restart()
        for chunk, result in scan.map(work, tasks):
            reporter.progress(rows := rows + chunk.rows, scan.progress)
            yield result
        reporter.clear()
        monitor.report(reporter)

    @abstractmethod
    def scoring_arrays(
        self, slots: np.ndarray, hashed: np.ndarray, linear: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weight of every slot and of every linear term that a batch to score may have."""

    @abstractmethod
    def stats(
        self,
        slots: np.ndarray,
        counts: SlotCounts | None,
        rows: int,
        term_powers: Sequence[Sequence[float]] = (),
    ) -> FeatureStats:
        """What is known of a model's slots and linear terms, once it has learned so many rows.

        `term_powers` has, for each standardized term, a sample's size, sum and sum of squares.
        """

    def new_sketch(self, settings: Settings) -> SlotSketch | None:
        """What counts and names the slots during training, if they need it."""
        return None

    def column_groups(self) -> ColumnGroups | None:
        """The column behind each feature; None if each column is just one weight."""
        return None

    def roles(self) -> dict[str, str]:
        """The role of each named column that it reads."""
        return {}

    def summary(self) -> list[str]:
        """Lines that say how the columns are used."""
        return []

    def description(self) -> dict[str, object]:
        """How the columns are used, as `info` gives it."""
        return {"columns": {}, "crosses": [], "not_features": {}}

    def report_capacity(
        self, used_slots: int, names: int, settings: Settings, reporter: Reporter
    ) -> None:
        """Say how full training has left the slots."""

    @abstractmethod
    def as_table(self) -> "TableFeaturizer":
        """Itself, for a job that needs named columns; or else an error."""

    def coefficients(self, slots: np.ndarray, hashed: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """One array: the linear terms' weights, then the slots', which start after them."""
        coefficients = np.zeros((max(self.n_slots, self.n_terms), *linear.shape[1:]))
        coefficients[slots] = hashed
        coefficients[: len(linear)] += linear
        return coefficients
