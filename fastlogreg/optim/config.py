"""What defines a learner: its hyperparameters, the units that it works in, and the rest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.models.kind import ModelKind
from fastlogreg.models.losses import Loss
from fastlogreg.models.outputs import Intercept, as_column, as_intercept, output_shape
from fastlogreg.optim.optimizers import Optimizer
from fastlogreg.optim.pair_config import PairConfig


class Hyperparams(NamedTuple):
    """The hyperparameters that may differ between candidates that are trained side by side."""

    learning_rate: float
    l1: float
    l2: float


class Standardization(NamedTuple):
    """The units that an optimizer works in, which need not be the data's.

    An input is `(x - center) * scale`, and `penalty` multiplies its weight inside the L1 and L2
    terms. These three have an entry for each linear term, and a last for the intercept.
    """

    center: np.ndarray
    scale: np.ndarray
    penalty: np.ndarray
    slots: np.ndarray | None = None  # [slot, (scale, penalty)], unless all are 1
    gradient_unit: float = 1.0  # the size of a typical gradient

    @classmethod
    def of_terms(
        cls,
        center: np.ndarray,
        scale: np.ndarray,
        penalty: np.ndarray,
        fit_intercept: bool,
        slots: np.ndarray | None = None,
        gradient_unit: float = 1.0,
    ) -> "Standardization":
        """Add the intercept: an input of 1, or of 0 if it is not fitted, and no penalty."""
        center, scale, penalty = np.column_stack([[center, scale, penalty], [0, fit_intercept, 0]])
        return cls(center, scale, penalty, slots, gradient_unit)

    def of_slots(
        self, slots: np.ndarray | slice
    ) -> tuple[np.ndarray, np.ndarray] | tuple[float, float]:
        """The scales and penalty factors of some slots."""
        return (1.0, 1.0) if self.slots is None else tuple(self.slots[slots].T)

    def to_data_units(self, weights: np.ndarray) -> tuple[np.ndarray, Intercept]:
        """The linear terms' weights and the intercept, from their standardized weights."""
        raw = weights * as_column(self.scale, weights) + 0.0
        return raw[:-1], as_intercept(raw[-1] - self._at_center(raw[:-1]))

    def from_data_units(self, linear: np.ndarray, intercept: Intercept) -> np.ndarray:
        """The inverse of `to_data_units`."""
        raw = np.concatenate([linear, [intercept + self._at_center(linear)]])
        scale = as_column(self.scale, raw)
        return np.divide(raw, scale, out=np.zeros_like(raw), where=scale != 0)

    def _at_center(self, linear: np.ndarray) -> Intercept:
        center = self.center[:-1]
        return linear @ center if linear.ndim == 1 else np.einsum("t,tc", center, linear)


@dataclass(frozen=True)
class LearnerConfig:
    """All that the candidates of one training run have in common."""

    kind: ModelKind
    loss: Loss
    optimizer: Optimizer
    n_slots: int
    standardization: Standardization
    slot_dtype: type | np.dtype = np.float64  # of the optimizer's state
    term_dtype: type | np.dtype = np.float64
    batch_size: float = 1  # infinite for all the rows
    decay: float = 1.0
    half_life: float | None = None
    crosses: np.ndarray | None = None  # the first and the end of their places in a row
    cross_rate_scale: float = 1.0  # multiplies the rate of crosses, and divides their penalties
    pairs: PairConfig | None = None  # the interaction that is added to the margin
    n_classes: int = 0  # that have a margin each; see models/outputs.py

    @property
    def outputs(self) -> tuple[int, ...]:
        """The shape of one feature's weights."""
        return output_shape(self.n_classes)

    @property
    def n_terms(self) -> int:
        return len(self.standardization.scale) - 1

    @property
    def balanced_cross_scale(self) -> float:
        """The `cross_rate_scale` at which all crosses step as far as all other features."""
        if self.crosses is None:
            return 1.0
        singles, end = self.crosses.tolist()
        return min(max(singles, 1) / (end - singles), 1.0)

    @property
    def forgetting(self) -> float:
        """The fraction of the squared gradients that a step forgets."""
        return 1 - 0.5 ** (1 / self.half_life) if self.half_life else 0.0

    @property
    def penalizes_upfront(self) -> bool:
        """Whether the first epoch's penalties are charged at its start, and not row by row."""
        return self.optimizer.penalizes_upfront and self.batch_size == 1
