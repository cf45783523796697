"""The interface of a model kind: how a row's features and the weights make a margin."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.jit import Lanes
from fastlogreg.models.parameters import Parameters


class Contributions(NamedTuple):
    """What each feature adds to its row's margin. With the intercept, they sum to it."""

    sparse: np.ndarray  # beside the batch's slots
    dense: np.ndarray  # [row, linear term]; both have the class next, if there are several


class ModelKind(ABC):
    """A function from features to a margin, and its gradient.

    `forward` and `backward` are traced into the kernels for training, batch scoring, single rows
    and L-BFGS. A kind is a frozen dataclass, since compiled kernels are looked up by it.
    """

    name: ClassVar[str]

    @abstractmethod
    def forward(self, parameters: Parameters) -> Lanes:
        """The margin of the current row."""

    @abstractmethod
    def backward(self, parameters: Parameters, grad: Lanes) -> None:
        """Give each parameter its gradient, from that of the loss in the margin."""

    @abstractmethod
    def contributions(
        self, batch: Batch, slot_weights: Callable[[np.ndarray], np.ndarray], linear: np.ndarray
    ) -> Contributions:
        """Split the margins of a batch among its features."""

    @abstractmethod
    def contribution_moments(
        self, weights: np.ndarray, means: np.ndarray, stds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each weight's contribution, from its input's."""
