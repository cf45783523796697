"""The factorization machine (Rendle, 2010): the sum over pairs of fields of <v_i, v_j>."""

from dataclasses import dataclass

import numpy as np

from fastlogreg.jit import Lanes, Var, for_range
from fastlogreg.models.interaction import LINE, FieldVectors, Interaction


@dataclass(frozen=True)
class FactorizationMachine(Interaction):
    """One vector for each value, in time linear in the fields. A part is 16 of the factors."""

    name, title = "fm", "factorization machine"
    default_factors = 16
    needs_named_fields = False

    def forward(self, vectors: FieldVectors, part: Lanes) -> Lanes:
        earlier, total = (Var(vectors.field_weights.zeros(self.segment_width)) for _ in range(2))
        for field in for_range(0, vectors.count):
            own = vectors.load(field, part)
            total.add(own * earlier.get())
            earlier.add(own)
        return total.get().fold()

    def backward(self, vectors: FieldVectors, part: Lanes, grad: Lanes) -> None:
        pooled, total = vectors.load_all(part), Var(vectors.field_weights.zeros(self.segment_width))
        for field in for_range(0, vectors.count):
            total.add(pooled(field))
        for field in for_range(0, vectors.count):
            vectors.apply_gradient(field, part, (total.get() - pooled(field)) * grad)

    def contributions(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        return np.einsum("rik,rjk->rij", pooled, pooled)

    def partners(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        return pooled.sum(axis=0) - pooled

    def part_costs(self, fields: int) -> list[int]:
        return [fields] * self.n_segments(fields)

    @property
    def segment_width(self) -> int:
        return min(self.padded_factors, LINE)
