"""Following drift: learning the latest rows again in time order, if that forecasts better."""

from collections.abc import Iterable

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.step_state import StepState
from fastlogreg.training.loaders.loader import EpochLoader

PERIODS = 8  # in the later half of the rows
MIN_PERIOD_ROWS = 500
RATE_SCALES = 1, 2, 4, 8, 16
MIN_GAIN = 2e-3  # of the loss; less would not pay for the noise of the last steps


def follow_drift(learner: Learner, loader: EpochLoader, offset: float) -> bool:
    """Learn the latest rows again if that forecasts better, and return whether it did.

    Each period is scored before it is learned, and compared with the model that has seen all the
    rows alike. The rate is doubled for as long as that helps.
    """
    # Vectors would seem to forecast rows that they are only memorising.
    if learner.pairs or loader.rows < 2 * PERIODS * MIN_PERIOD_ROWS:
        return False
    least = alike = _forecast_loss(learner, loader.last_periods(PERIODS), offset, learns=False)
    best = start = learner.snapshot()
    for scale in RATE_SCALES:
        learner.step_state[StepState.RATE_SCALE] *= scale
        loss = _forecast_loss(learner, loader.last_periods(PERIODS), offset, learns=True)
        if not loss < least:
            break
        learner.step_state[:] = start.step_state
        best, least = learner.snapshot(start.slot_state.slots), loss
        learner.restore(start)
    is_clear = least < (1 - MIN_GAIN) * alike
    learner.restore(best if is_clear else start)
    return is_clear


def _forecast_loss(
    learner: Learner, periods: Iterable[Batch], offset: float, learns: bool
) -> float:
    """The sum of losses over the periods after the first, each scored before it is learned."""
    losses = []
    for batch in periods:
        learner.add_losses(batch, offset, sums := np.zeros(2))
        losses.append(sums[0])
        if learns:
            learner.learn(batch, offset)
    return float(sum(losses[1:]))
