"""Plain weight arrays, and the kernels that score rows with them and sum gradients into them."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.jit import Lanes, Memory, Value, for_range, if_, traced, traced_kernel
from fastlogreg.models.class_tables import RowArrays, class_groups
from fastlogreg.models.kind import Contributions, ModelKind
from fastlogreg.models.outputs import Intercept, as_intercept, class_lanes
from fastlogreg.models.pair_weights import PairScorer
from fastlogreg.models.parameters import Block, BlockSum, Parameters, ParameterTable

SPARSE_BLOCK, DENSE_BLOCK = 4, 16
PREFETCH_DISTANCE = 512  # entries
CACHED_SLOTS = 1 << 18  # a table of so few stays in the cache, where prefetching only costs


@dataclass
class Weights:
    """A model's weights in the data's own units; or a gradient of the same shape."""

    kind: ModelKind
    table: np.ndarray  # by slot, or by the row that `index` gives it
    linear: np.ndarray  # by linear term
    intercept: Intercept
    pairs: PairScorer | None = None  # which `margins` alone includes
    index: np.ndarray | None = None  # by slot; row 0 is for those that have no weights

    @classmethod
    def zeros(
        cls,
        kind: ModelKind,
        n_slots: int,
        slots: np.ndarray | slice,
        n_terms: int,
        outputs: tuple[int, ...],
        dtype: type | np.dtype = np.float64,
    ) -> "Weights":
        """Room for the weights of some slots. With classes it has none for the others."""
        index, rows = None, n_slots
        if outputs and not isinstance(slots, slice):
            index, rows = np.zeros(n_slots, np.int32), len(slots) + 1
            index[slots] = np.arange(1, rows)
        table, linear = np.zeros((rows, *outputs), dtype), np.zeros((n_terms, *outputs))
        return cls(kind, table, linear, as_intercept(np.zeros(outputs)), None, index)

    def zeros_like(self) -> "Weights":
        table, linear = np.zeros(self.table.shape), np.zeros(self.linear.shape)
        intercept = as_intercept(np.zeros(self.outputs))
        return Weights(self.kind, table, linear, intercept, None, self.index)

    @property
    def outputs(self) -> tuple[int, ...]:
        """The shape of one row's margins."""
        return self.linear.shape[1:]

    def rows(self, slots: np.ndarray | slice) -> np.ndarray | slice:
        """Where some slots are in `table`."""
        return slots if self.index is None else self.index[slots]

    def margins(self, batch: Batch) -> np.ndarray:
        """The margin of each row, with its offset."""
        margins, start = np.empty((len(batch), *self.outputs)), 0
        score = _score_kernel(self.kind, self._lanes)
        for part in batch.steps():
            out = margins[start : start + len(part)]
            score(*self._arrays(part), self.intercept, out)
            start += len(part)
        if batch.offsets is not None:
            margins += batch.offsets
        return margins + self.pairs.margins(batch) if self.pairs else margins

    def contributions(self, batch: Batch) -> Contributions:
        return self.kind.contributions(
            batch, lambda slots: self.table[self.rows(slots)], self.linear
        )

    def add_gradient(self, batch: Batch, grads: np.ndarray) -> None:
        """Add the gradient of some rows' losses, given that in each row's margin."""
        _gradient_kernel(self.kind, self._lanes)(*self._arrays(batch), grads)
        self.intercept = self.intercept + as_intercept(grads.sum(axis=0))

    @property
    def _lanes(self) -> int:
        return class_lanes(*self.outputs) if self.outputs else 0

    def _arrays(self, batch: Batch) -> tuple[RowArrays, np.ndarray | None]:
        return RowArrays(*batch.for_kernels(), self.table, self.linear), self.index


@dataclass
class _SparseWeights(ParameterTable):
    weights: Memory
    slots: Memory
    values: Memory | None
    start: Lanes
    count: Lanes

    def blocks(self) -> Iterator[Block]:
        whole = self.count & -SPARSE_BLOCK
        for first, end, width in (0, whole, SPARSE_BLOCK), (whole, self.count, 1):
            for index in for_range(first, end, width):
                slots = [self._slot(self.start + index + lane) for lane in range(width)]
                yield Block(index, width, slots, is_tail=width == 1)

    def new_sum(self) -> BlockSum:
        return BlockSum(*(_constant(self.start, 0, width) for width in (SPARSE_BLOCK, 1)))

    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        self._prefetch(block)
        return self.weights.gather(block.slots).astype(np.float64), self.inputs(block)

    def inputs(self, block: Block) -> Lanes:
        if self.values is None:
            return _constant(self.start, 1, block.size)
        return self.values.load(self.start + block.first, block.size).astype(np.float64)

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        self._prefetch(block)
        for lane, slot in enumerate(block.slots):  # one by one, since a slot may come twice
            self.weights.store(slot, self.weights[slot] + gradient[[lane]])

    def _prefetch(self, block: Block) -> None:
        with if_(self.weights.size > CACHED_SLOTS):
            for lane in range(0 if block.is_tail else block.size):
                ahead = self.start + block.first + PREFETCH_DISTANCE
                last = self.slots.size - SPARSE_BLOCK
                self.weights.prefetch(self._slot(np.minimum(ahead, last) + lane))

    def _slot(self, entry: Lanes) -> Lanes:
        return self.slots[entry].astype(np.uint32)


@dataclass
class _DenseWeights(ParameterTable):
    weights: Memory
    values: Memory
    start: Lanes
    count: Lanes

    def blocks(self) -> Iterator[Block]:
        for index in for_range(0, self.count, DENSE_BLOCK):
            yield Block(index, DENSE_BLOCK)

    def new_sum(self) -> BlockSum:
        return BlockSum(self.weights.zeros(DENSE_BLOCK))

    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        for line in 0, 8:
            self.values.prefetch(self.start + block.first + line + PREFETCH_DISTANCE)
        return self._weights(block), self.inputs(block)

    def inputs(self, block: Block) -> Lanes:
        left = self.count - block.first
        return self.values.load_some(self.start + block.first, block.size, left).astype(np.float64)

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        left = self.count - block.first
        self.weights.store_some(block.first, self._weights(block) + gradient, left)

    def _weights(self, block: Block) -> Lanes:
        return self.weights.load_some(block.first, block.size, self.count - block.first)


def _constant(like: Lanes, value: float, width: int) -> Lanes:
    return like.constant([value] * width, np.float64)


class _RowWeights(Parameters):
    """The arrays of `Weights`, at one row of the arrays of `Batch.for_kernels`."""

    def __init__(
        self,
        starts: Memory,
        slots: Memory,
        values: Memory | None,
        dense: Memory,
        table: Memory,
        linear: Memory,
        row: Lanes,
        intercept: Lanes | float = 0.0,
    ) -> None:
        start, terms = starts[row], dense.shape[1]
        self.sparse = _SparseWeights(table, slots, values, start, starts[row + 1] - start)
        self.dense = _DenseWeights(linear, dense, terms * row, terms)
        self.intercept = intercept

    def with_intercept(self, sparse: BlockSum, dense: BlockSum) -> Lanes:
        sparse.body.add(dense.total(SPARSE_BLOCK))
        return sparse.total(1) + self.intercept


@functools.cache
def row_margin_function(kind: ModelKind) -> Callable[..., float]:
    """For kernels: one row's margin, from the arguments of `_RowWeights`."""

    @traced(np.float64)
    def row_margin(*arguments: Memory) -> Lanes:
        return kind.forward(_RowWeights(*arguments))  # type: ignore[arg-type]

    return row_margin


@functools.cache
def _score_kernel(kind: ModelKind, lanes: int) -> Callable[..., None]:
    """The compiled scoring of a batch. `lanes` are those of the classes, or 0."""

    @traced_kernel(variant=f"{kind.name}_{lanes}")
    def score(arrays: RowArrays, index: Memory | None, intercept: Value, margins: Memory) -> None:
        for row in for_range(0, margins.shape[0]):
            if lanes:
                for group in class_groups(arrays, index, row, lanes):
                    group.store(margins, row, kind.forward(group) + group.load(intercept, 0))
            else:
                margins.store(row, kind.forward(_RowWeights(*arrays, row, intercept)))

    return score


@functools.cache
def _gradient_kernel(kind: ModelKind, lanes: int) -> Callable[..., None]:
    @traced_kernel(variant=f"{kind.name}_{lanes}")
    def add_gradient(arrays: RowArrays, index: Memory | None, grads: Memory) -> None:
        for row in for_range(0, grads.shape[0]):
            if lanes:
                for group in class_groups(arrays, index, row, lanes):
                    kind.backward(group, group.load(grads, row))
            else:
                kind.backward(_RowWeights(*arrays, row), grads[row])

    return add_gradient
