"""Trial runs that choose a learning rate and a number of epochs.

They run the ordinary learner, with several candidates side by side.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.models.outputs import Intercept
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.grid import LearnerGrid, mean_losses
from fastlogreg.optim.weight_average import averaged
from fastlogreg.training.auto.compact_rows import CompactRows
from fastlogreg.training.auto.folds import folds
from fastlogreg.training.loaders.caches import MemoryCache

PATIENCE = 4  # epochs
EARLY_HANDICAP = 5e-3  # of the loss after the first epoch; it fades with the square of the epoch


class Start(NamedTuple):
    """The weights that training starts from. The slots' are zero."""

    linear: np.ndarray
    intercept: Intercept

    def weights(self, config: LearnerConfig) -> Weights:
        """These weights for a solver."""
        return Weights(config.kind, np.zeros((config.n_slots, *config.outputs)), *self)

    def grid(self, config: LearnerConfig, candidates: Sequence[Hyperparams]) -> LearnerGrid:
        """New learners at these weights."""
        grid = LearnerGrid.of(config, candidates)
        if np.any(self.intercept) or self.linear.any():
            for learner, lane in grid:
                learner.set_linear_weights(self.linear, self.intercept, lane)
        return grid


def rounded(value: float) -> float:
    """To three digits, so that what is printed is what was used."""
    return float(f"{value:.3g}")


def progressive_losses(
    compact: CompactRows, candidates: Sequence[Hyperparams], start: Start, offset: float
) -> np.ndarray:
    """Each candidate's sum of losses in the second half of one epoch. All do badly in the first."""
    rows, grid = compact.rows, start.grid(compact.config, candidates)
    grid.learn(rows[: len(rows) // 2], offset)
    grid.begin_epoch(None)
    grid.learn(rows[len(rows) // 2 :], offset)
    grid.end_epoch(rows)
    return grid.mean_losses() * grid.loss_sums()[-1]


class CrossValidation(NamedTuple):
    """The held-out loss, by epoch and candidate; and the same on the rows that were learned."""

    losses: np.ndarray
    training_losses: np.ndarray
    stops_early: bool  # or only the last epoch counts

    @classmethod
    def run(
        cls,
        compact: CompactRows,
        candidates: Sequence[Hyperparams],
        start: Start,
        offset: float,
        epochs: int,
        stops_early: bool,
        shuffles: bool,
        seed: int,
        min_gain: float,
    ) -> "CrossValidation":
        """Train every candidate on each fold, for at most so many epochs.

        With `stops_early` it scores the weights' running average, and stops once an epoch saves
        less than the fraction `min_gain` of the loss.
        """
        rows, config, _ = compact
        random = np.random.default_rng([seed, len(rows)])
        trials = [
            (start.grid(config, candidates), MemoryCache(kept), held)
            for kept, held in folds(rows, config.n_classes, random)
        ]
        # An epoch of few steps does little, so such epochs are judged several at a time.
        steps = math.ceil(len(rows) / min(config.batch_size, len(rows)))
        stride = math.ceil(16 / steps) if stops_early else 1
        losses: list[np.ndarray] = []
        training_losses = []
        margins = [np.zeros(1)] * len(trials)
        weight = sum(held_rows.row_weights().sum() for *_, held_rows in trials)
        for epoch in range(epochs * stride):
            sums = np.zeros(len(candidates))
            for fold, (grid, kept, held_rows) in enumerate(trials):
                grid.begin_epoch(kept.rows if epoch or not config.penalizes_upfront else None)
                for batch in kept.batches(random if shuffles else None):
                    grid.learn(batch, offset)
                grid.end_epoch(held_rows)
                with np.errstate(all="ignore"):  # some rates diverge
                    latest = grid.margins(held_rows, offset)
                    margins[fold] = (
                        averaged(margins[fold], latest, epoch) if stops_early else latest
                    )
                    values = config.loss.value(margins[fold], held_rows.labels[:, None])
                    sums += np.einsum("r,rs->s", held_rows.row_weights(), values)
            losses.append(mean_losses(np.append(sums, weight)))
            learned = [grid.loss_sums() for grid, *_ in trials]
            training_losses.append(mean_losses(np.sum(learned, axis=0)))
            if stops_early and epoch >= PATIENCE * stride:
                earlier = np.min(losses[: -PATIENCE * stride])
                if np.min(losses) > earlier * (1 - min_gain * PATIENCE):
                    break
        return cls(np.array(losses), np.array(training_losses), stops_early)

    def least_loss(self) -> float:
        """The least held-out loss of any epoch that counts."""
        return float((self.losses if self.stops_early else self.losses[-1]).min())

    def training_share(self) -> float:
        """The training loss as a fraction of the held-out loss, where that is least."""
        epochs, candidate = self.best()
        at = epochs - 1, candidate
        return float(self.training_losses[at] / (self.losses[at] or math.inf))

    def best(self) -> tuple[int, int]:
        """The best number of epochs, and the best candidate."""
        first = 0 if self.stops_early else len(self.losses) - 1
        # The first epochs are noisy, so they must win by more than luck.
        handicaps = 1 + EARLY_HANDICAP / np.arange(1, len(self.losses) + 1) ** 2
        judged = (self.losses * handicaps[:, None])[first:]
        epoch, candidate = np.unravel_index(judged.argmin(), judged.shape)
        return first + int(epoch) + 1, int(candidate)
