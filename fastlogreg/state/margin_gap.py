"""What the spread of a model's margins does to its mean prediction."""

from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.learner import Learner

FEWEST_ROWS, MOST_MARGINS = 32, 1 << 19


@dataclass(frozen=True)
class MarginGap:
    """The margin of the mean prediction less the mean margin, on a sample: Jensen's gap.

    Unlike either of those, it hardly moves with the rate of positives or the time of day.
    """

    rows: int
    gaps: list[float]  # one for each class, if there are several

    @classmethod
    def of(cls, learner: Learner, sample: Batch) -> "MarginGap | None":
        """A learner's gap on a sample; None if that has too few rows."""
        sample = sample[: MOST_MARGINS // (learner.config.n_classes or 1)]
        if len(sample) < FEWEST_ROWS or not (weights := sample.row_weights()).any():
            return None
        loss, margins = learner.config.loss, learner.margins(sample)[:, 0]
        with np.errstate(all="ignore"):
            shares = weights / weights.sum()
            mean, mean_prediction = (
                np.einsum("r,r...->...", shares, each)
                for each in (margins, loss.prediction(margins))
            )
            gaps = np.atleast_1d(loss.link(mean_prediction) - mean)
        return cls(round(1 / (shares**2).sum()), gaps.tolist()) if np.isfinite(gaps).all() else None
