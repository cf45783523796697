"""What defines the learning of an interaction."""

from dataclasses import dataclass

from fastlogreg.models.pair_weights import PairTerm

TABLE_BYTES = 256 << 20  # for the vectors and their AdaGrad sums
BYTES_PER_SLOT = 64  # if that is more
MAX_TABLE_BYTES = 4 << 30
MAX_VECTORS = (1 << 24) - 1  # a slot's code has 24 bits for the number
MIN_COUNT = 3  # the occurrences that earn a slot its vector, while the table is empty
SPREAD = 0.07  # a vector starts uniform within this
EPSILON = 10.0  # AdaGrad's first sum; large, so that a few rows cannot move a vector far


@dataclass(frozen=True)
class PairConfig:
    """An interaction, and the hyperparameters of its vectors.

    The vectors have no units: the term's scale holds the label's, and `grad_scale` takes it out.
    """

    term: PairTerm
    rate: float
    l2: float  # charged on a vector each time that a row of the mean weight uses it
    grad_scale: float  # from the loss's gradient in the margin to that in the sum over pairs
    mean_weight: float
    seed: int

    @property
    def vector_bytes(self) -> int:
        """The size of one vector in training."""
        segments, width = self.term.vector_shape
        return 2 * 4 * segments * width

    @property
    def capacity(self) -> int:
        """How many vectors the table has room for."""
        room = max(TABLE_BYTES, BYTES_PER_SLOT * self.term.fields.n_slots)
        return min(min(room, MAX_TABLE_BYTES) // self.vector_bytes, MAX_VECTORS)

    @property
    def max_vectors(self) -> int:
        """How many there can be, since a slot has at most one."""
        return min(self.capacity, self.term.fields.n_slots)
