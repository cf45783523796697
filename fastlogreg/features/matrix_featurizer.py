"""The featurizer of a matrix: a sparse one's columns are slots, and a dense one's linear terms."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.batches import matrices
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.data import Data, Source
from fastlogreg.features.batches.matrices import Moments
from fastlogreg.features.encoding.drift import DriftMonitor
from fastlogreg.features.encoding.fields import Fields, MatrixFields
from fastlogreg.features.encoding.sketch import SlotCounts
from fastlogreg.features.feature_stats import FeatureName, FeatureStats
from fastlogreg.features.featurizer import (
    Examples,
    Featurizer,
    LabeledBatch,
    split_tasks,
)
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.tokens.members import indexed_values
from fastlogreg.io.chunk import Chunk, ChunkTask, rows_per_chunk
from fastlogreg.io.formats import is_table
from fastlogreg.io.paths import is_paths
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse.layout import FEATURES
from fastlogreg.io.table import Table
from fastlogreg.options import TABLE_OPTIONS, RunOptions, Settings, spelled
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import usable_threads

WIDE_COLUMNS = 1 << 16
NEEDS_A_MATRIX = (
    "this model was trained on a matrix, so it cannot read a table; pass a matrix or a LIBSVM file"
)


@dataclass(frozen=True)
class MatrixFeaturizer(Featurizer):
    """One weight for each column of a NumPy array or a SciPy sparse matrix, or of LIBSVM files."""

    width: int
    is_dense: bool  # as the first training data was; later data may be either
    moments: Moments
    first_index: int | None = None  # of the first column in LIBSVM files, if it has learned any

    @classmethod
    def fit(
        cls, data: Data, labels: Labels, settings: Settings, run: RunOptions
    ) -> tuple[Featurizer, Examples]:
        """The featurizer of some training data, and that data's rows."""
        refuse_table_options(settings, "a matrix")
        batch, width = _labeled(data, labels), data.source.shape[1]
        moments = matrices.moments(batch, width, usable_threads(run.n_jobs))
        featurizer = cls(width, batch.is_dense, moments)
        return featurizer, MatrixExamples(featurizer, batch)

    @property
    def n_inputs(self) -> int:
        return self.width

    @property
    def n_slots(self) -> int:
        return 0 if self.is_dense else self.width

    @property
    def is_wide(self) -> bool:
        return self.n_slots > WIDE_COLUMNS

    @property
    def row_entries(self) -> float:
        return 0.0 if self.is_dense else float(self.moments.density[:-1].sum())

    def term_moments(self) -> tuple[np.ndarray, np.ndarray]:
        terms = self.width - self.n_slots
        center, spread = self.moments.center[:terms], self.moments.spread[:terms]
        return center, np.where(spread > 1e-12 * abs(center), spread, 0)  # or it is only rounding

    def fields(self) -> Fields:
        if not self.is_dense:
            return MatrixFields(self.width, self.row_entries, None, self.slot_scales())
        center, spread = self.term_moments()
        scale = np.divide(1, spread, out=np.zeros(self.width), where=spread > 0)
        return MatrixFields(self.width, float(self.width), center, scale)

    def slot_scales(self) -> np.ndarray | None:
        if self.is_dense or matrices.is_unit_scale(self.moments):
            return None
        scales = np.ones(self.width)
        scales[self.moments.columns[:-1].astype(np.int64)] = 1 / self.moments.largest[:-1]
        return scales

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
        if is_table(data.source):
            from fastlogreg.features.libsvm_examples import LibsvmExamples

            table = self.open(data.source, run, reporter)
            return LibsvmExamples(self, table, data, labels, reporter, extra)
        if extra:
            raise OptionError("a matrix has no named columns to slice by")
        examples = MatrixExamples(self, _labeled(data, labels))
        examples.check_values()
        return examples

    @property
    def scoring_columns(self) -> list[str]:
        return [FEATURES]

    def read_request(self, run: RunOptions) -> ReadRequest:
        return ReadRequest(run)

    def open_libsvm(self, source: Source, run: RunOptions) -> Table:
        """Open the one kind of table that a matrix can be read from."""
        table = Table(source, self.read_request(run)) if is_paths(source) else None
        if table is None or not is_libsvm(table):
            raise DataError(NEEDS_A_MATRIX)
        return table

    def open(self, source: Source, run: RunOptions, reporter: Reporter) -> Table:
        table = self.open_libsvm(source, run)
        if self.first_index and run.zero_based is None and 0 in _first_indices(table):
            reporter.warn(
                f"{table.name} has the index 0, which is left out since training counted from 1; "
                "if this file alone counts from 0, give --zero-based"
            )
        return table

    def for_table(self, table: Table) -> Self:
        from fastlogreg.features.libsvm import likely_first_index

        if (given := given_first_index(table.request.run)) is not None:
            return replace(self, first_index=given)
        if self.first_index is not None:
            return self
        first = likely_first_index(_first_indices(table), self.width, self.moments, table.name)
        return replace(self, first_index=first)

    def encode(self, chunk: Chunk, places: Sequence[int]) -> LabeledBatch:
        from fastlogreg.features.libsvm import libsvm_rows

        assert self.first_index is not None
        rows = libsvm_rows(chunk, places[0], self.first_index, self.width)
        return LabeledBatch(rows.batch, None, chunk)

    def bounded_tasks(self, tasks: Iterable[ChunkTask]) -> Iterable[ChunkTask]:
        return split_tasks(tasks, rows_per_chunk(self.width)) if self.is_dense else tasks

    def summary(self) -> list[str]:
        if self.first_index is None:
            return []
        return [f"features ({self.width:,}): x0 has the index {self.first_index}"]

    def map_rows(
        self,
        source: Source,
        function: Callable[[Batch], np.ndarray],
        monitor: DriftMonitor,
        run: RunOptions,
        reporter: Reporter,
    ) -> np.ndarray:
        if is_table(source):
            return super().map_rows(source, function, monitor, run, reporter)
        matrices.check_finite(batch := matrices.matrix_batch(source))
        return function(batch)

    def scoring_arrays(
        self, slots: np.ndarray, hashed: np.ndarray, linear: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        coefficients = self.coefficients(slots, hashed, linear)
        return coefficients, coefficients  # for a sparse matrix, and for a dense one

    def stats(
        self,
        slots: np.ndarray,
        counts: SlotCounts | None,
        rows: int,
        term_powers: Sequence[Sequence[float]] = (),
    ) -> FeatureStats:
        return MatrixStats(self, slots, rows)

    def as_table(self) -> NoReturn:
        raise DataError(NEEDS_A_MATRIX)


class MatrixExamples(Examples):
    """The rows of a matrix, with labels from an array."""

    name = "y"

    def __init__(self, featurizer: MatrixFeaturizer, batch: Batch) -> None:
        self.featurizer, self.batch = featurizer, batch

    def __iter__(self) -> Generator[LabeledBatch, None, None]:
        return (LabeledBatch(part) for part in self.batch.steps())

    def in_memory(self) -> Batch:
        if self.batch.is_dense == self.featurizer.is_dense:
            return self.batch
        if self.featurizer.is_dense:
            return matrices.to_dense(self.batch, self.featurizer.width)
        return matrices.to_sparse(self.batch)

    def check_values(self) -> None:
        matrices.check_finite(self.batch)


class MatrixStats(FeatureStats):
    """Column statistics, from the rows that first gave the model each column."""

    def __init__(self, featurizer: MatrixFeaturizer, slots: np.ndarray, rows: int) -> None:
        self.featurizer, self.slots, self.rows = featurizer, slots, rows
        self.columns = np.append(slots, np.arange(featurizer.n_terms))

    def counts(self) -> np.ndarray:
        return (self.featurizer.moments.at(self.columns).density * self.rows).round()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        own = self.featurizer.moments.at(self.columns)
        return own.center, own.spread

    def units(self) -> np.ndarray:
        return self.moments()[1]

    def slot_magnitudes(self) -> np.ndarray:
        return self.featurizer.moments.at(self.slots).largest

    def names(self, places: Sequence[int]) -> Iterator[FeatureName]:
        return ((f"x{self.columns[place]}", "(linear)") for place in places)

    def of_columns(self, columns: Sequence[str]) -> NoReturn:
        raise OptionError("a model of a matrix has no named columns; select by k or min_weight")

    def subset(self, kept: np.ndarray) -> tuple[Featurizer, None]:
        columns = np.append(self.slots[kept], np.arange(self.featurizer.n_terms))
        return replace(self.featurizer, moments=self.featurizer.moments.subset(columns)), None


def is_libsvm(table: Table) -> bool:
    """Whether a table's features are the numbered columns of a matrix."""
    return bool(table.sparse_layout and table.sparse_layout.matrix_sample)


def given_first_index(run: RunOptions) -> int | None:
    """The index of a matrix's first column in LIBSVM files, if the options say."""
    return None if run.zero_based is None else int(not run.zero_based)


def refuse_table_options(settings: Settings, kind: str) -> None:
    """Raise if an option names columns, which this kind of input does not have."""
    if given := [name for name in TABLE_OPTIONS if getattr(settings, name)]:
        raise OptionError(f"{spelled(given[0])} names columns, so it needs a table, not {kind}")


def _first_indices(table: Table) -> np.ndarray:
    assert table.sparse_layout and table.sparse_layout.matrix_sample
    return indexed_values(table.sparse_layout.matrix_sample(), 0).indices


def _labeled(data: Data, labels: Labels) -> Batch:
    if not isinstance(data.y, np.ndarray):
        raise OptionError("a matrix has no named columns; pass the labels as an array y")
    batch = matrices.matrix_batch(data.source)
    batch = replace(batch, labels=labels.of_array(data.y), weights=data.sample_weight)
    data.check_length(len(batch), is_final=True)
    return batch
