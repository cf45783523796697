"""Fields: the groups of a row's features that interact, each through one pooled latent vector."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features.batches import matrices
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells.columns import WORD_PAIR
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.jit import kernel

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
        """The fields of batches whose slots are places in this array."""
        other = copy.copy(self)
        other.n_slots = len(slots)
        return other


class TableFields(Fields):
    """Each column is a field: a number's value and bins, or a list's members.

    Crosses and pairs of words are in none.
    """

    def __init__(self, spec: FeatureSpec) -> None:
        parts = ((number, *f[0]) for number, f in enumerate(spec.features) if len(f) == 1)
        singles = [(number, column) for number, column, kind in parts if kind != WORD_PAIR]
        numbers, columns = np.array(singles, np.int64).reshape(-1, 2).T
        own, firsts, counts = np.unique(columns, return_index=True, return_counts=True)
        self.names = [spec.columns[column].name for column in own]
        self.n_slots, self.per_row = spec.size, len(own)
        # A column's features are numbered in a run, and a row's entries come in that order.
        self.features = np.zeros((len(own) + -len(own) % FIELD_GROUP, 2), np.int64)
        self.features[: len(own)] = numbers[firsts, None] + counts[:, None] * [0, 1]
        self.fixed_bounds = np.searchsorted(spec.fixed, self.features[None]).astype(np.int32)
        # Words and vectors have values that are scaled by their number already.
        roles = (spec.columns[feature[0][0]].role for feature in spec.features)
        self.is_list = np.array([role in ("list", "weighted") for role in roles], np.uint8)

    def entries(self, batch: Batch) -> Batch:
        batch = replace(batch.tight(), dense=np.empty((len(batch), 0), np.float32))
        if batch.origins is None:
            return batch
        values = np.ones(len(batch.slots), np.float32)
        values[:] = 1 if batch.values is None else batch.values
        scale_lists(batch.starts, batch.origins, self.is_list, values)
        return replace(batch, values=values)

    def bounds(self, entries: Batch) -> np.ndarray:
        if entries.origins is None:
            return self.fixed_bounds
        bounds = np.empty((len(entries), *self.features.shape), np.int32)
        find_bounds(entries.starts, entries.origins, self.features, bounds)
        return bounds


@kernel
def scale_lists(
    starts: np.ndarray, origins: np.ndarray, is_list: np.ndarray, values: np.ndarray
) -> None:
    """Divide a list's values by the root of their number, so that its length does not scale it."""
    for row in range(len(starts) - 1):
        first = starts[row]
        for entry in range(first, starts[row + 1]):
            if entry + 1 == starts[row + 1] or origins[entry + 1] != origins[entry]:
                for own in range(first, entry + 1 if is_list[origins[entry]] else first):
                    values[own] = values[own] * (1 / np.sqrt(entry + 1 - first))
                first = entry + 1


@kernel
def find_bounds(
    starts: np.ndarray, origins: np.ndarray, features: np.ndarray, bounds: np.ndarray
) -> None:
    """Fill in `Fields.bounds`, from each field's first and end feature."""
    for row in range(len(bounds)):
        entry, start, end = starts[row], starts[row], starts[row + 1]
        for field in range(len(features)):
            for side in range(2):  # from the last place, which is seldom far
                while entry > start and origins[entry - 1] >= features[field, side]:
                    entry -= 1
                while entry < end and origins[entry] < features[field, side]:
                    entry += 1
                bounds[row, field, side] = entry - start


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
        values = np.ones(len(batch.slots)) if batch.values is None else batch.values
        values = values if self.scale is None else values * self.scale[batch.slots]
        slots = batch.slots.astype(np.int32, copy=False)
        return replace(batch, slots=slots, values=values.astype(np.float32))

    def renumbered(self, slots: np.ndarray) -> Fields:
        if self.center is not None:  # its batches have no slots
            return self
        scale = None if self.scale is None else self.scale[slots]
        return replace(self, n_slots=len(slots), scale=scale)
