"""The interface to what training saw of a model's features: their counts, scales and names."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastlogreg.features.encoding.drift import DriftMonitor
from fastlogreg.features.encoding.sketch import SlotCounts

if TYPE_CHECKING:
    from fastlogreg.features.featurizer import Featurizer

FeatureName = tuple[str | None, str | None]  # a column and a value; None where it is unknown


class FeatureStats(ABC):
    """What training saw of a model's features. Arrays have its slots, then its linear terms."""

    @abstractmethod
    def counts(self) -> np.ndarray:
        """The number of rows in which each feature is not zero."""

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each feature's input."""

    @abstractmethod
    def units(self) -> np.ndarray:
        """The change of each input that its weight is shown for."""

    @abstractmethod
    def slot_magnitudes(self) -> np.ndarray:
        """The largest value of each slot."""

    @abstractmethod
    def names(self, places: Sequence[int]) -> Iterator[FeatureName]:
        """The names of the features at some places of the arrays."""

    @abstractmethod
    def of_columns(self, columns: Sequence[str]) -> tuple["FeatureStats", np.ndarray]:
        """The stats of a model that reads only these columns, and a mask of their features."""

    @abstractmethod
    def subset(self, kept: np.ndarray) -> tuple["Featurizer", SlotCounts | None]:
        """The featurizer and the counts of a model that has only the slots under a mask."""

    def drift_monitor(self, is_selected: bool) -> DriftMonitor:
        """What compares new rows with those of training."""
        return DriftMonitor()
