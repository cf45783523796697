"""A trained model's interaction: its latent vectors, and the kernels that score with them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.encoding.fields import Fields
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, traced, traced_kernel
from fastlogreg.models.ffm import FieldAwareMachine
from fastlogreg.models.fm import FactorizationMachine
from fastlogreg.models.fwfm import FieldWeightedMachine
from fastlogreg.models.interaction import Interaction
from fastlogreg.models.row_vectors import (
    FIELD_BITS,
    FieldRows,
    RowFields,
    RowVectors,
    numbered_codes,
)

INTERACTIONS: dict[str, type[Interaction]] = {
    kind.name: kind for kind in (FactorizationMachine, FieldWeightedMachine, FieldAwareMachine)
}


class PairTerm(NamedTuple):
    """What a model adds to its linear margin: `scale` times an interaction of some fields."""

    kind: Interaction
    fields: Fields
    scale: float

    @property
    def n_fields(self) -> int:
        """How many fields vectors belong to. Those of a matrix count as one."""
        return len(self.fields.names or [""])

    @property
    def vector_shape(self) -> tuple[int, int]:
        """The number of a vector's segments, and their width."""
        return self.kind.n_segments(self.n_fields), self.kind.segment_width

    @property
    def part_costs(self) -> list[int]:
        """See `Interaction.part_costs`."""
        return self.kind.part_costs(round(self.fields.per_row))


class PairArrays(NamedTuple):
    """The parameters of a `PairTerm` as kernels score with them."""

    index: Value  # by slot, its code
    table: Value  # [vector, segment, state, factor]
    field_weights: Value  # [state, field, field]
    parts: Value
    scale: Value


class PairScorer(NamedTuple):
    """Scores rows with a term's arrays, be they a trained model's or a learner's own."""

    term: PairTerm
    arrays: PairArrays

    def row_arguments(self, entries: int) -> tuple[Value, ...]:
        """The rest of the arguments of `row_pairs_function`, for a table's row without lists."""
        row = Batch.of_width(np.zeros(entries, np.int32), entries, np.empty((1, 0)))
        return row.slots, self.term.fields.bounds(row), *self.arrays

    def margins(self, batch: Batch) -> np.ndarray:
        """What the pairs add to each row's margin."""
        margins, start = np.empty(len(batch)), 0
        for part in batch.steps():
            out = margins[start : start + len(part)]
            _score_kernel(self.term.kind)(self.arrays, self._rows(part), out)
            start += len(part)
        return margins

    def pooled(self, batch: Batch) -> np.ndarray:
        """The vector of each of a table's fields, as [row, field, ...]."""
        kind, fields = self.term.kind, self.term.n_fields
        segments, width = self.term.vector_shape
        pooled = np.empty((len(batch), fields, segments, width), np.float32)
        _pool_kernel(width)(self.arrays, self._rows(batch), pooled)
        vectors = kind.factors_of(pooled.reshape(-1, segments * width), fields)
        return vectors.reshape(len(batch), fields, *vectors.shape[1:]).astype(np.float64)

    def contributions(self, pooled: np.ndarray) -> np.ndarray:
        """What each pair adds to its row's margin, in the order of `np.triu_indices(fields, 1)`."""
        pairs = self.term.kind.contributions(pooled, self.arrays.field_weights[0])
        return pairs[:, *np.triu_indices(self.term.n_fields, 1)] * self.term.scale

    def _rows(self, batch: Batch) -> FieldRows:
        entries = self.term.fields.entries(batch)
        numbers = np.zeros(len(entries.slots), np.int32)
        rows = FieldRows(entries.starts, numbers, entries.values, self.term.fields.bounds(entries))
        _look_up(self.arrays.index, np.ascontiguousarray(entries.slots), rows)
        return rows


@dataclass(frozen=True)
class PairWeights:
    """The learned parameters of a `PairTerm`. Only some slots have a vector."""

    term: PairTerm
    codes: SparseRows  # of those slots, in rising order
    vectors: np.ndarray  # [vector, segment, factor]; the first is all zeros
    field_weights: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        """Beside the slots, the place of each one's vector."""
        return self.codes.values >> FIELD_BITS

    @property
    def owners(self) -> np.ndarray:
        """Beside the slots, the field that each one's vector belongs to."""
        return self.codes.values % limits.MAX_FIELDS

    def factors(self) -> np.ndarray:
        """Beside the slots, their vectors without padding."""
        own = self.vectors[self.numbers].reshape(-1, self.vectors[0].size)
        return self.term.kind.factors_of(own, self.term.n_fields)

    def copy(self) -> "PairWeights":
        """A copy that shares no large array."""
        return replace(self, vectors=self.vectors.copy(), field_weights=self.field_weights.copy())

    def subset(self, kept: np.ndarray, fields: Fields) -> "PairWeights":
        """A copy with only the vectors under a mask of the slots, for a featurizer's fields."""
        codes = numbered_codes(self.owners[kept])
        return replace(
            self,
            term=self.term._replace(fields=fields),
            codes=SparseRows(self.codes.size, self.codes.slots[kept], codes),
            vectors=self.vectors[np.append(0, self.numbers[kept])],
            field_weights=self.field_weights.copy(),
        )

    def scorer(self) -> PairScorer:
        """The form that scores, which has a code for every slot."""
        index = np.zeros(self.codes.size, np.int32)
        self.codes.put_in(index)
        table, weights = self.vectors[:, :, None], self.field_weights[None]
        parts = len(self.term.part_costs)
        return PairScorer(self.term, PairArrays(index, table, weights, parts, self.term.scale))


def _find_vectors(index: Memory, slots: Memory, rows: FieldRows, row: Value) -> None:
    fields = RowFields(rows, row)
    for entry, field, slot in fields.slots(index, slots):
        fields.numbers.store(entry, fields.number(index[slot], field))


def _margin(kind: Interaction, arrays: PairArrays, rows: FieldRows, row: Value) -> Lanes:
    vectors = RowVectors(arrays.table, arrays.field_weights, kind.segment_width, rows, row)
    total = Var(arrays.scale * 0)
    for part in for_range(0, arrays.parts):
        total.add(kind.forward(vectors, part))
    return total.get() * arrays.scale


@functools.cache
def row_pairs_function(kind: Interaction | None) -> Callable[..., float]:
    """For kernels: what the pairs add to the margin of a lone row, or 0 without an interaction.

    It takes the row's starts and slots; then `PairScorer.row_arguments`.
    """

    @traced(np.float64)
    def row_pairs(starts: Memory, slots: Memory, *rest: Value) -> Lanes:
        if kind is None:
            return starts.size.constant([0], np.float64)
        rows, arrays = FieldRows(starts, rest[0], None, rest[1]), PairArrays(*rest[2:])
        _find_vectors(arrays.index, slots, rows, 0)
        return _margin(kind, arrays, rows, 0)

    return row_pairs


@traced_kernel()
def _look_up(index: Memory, slots: Memory, rows: FieldRows) -> None:
    for row in for_range(0, rows.starts.size - 1):
        _find_vectors(index, slots, rows, row)


@functools.cache
def _score_kernel(kind: Interaction) -> Callable[..., None]:
    @traced_kernel(variant=kind.variant)
    def score_pairs(arrays: PairArrays, rows: FieldRows, margins: Memory) -> None:
        for row in for_range(0, margins.size):
            margins.store(row, _margin(kind, arrays, rows, row))

    return score_pairs


@functools.cache
def _pool_kernel(width: int) -> Callable[..., None]:
    @traced_kernel(variant=str(width))
    def pool(arrays: PairArrays, rows: FieldRows, pooled: Memory) -> None:
        count, fields, segments, _ = pooled.shape
        for row in for_range(0, count):
            vectors = RowVectors(arrays.table, arrays.field_weights, width, rows, row)
            for field in for_range(0, fields):
                for segment in for_range(0, segments):
                    place = ((row * fields + field) * segments + segment) * width
                    pooled.store(place, vectors.load(field, segment))

    return pool
