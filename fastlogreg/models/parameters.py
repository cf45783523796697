"""What a model kind sees of its parameters while a kernel is traced.

A kind's forward and backward passes are written once, against these interfaces. Scoring supplies
plain weights, whose gradient is summed. Training supplies an optimizer's state, which the
gradient updates.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastlogreg.jit import Lanes, Var


class Block(NamedTuple):
    """Consecutive features of one row that fill a vector."""

    first: Lanes  # counted within the row
    size: int
    slots: Sequence[Lanes] = ()  # of sparse features
    is_tail: bool = False  # one of the narrower blocks that end a row


class BlockSum:
    """A sum over blocks, kept lane by lane so that its order is the same on every processor."""

    def __init__(self, body: Lanes, tail: Lanes | None = None) -> None:
        """The arguments are zeros as wide as a block and as a tail block."""
        self.body = Var(body)
        self.tail = None if tail is None else Var(tail)

    def add(self, block: Block, values: Lanes) -> None:
        (self.tail if self.tail and block.is_tail else self.body).add(values)

    def total(self, outputs: int) -> Lanes:
        """The sum for each output."""
        if self.tail is None:
            return self.body.get().fold(outputs)
        tail = self.tail.get()
        return (self.body.get().fold(len(tail)) + tail).fold(outputs)


class ParameterTable(ABC):
    """One table of parameters, at the features of the current row."""

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Emit a loop over the row's features."""

    @abstractmethod
    def new_sum(self) -> BlockSum:
        """A sum that fits this table's blocks."""

    @abstractmethod
    def load(self, block: Block) -> tuple[Lanes, Lanes]:
        """A block's weights and its inputs."""

    @abstractmethod
    def inputs(self, block: Block) -> Lanes:
        """A block's inputs again, in the backward pass."""

    @abstractmethod
    def apply_gradient(self, block: Block, gradient: Lanes) -> None:
        """Take the gradient of the loss in a block's weights."""


class Parameters(ABC):
    """A model's tables, at the current row."""

    sparse: ParameterTable  # a weight for each slot
    dense: ParameterTable  # a weight for each linear term

    @abstractmethod
    def with_intercept(self, sparse: BlockSum, dense: BlockSum) -> Lanes:
        """The total of the two tables' sums and the intercept."""
