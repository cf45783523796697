"""The field-aware factorization machine (Juan et al., 2016): the sum of <v_i->j, v_j->i>."""

from dataclasses import dataclass

import numpy as np

from fastlogreg.jit import Lanes, Value, Var, for_range, if_
from fastlogreg.models.interaction import LINE, FieldVectors, Interaction


@dataclass(frozen=True)
class FieldAwareMachine(Interaction):
    """For each value, one short vector toward every other field.

    A segment holds the vectors toward a group of fields. So the pairs between two groups are two
    square tiles, of which one is transposed. A part is a group's pairs with itself and the earlier
    groups. A value's vector toward its own field is zero, and its gradient is that zero.
    """

    name, title = "ffm", "field-aware factorization machine"
    default_factors = 4

    def forward(self, vectors: FieldVectors, part: Lanes) -> Lanes:
        total = Var(vectors.field_weights.zeros(self.segment_width))
        for other in for_range(0, part + 1):
            own, theirs = self._tile(vectors, part, other), self._tile(vectors, other, part)
            products = (own * self._transposed(theirs)).fold(self.segment_width)
            total.add(products * np.where(other == part, 0.5, 1.0))  # that tile has each twice
        return total.get().fold()

    def backward(self, vectors: FieldVectors, part: Lanes, grad: Lanes) -> None:
        for other in for_range(0, part + 1):
            own, theirs = self._tile(vectors, part, other), self._tile(vectors, other, part)
            self._apply(vectors, part, other, self._transposed(theirs) * grad)
            with if_(other < part):
                self._apply(vectors, other, part, self._transposed(own) * grad)

    def contributions(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        return np.einsum("rijk,rjik->rij", pooled, pooled)

    def partners(self, pooled: np.ndarray, field_weights: np.ndarray) -> np.ndarray:
        return pooled.swapaxes(0, 1)

    def part_costs(self, fields: int) -> list[int]:
        lines = self._group * self.segment_width // LINE
        return [(2 * part + 1) * lines for part in range(self.n_segments(fields))]

    @property
    def segment_width(self) -> int:
        return max(self.padded_factors, LINE)

    def n_segments(self, fields: int) -> int:
        return -(-fields // self._group)

    def factors_of(self, vectors: np.ndarray, fields: int) -> np.ndarray:
        shape = len(vectors), vectors.shape[1] // self.padded_factors, self.padded_factors
        return vectors.reshape(shape)[:, :fields, : self.factors]

    def learned_places(self, fields: int) -> np.ndarray:
        places = super().learned_places(fields)
        self.factors_of(places, fields)[range(fields), range(fields)] = 0
        return places

    @property
    def _group(self) -> int:
        return self.segment_width // self.padded_factors

    def _tile(self, vectors: FieldVectors, group: Lanes, toward: Lanes) -> Value:
        fields = (group * self._group + index for index in range(self._group))
        return np.concatenate([vectors.load(field, toward) for field in fields])

    def _transposed(self, tile: Lanes) -> Lanes:
        places = np.arange(len(tile)).reshape(self._group, self._group, -1)
        return tile[places.swapaxes(0, 1).ravel().tolist()]

    def _apply(self, vectors: FieldVectors, group: Lanes, toward: Lanes, gradient: Lanes) -> None:
        width = self.segment_width
        for index in range(self._group):
            own = gradient[index * width : (index + 1) * width]
            vectors.apply_gradient(group * self._group + index, toward, own)
