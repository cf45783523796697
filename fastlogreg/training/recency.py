"""Following drift: learning the latest rows again in time order, if that forecasts better."""

from collections.abc import Iterable

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.step_state import StepState
from fastlogreg.training.loader import EpochLoader

PERIODS = 8  # in the later half of the rows
MIN_PERIOD_ROWS = 500
RATE_SCALES = 1, 2, 4, 8
MIN_GAIN = 2e-3  # of the loss; less would not pay for the noise of the last steps


def follow_drift(learner: Learner, loader: EpochLoader, offset: float) -> bool:
    """Returns whether the rows were learned again.

    Each period is scored before it is learned, and compared with the model that has seen all the
    rows alike. The rate is doubled for as long as that helps.
    """
    # Vectors would seem to forecast rows that they are only memorising.
    if learner.pairs or loader.rows < 2 * PERIODS * MIN_PERIOD_ROWS:
        return False
    losses = _forecasts(learner, loader.last_periods(PERIODS), offset, learns=False)
    best = start = learner.snapshot()
    for scale in RATE_SCALES:
        learner.step_state[StepState.RATE_SCALE] *= scale
        tried = _forecasts(learner, loader.last_periods(PERIODS), offset, learns=True)
        gains = (losses - tried)[1:]  # the first period is forecast by the same weights
        is_clear = gains.sum() > max(
            MIN_GAIN * losses[1:].sum(), 2 * gains.std() * len(gains) ** 0.5
        )
        if not (is_clear if best is start else gains.sum() > 0):
            break
        learner.step_state[:] = start.step_state
        best, losses = learner.snapshot(start.slot_state.slots), tried
        learner.restore(start)
    learner.restore(best)
    return best is not start


def _forecasts(
    learner: Learner, periods: Iterable[Batch], offset: float, learns: bool
) -> np.ndarray:
    """The sum of losses in each period, before any of it is learned."""
    losses = []
    for batch in periods:
        learner.add_losses(batch, offset, sums := np.zeros(2))
        losses.append(sums[0])
        if learns:
            learner.learn(batch, offset)
    return np.array(losses)
