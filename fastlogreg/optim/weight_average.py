"""Averaging weights over epochs, to cancel the noise of their last steps.

This is polynomial-decay averaging (Shamir and Zhang, 2013).
"""

import numpy as np

from fastlogreg.optim.learner import Learner

RECENCY = 3  # the first epochs count for little: epoch k weighs about k^(RECENCY - 1)


def averaged(average: np.ndarray | float, latest: np.ndarray, epoch: int) -> np.ndarray:
    """The average after one more epoch, counted from 0. It serves weights, and so margins too."""
    return average + (latest - average) * (RECENCY / (epoch + RECENCY))


class WeightAverage:
    """The running average of one candidate's weights. Make it once every slot has been seen."""

    def __init__(self, learner: Learner, lane: int) -> None:
        self.learner, self.lane = learner, lane
        self.slots = learner.used_slots()
        self.weights = self.latest = np.zeros(1)

    def add(self, epoch: int) -> None:
        linear, intercept = self.learner.linear_weights(self.lane)
        hashed = self.learner.slot_weights(self.slots, self.lane)
        self.latest = np.concatenate([hashed, linear, [intercept]])
        self.weights = averaged(self.weights, self.latest, epoch)

    def apply(self) -> None:
        """Give the learner the average. A weight that L1 has put at zero stays there."""
        hashed, linear = np.split(self.weights * (self.latest != 0), [len(self.slots)])
        self.learner.set_slot_weights(self.slots, hashed, self.lane)
        self.learner.set_linear_weights(linear[:-1], linear[-1], self.lane)
