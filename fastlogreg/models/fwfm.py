"""The field-weighted factorization machine (Pan et al., 2018): the sum of r_ij * <v_i, v_j>."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastlogreg.features.encoding.fields import FIELD_GROUP
from fastlogreg.jit import Lanes, Value, Var, for_range
from fastlogreg.models.interaction import LINE, FieldVectors, Interaction

Pooled = Callable[[Value], Lanes]  # a field's vector


@dataclass(frozen=True)
class FieldWeightedMachine(Interaction):
    """One vector for each value, and a weight for each pair of fields, which makes it one part.

    The weights are a symmetric matrix with a diagonal of zeros, padded to whole cache lines.
    """

    name, title = "fwfm", "field-weighted factorization machine"
    default_factors = 16

    def forward(self, vectors: FieldVectors, part: Lanes) -> Lanes:
        pooled, total = vectors.load_all(0), Var(vectors.field_weights.zeros(self.segment_width))
        for first in for_range(0, vectors.count, FIELD_GROUP):
            earlier = self._mixed(vectors, pooled, first, 0, first)
            within = self._mixed(vectors, pooled, first, first, first + FIELD_GROUP)
            for index in range(FIELD_GROUP):
                total.add(pooled(first + index) * (earlier[index] + within[index] * 0.5))
        return total.get().fold()

    def backward(self, vectors: FieldVectors, part: Lanes, grad: Lanes) -> None:
        pooled = vectors.load_all(0)
        for first in for_range(0, vectors.count, FIELD_GROUP):
            for index, mixed in enumerate(self._mixed(vectors, pooled, first, 0, vectors.count)):
                vectors.apply_gradient(first + index, 0, mixed * grad)
        for _ in vectors.field_weight_steps():
            self._field_weight_gradients(vectors, pooled, grad)

    def contributions(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        fields = pooled.shape[1]
        return np.einsum("rik,rjk->rij", pooled, pooled) * field_weights[:fields, :fields]

    def partners(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        return np.einsum("ij,jk->ik", field_weights[: len(pooled), : len(pooled)], pooled)

    def part_costs(self, fields: int) -> list[int]:
        return [(fields + fields * fields // 32) * -(-self.segment_width // LINE)]

    def first_field_weights(self, fields: int) -> np.ndarray:
        return np.pad(1 - np.eye(fields, dtype=np.float32), (0, -fields % LINE))

    def _mixed(
        self, vectors: FieldVectors, pooled: Pooled, first: Lanes, start: Value, stop: Lanes
    ) -> list[Lanes]:
        """For each field i of a group, the sum over some groups' fields j of r_ij * v_j."""
        weights = vectors.field_weights
        rows = [weights.after((first + index) * weights.shape[2]) for index in range(FIELD_GROUP)]
        sums = [Var(weights.zeros(self.segment_width)) for _ in rows]
        for others in for_range(start, stop, FIELD_GROUP, unrolls=False):
            for other in (others + index for index in range(FIELD_GROUP)):
                for row, total in zip(rows, sums, strict=True):
                    total.add(pooled(other) * row[other])
        return [total.get() for total in sums]

    def _field_weight_gradients(self, vectors: FieldVectors, pooled: Pooled, grad: Lanes) -> None:
        """Every <v_i, v_j>, for 16 fields j at a time, which are first laid out by factor."""
        by_factor = vectors.field_weights.on_stack(self.factors * LINE)
        for first in for_range(0, vectors.count, LINE):
            count = np.minimum(vectors.count - first, LINE)
            for lane in for_range(0, count):
                vector = pooled(first + lane)
                for factor in range(self.factors):
                    by_factor.store(lane + factor * LINE, vector[[factor]])
            for field in for_range(0, vectors.count):
                own = pooled(field)
                products = [
                    by_factor.load_some(factor * LINE, LINE, count) * own[[factor]]
                    for factor in range(self.factors)
                ]
                is_other = first.constant(range(LINE)) != field - first
                gradient: Value = np.where(is_other, sum(products[1:], products[0]) * grad, 0.0)
                place = field * vectors.field_weights.shape[2] + first
                vectors.apply_field_gradient(place, gradient)
