"""The plan of a training run: all that is decided before its first epoch."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np


class Calibration(Enum):
    """How the intercept is set at the end of a run."""

    NONE = auto()  # it stays where the optimizer left it
    MOVING_AVERAGE = auto()  # see `calibration.InterceptCalibrator`
    MEAN_LABEL = auto()  # the mean prediction on the training rows is their mean label


@dataclass(frozen=True)
class Plan:
    """What the trainer and its executor carry out."""

    epochs: int  # at most, if there is validation data
    converges: bool = False  # a solver goes on from the epochs to the optimum
    follows_drift: bool = False  # see `recency.follow_drift`
    calibration: Calibration = Calibration.NONE
    averages: bool = False  # the weights, over the epochs
    reshuffles: bool = False  # the epochs after the first
    is_tuning: bool = False
    search_losses: np.ndarray | None = None  # of each candidate, if it was cross-validated

    @property
    def can_checkpoint(self) -> bool:
        """Whether a checkpoint can hold the run: it has one candidate, and no average."""
        return not (self.is_tuning or self.averages)

    @property
    def rereads(self) -> bool:
        """Whether the rows are needed more than once."""
        return self.epochs > 1 or self.converges
