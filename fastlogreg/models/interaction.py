"""The interface of an interaction: a term over pairs of fields, added to the linear margin."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value

LINE = 16  # float32 numbers in a cache line


class FieldVectors(ABC):
    """The latent vectors of the current row's fields, while a kernel is traced.

    A slot's vector is stored in *segments*, each of which is loaded and updated whole.
    """

    count: Lanes  # of the fields; a table's is a multiple of four, ending in empty ones
    field_weights: Memory  # [state, field, field], for the kind that has them

    @abstractmethod
    def load(self, field: Value, segment: Value) -> Lanes:
        """One segment of a field's vector: the sum over its entries of value times vector."""

    @abstractmethod
    def load_all(self, segment: Value) -> Callable[[Value], Lanes]:
        """`load` as a function of the field, for a segment that will be read several times."""

    @abstractmethod
    def apply_gradient(self, field: Value, segment: Value, gradient: Lanes) -> None:
        """Take the gradient of the loss in what `load` gives."""

    @abstractmethod
    def field_weight_steps(self) -> Iterator[None]:
        """Emit a block that runs only on the rows that the field weights learn from."""

    @abstractmethod
    def apply_field_gradient(self, place: Lanes, gradient: Lanes) -> None:
        """Take the gradient of the loss in some consecutive field weights."""


@dataclass(frozen=True)
class Interaction(ABC):
    """A sum over pairs of fields, and its gradient. Compiled kernels are looked up by it.

    The sum falls into *parts* that share no parameter, so threads can learn them side by side.
    `forward` and `backward` are traced into the kernels for training, batches and single rows.
    """

    factors: int

    name: ClassVar[str]
    title: ClassVar[str]
    default_factors: ClassVar[int]
    needs_named_fields: ClassVar[bool] = True

    @abstractmethod
    def forward(self, vectors: FieldVectors, part: Lanes) -> Lanes:
        """One part of the current row's sum over pairs."""

    @abstractmethod
    def backward(self, vectors: FieldVectors, part: Lanes, grad: Lanes) -> None:
        """Give one part's parameters their gradient, from that of the loss in the sum."""

    @abstractmethod
    def contributions(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        """Each pair's term as [row, field, field], from vectors as `factors_of` gives them."""

    @abstractmethod
    def partners(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        """What each field's vector is multiplied by in the sum, for one row's [field, ...]."""

    @abstractmethod
    def part_costs(self, fields: int) -> list[int]:
        """For each part, about how many segments a row steps, or their worth in other work."""

    @property
    def variant(self) -> str:
        """What tells its machine code from that of other interactions."""
        return f"{self.name}_{self.factors}"

    @property
    def padded_factors(self) -> int:
        """The next power of two from 4. The factors that are added start at zero, and stay."""
        return max(1 << (self.factors - 1).bit_length(), 4)

    @property
    def segment_width(self) -> int:
        """How many numbers a segment has."""
        return self.padded_factors

    def n_segments(self, fields: int) -> int:
        """How many segments a vector has."""
        return -(-self.factors // self.segment_width)

    def factors_of(self, vectors: np.ndarray, fields: int) -> np.ndarray:
        """A view of vectors [n, segments * width] without their padding."""
        return vectors[:, : self.factors]

    def learned_places(self, fields: int) -> np.ndarray:
        """By a vector's field, 1 at the places that start at random and 0 at the others."""
        places = np.zeros((fields, self.n_segments(fields) * self.segment_width), np.float32)
        self.factors_of(places, fields)[:] = 1
        return places

    def first_field_weights(self, fields: int) -> np.ndarray:
        """The weights of the pairs of fields before training, if the kind has any."""
        return np.zeros((0, 0), np.float32)
