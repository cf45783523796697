"""Plain weights with a class in each lane, as the parameter tables of a model kind."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, for_range
from fastlogreg.models.parameters import Block, BlockSum, Parameters, ParameterTable

PREFETCH_DISTANCE = 64  # entries


class RowArrays(NamedTuple):
    """The arrays of `Batch.for_kernels`, and then those of `Weights`."""

    starts: Value
    slots: Value
    values: Value
    dense: Value
    table: Value
    linear: Value


class ClassGroup(Parameters):
    """As many classes as fill the lanes, at one row. The intercept is left to the caller."""

    def __init__(
        self, arrays: RowArrays, index: Memory | None, row: Lanes, first: Lanes, lanes: int
    ) -> None:
        self.first, self.lanes, self.n_classes = first, lanes, arrays.linear.shape[1]
        start, terms = arrays.starts[row], arrays.dense.shape[1]
        count = arrays.starts[row + 1] - start
        self.sparse = _Table(self, arrays.table, arrays.values, start, count, arrays.slots, index)
        self.dense = _Table(self, arrays.linear, arrays.dense, terms * row, terms)

    def with_intercept(self, sparse: BlockSum, dense: BlockSum) -> Lanes:
        return sparse.total(self.lanes) + dense.total(self.lanes)

    def load(self, array: Memory, row: Value) -> Lanes:
        """These classes' part of one row of an array that is by class."""
        place = self.n_classes * row + self.first
        return array.load_some(place, self.lanes, self.n_classes - self.first).astype(np.float64)

    def store(self, array: Memory, row: Lanes, values: Lanes) -> None:
        """The inverse of `load`."""
        array.store_some(self.n_classes * row + self.first, values, self.n_classes - self.first)


def class_groups(
    arrays: RowArrays, index: Memory | None, row: Lanes, lanes: int
) -> Iterator[ClassGroup]:
    """Emit a loop over the groups of a row's classes."""
    for first in for_range(0, arrays.linear.shape[1], lanes, unrolls=False):
        yield ClassGroup(arrays, index, row, first, lanes)


@dataclass
class _Table(ParameterTable):
    """A block is one feature. Without `slots`, the features are the linear terms."""

    group: ClassGroup
    weights: Memory
    values: Memory | None
    start: Lanes
    count: Lanes
    slots: Memory | None = None
    index: Memory | None = None

    def blocks(self) -> Iterator[Block]:
        for at in for_range(0, self.count):
            self._prefetch(self.start + at)
            yield Block(at, 1, [at if self.slots is None else self._row(self.start + at)])

    def new_sum(self) -> BlockSum:
        return BlockSum(self.start.constant([0] * self.group.lanes, np.float64))

    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        return self.group.load(self.weights, block.slots[0]), self.inputs(block)

    def inputs(self, block: Block) -> Lanes:
        if self.values is None:
            return self.start.constant([1], np.float64)
        return self.values[self.start + block.first].astype(np.float64)

    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        [row] = block.slots
        self.group.store(self.weights, row, self.group.load(self.weights, row) + gradient)

    def _row(self, entry: Lanes) -> Lanes:
        assert self.slots is not None
        slot = self.slots[entry].astype(np.uint32)
        return (slot if self.index is None else self.index[slot]).astype(np.int64)

    def _prefetch(self, entry: Lanes) -> None:
        if self.slots is None:
            return
        near, far = (np.minimum(entry + n * PREFETCH_DISTANCE, self.slots.size - 1) for n in (1, 2))
        if self.index is not None:
            self.index.prefetch(self.slots[far].astype(np.uint32))
        self.weights.prefetch(self._row(near) * self.group.n_classes + self.group.first)
