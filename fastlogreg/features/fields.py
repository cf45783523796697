"""Fields: the groups of a row's features that interact, each through one pooled latent vector."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.features.spec import FeatureSpec

FIELD_GROUP = 4  # kernels take fields in fours, so empty ones fill the last group


class Fields(ABC):
    """How the batches of one featurizer divide into fields."""

    names: list[str] | None  # None if each entry is a field of its own, as in a matrix
    n_slots: int
    per_row: float  # how many fields a typical row has

    @abstractmethod
    def entries(self, batch: Batch) -> Batch:
        """The rows as sparse entries alone, whose float32 values multiply their vectors."""

    def bounds(self, entries: Batch) -> np.ndarray | None:
        """Each field's first and end entry within a row: [row, field, 2], or one row for all."""
        return None

    def renumbered(self, slots: np.ndarray) -> "Fields":
        """The same for batches whose slots are places in this array."""
        other = copy.copy(self)
        other.n_slots = len(slots)
        return other


class TableFields(Fields):
    """Each column is a field: a number's value and bins, or a list's members. Crosses are not."""

    def __init__(self, spec: FeatureSpec) -> None:
        singles = [(number, f[0][0]) for number, f in enumerate(spec.features) if len(f) == 1]
        numbers, columns = np.array(singles, np.int64).reshape(-1, 2).T
        own, firsts, counts = np.unique(columns, return_index=True, return_counts=True)
        self.names = [spec.columns[column].name for column in own]
        self.n_slots, self.per_row = spec.size, len(own)
        # A column's features are numbered in a run, and a row's entries come in that order.
        self.features = np.zeros((len(own) + -len(own) % FIELD_GROUP, 2), np.int64)
        self.features[: len(own)] = numbers[firsts, None] + counts[:, None] * [0, 1]
        self.fixed_bounds = np.searchsorted(spec.fixed, self.features[None]).astype(np.int32)
        self.n_features = len(spec.features)

    def entries(self, batch: Batch) -> Batch:
        batch = replace(batch.tight(), dense=np.empty((len(batch), 0), np.float32))
        if batch.origins is None:
            return batch
        # So that a long list's sum of vectors is about as long as a short one's.
        _, members = np.unique(self._by_row(batch), return_counts=True)
        return replace(batch, values=(1 / np.sqrt(members)).astype(np.float32).repeat(members))

    def bounds(self, entries: Batch) -> np.ndarray:
        if entries.origins is None:
            return self.fixed_bounds
        wanted = np.arange(len(entries))[:, None, None] * self.n_features + self.features
        places = np.searchsorted(self._by_row(entries), wanted)
        return (places - entries.starts[:-1, None, None]).astype(np.int32)

    def _by_row(self, batch: Batch) -> np.ndarray:
        """A rising number for each entry, from its row and its feature."""
        return np.arange(len(batch)).repeat(np.diff(batch.starts)) * self.n_features + batch.origins


@dataclass
class MatrixFields(Fields):
    """Each column of a matrix is a field. A dense one's are standardized, a sparse one's scaled."""

    n_slots: int
    per_row: float
    center: np.ndarray | None  # by column, if the model was trained on a dense matrix
    scale: np.ndarray | None  # by column, unless all are 1
    names = None

    def entries(self, batch: Batch) -> Batch:
        if self.center is not None:
            batch = batch if batch.is_dense else matrices.to_dense(batch, self.n_slots)
            batch = replace(batch, dense=batch.dense - self.center)
        batch = matrices.to_sparse(batch) if batch.is_dense else batch.tight()
        values = batch.values if self.scale is None else batch.values * self.scale[batch.slots]
        slots = batch.slots.astype(np.int32, copy=False)
        return replace(batch, slots=slots, values=values.astype(np.float32))

    def renumbered(self, slots: np.ndarray) -> Fields:
        if self.center is not None:  # its batches have no slots
            return self
        scale = None if self.scale is None else self.scale[slots]
        return replace(self, n_slots=len(slots), scale=scale)
