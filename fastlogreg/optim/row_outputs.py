"""A row's margins in the training kernel: one for each candidate, or one for each class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, for_range
from fastlogreg.models.losses import Loss
from fastlogreg.models.softmax import softmax
from fastlogreg.optim.tables import StateTable

LEAST_PROBABILITY = 1e-15  # a smaller gradient's square is subnormal, and those are slow


class RowOutputs(ABC):
    """Takes a row from its margins to its loss and their gradients."""

    n_losses: int

    @abstractmethod
    def groups(self) -> Iterator[None]:
        """Emit a loop over the groups of lanes. Each is current in the tables for its turn."""

    @abstractmethod
    def score(self, forward: Callable[[], Lanes], label: Lanes) -> None:
        """Begin a row. `forward` emits the margins of the current group."""

    @abstractmethod
    def gradient(self) -> Lanes:
        """The loss's gradient in the current group's margins."""

    @abstractmethod
    def loss(self) -> Lanes:
        """The row's loss for each candidate."""

    @abstractmethod
    def store_margins(self, out: Memory, row: Lanes) -> None: ...


class CandidateOutputs(RowOutputs):
    """One margin for each candidate, all in one group."""

    def __init__(self, loss: Loss, lanes: int) -> None:
        self.formulas, self.n_losses = loss, lanes

    def groups(self) -> Iterator[None]:
        yield

    def score(self, forward: Callable[[], Lanes], label: Lanes) -> None:
        self.margin = forward()
        self.label = label.astype(self.margin.dtype)
        self.grad = self.formulas.gradient(self.margin, self.label)

    def gradient(self) -> Lanes:
        return self.grad

    def loss(self) -> Lanes:
        return self.formulas.value(self.margin, self.label)

    def store_margins(self, out: Memory, row: Lanes) -> None:
        out.store(row * self.n_losses, self.margin)


class ClassOutputs(RowOutputs):
    """One margin for each class, under softmax. Spare lanes get a gradient of zero."""

    n_losses = 1

    def __init__(self, lanes: int, scratch: Memory, tables: Sequence[StateTable]) -> None:
        self.lanes, self.tables, self.count = lanes, tables, scratch.shape[1]
        self.margins, self.probabilities = scratch, scratch.after(self.count)

    def groups(self) -> Iterator[None]:
        count = self.count + (self.lanes - 1) >> self.lanes.bit_length() - 1
        for group in for_range(0, count, unrolls=False):
            self.first = group * self.lanes
            for table in self.tables:
                table.select_classes(group)
            yield

    def score(self, forward: Callable[[], Lanes], label: Lanes) -> None:
        for _ in self.groups():
            self.margins.store_some(self.first, forward(), self.count - self.first)
        # Rows that are only scored may be of a class that the model does not have.
        self.label: Value = np.minimum(label.astype(np.int64), self.count - 1)
        self.log_sum = softmax(self.margins, self.probabilities, self.count, self.lanes)

    def gradient(self) -> Lanes:
        own = self.probabilities.load_some(self.first, self.lanes, self.count - self.first)
        place = (self.label - self.first).astype(np.int32)
        others = np.where(own < LEAST_PROBABILITY, 0.0, own)
        grads: Value = np.where(place.constant(range(self.lanes)) == place, own - 1, others)
        return grads

    def loss(self) -> Lanes:
        return self.log_sum - self.margins[self.label]

    def store_margins(self, out: Memory, row: Lanes) -> None:
        for first in for_range(0, self.count, self.lanes):
            own = self.margins.load_some(first, self.lanes, self.count - first)
            out.store_some(row * self.count + first, own, self.count - first)
