"""The arithmetic of merging one weight at a time, which merge.py explains."""

from typing import NamedTuple

import numpy as np

from fastlogreg.optim.step_state import Step


class RoundStart(NamedTuple):
    """FTRL's state of some weights as a round found it. A move is of the weight before L1."""

    z: np.ndarray
    root: np.ndarray
    step: Step
    dispersion: float  # what a unit of hessian adds to the sum of squared gradients

    @classmethod
    def of(cls, state: np.ndarray, step: Step, dispersion: float) -> "RoundStart":
        """`state` has z and the root of n for each weight."""
        z, root = state.swapaxes(0, 1).astype(np.float64, order="C")
        return cls(z, root, step, dispersion)

    def change(self, state: np.ndarray) -> np.ndarray:
        """What one shard did to each weight: three columns, each of which adds up over shards."""
        z, root = state.swapaxes(0, 1).astype(np.float64, order="C")
        move = self.z / self._precision(self.root) - z / self._precision(root)
        growth = np.maximum(root * root - self.root * self.root, 0)
        return np.stack([move, growth, self._settled(growth, root)], axis=1)

    def merged(self, change: np.ndarray, shards: int) -> np.ndarray:
        """From the summed changes: z at a step size of 0, z at 1, and the root of n for both."""
        move, growth, settled = change.swapaxes(0, 1)
        root = np.sqrt(self.root * self.root + growth)
        factor = np.maximum(self._settled(growth, root) / (settled + 1e-30), 1 / shards)
        before, precision = self.z / self._precision(self.root), self._precision(root)
        average, full = before - move / shards, before - move * factor
        return np.array([average * precision, full * precision, root])

    def _precision(self, root: np.ndarray) -> np.ndarray:
        return (root + self.step.beta) * self.step.inv_rate + self.step.l2 * self.step.penalty_time

    def _settled(self, growth: np.ndarray, root: np.ndarray) -> np.ndarray:
        rate = self.step.rate_scale / self._precision((self.root + root) / 2)
        return -np.expm1(growth * rate / -self.dispersion)
