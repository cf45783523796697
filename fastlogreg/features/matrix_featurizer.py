"""The featurizer of a matrix: a sparse one's columns are slots, and a dense one's linear terms."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.features.data import Data, Source
from fastlogreg.features.drift import DriftMonitor
from fastlogreg.features.featurizer import (
    Examples,
    FeatureName,
    FeatureStats,
    Featurizer,
    LabeledBatch,
)
from fastlogreg.features.fields import Fields, MatrixFields
from fastlogreg.features.labels import Labels
from fastlogreg.features.matrices import Moments
from fastlogreg.features.sketch import SlotCounts
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.formats import is_table
from fastlogreg.options import TABLE_OPTIONS, RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import usable_threads

WIDE_COLUMNS = 1 << 16
NEEDS_A_MATRIX = "this model was trained on a matrix, so it cannot read a table; pass a matrix"


@dataclass(frozen=True)
class MatrixFeaturizer(Featurizer):
    """One weight for each column of a NumPy array or a SciPy sparse matrix."""

    width: int
    is_dense: bool  # as the first training data was; later data may be either
    moments: Moments

    @classmethod
    def fit(
        cls, data: Data, labels: Labels, settings: Settings, run: RunOptions
    ) -> tuple[Featurizer, Examples]:
        """The featurizer of some training data, and that data's rows."""
        if given := [name for name in TABLE_OPTIONS if getattr(settings, name)]:
            raise OptionError(f"{given[0]} names columns, so it needs a table, not a matrix")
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

    def term_moments(self) -> tuple[np.ndarray, np.ndarray]:
        terms = self.width - self.n_slots
        center, spread = self.moments.center[:terms], self.moments.spread[:terms]
        return center, np.where(spread > 1e-12 * abs(center), spread, 0)  # or it is only rounding

    def fields(self) -> Fields:
        if not self.is_dense:
            per_row = float(self.moments.density[:-1].sum())
            return MatrixFields(self.width, per_row, None, self.slot_scales())
        center, spread = self.term_moments()
        scale = np.divide(1, spread, out=np.zeros(self.width), where=spread > 0)
        return MatrixFields(self.width, float(self.width), center, scale)

    def slot_scales(self) -> np.ndarray | None:
        if self.is_dense or matrices.is_unit_scale(self.moments):
            return None
        return 1 / self.moments.at(np.arange(self.width)).largest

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
            raise DataError(NEEDS_A_MATRIX)
        if extra:
            raise OptionError("a matrix has no named columns to slice by")
        examples = MatrixExamples(self, _labeled(data, labels))
        examples.check_values()
        return examples

    @property
    def scoring_columns(self) -> NoReturn:
        raise DataError(NEEDS_A_MATRIX)

    def read_request(self, run: RunOptions) -> NoReturn:
        raise DataError(NEEDS_A_MATRIX)

    def open(self, source: Source, run: RunOptions, reporter: Reporter) -> NoReturn:
        raise DataError(NEEDS_A_MATRIX)

    def encode(self, chunk: Chunk, places: Sequence[int]) -> NoReturn:
        raise DataError(NEEDS_A_MATRIX)

    def map_rows(
        self,
        source: Source,
        function: Callable[[Batch], np.ndarray],
        monitor: DriftMonitor,
        run: RunOptions,
        reporter: Reporter,
    ) -> np.ndarray:
        if is_table(source):
            raise DataError(NEEDS_A_MATRIX)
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
    """Column statistics, from the matrix that the model was first trained on."""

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


def _labeled(data: Data, labels: Labels) -> Batch:
    if not isinstance(data.y, np.ndarray):
        raise OptionError("a matrix has no named columns; pass the labels as an array y")
    batch = matrices.matrix_batch(data.source)
    batch = replace(batch, labels=labels.of_array(data.y), weights=data.sample_weight)
    data.check_length(len(batch), is_final=True)
    return batch
