"""Trial runs that choose a learning rate and a number of epochs.

They run the ordinary learner, with several candidates side by side.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.models.outputs import Intercept
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.grid import LearnerGrid, mean_losses
from fastlogreg.optim.weight_average import averaged
from fastlogreg.training.bayes_fit import CompactRows
from fastlogreg.training.caches import MemoryCache
from fastlogreg.training.folds import folds

RATE_FACTORS = 2.0 ** np.arange(-3, 5)
PATIENCE = 4
LUCK = 5e-3
WORTHWHILE = 3e-5  # the fraction of the loss that an epoch must save


class Start(NamedTuple):
    """The weights that training starts from. The slots' are zero."""

    linear: np.ndarray
    intercept: Intercept

    def grid(self, config: LearnerConfig, candidates: Sequence[Hyperparams]) -> LearnerGrid:
        """New learners at these weights."""
        grid = LearnerGrid.of(config, candidates)
        for learner, lane in grid if np.any(self.intercept) or self.linear.any() else ():
            learner.set_linear_weights(self.linear, self.intercept, lane)
        return grid


def rounded(value: float) -> float:
    """To three digits, so that what is printed is what was used."""
    return float(f"{value:.3g}")


def usual_rate(config: LearnerConfig, rows: int, unit: float) -> float:
    """The rate that a search starts from."""
    usual = config.optimizer.default_rate * unit
    if not config.optimizer.is_bounded:  # a step on the mean gradient of many rows can be longer
        usual *= min(math.sqrt(min(config.batch_size, rows)), 16)
    return usual


def rates_around(config: LearnerConfig, rows: int, unit: float) -> list[float]:
    """The rates to try side by side."""
    return [rounded(usual_rate(config, rows, unit) * factor) for factor in RATE_FACTORS]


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


def best_for_one_epoch(
    compact: CompactRows,
    candidates: Sequence[Hyperparams],
    start: Start,
    offset: float,
    noise: float,
) -> Hyperparams:
    """Of one candidate for each of `rates_around`, that with the least progressive loss."""
    losses = progressive_losses(compact, candidates, start, offset)
    # A rate far from the usual one must win by more than chance: a nat for each doubling.
    return candidates[(losses + noise * abs(np.log2(RATE_FACTORS))).argmin()]


class CrossValidation(NamedTuple):
    """The held-out loss, by epoch and candidate; and the same on the rows that were learned."""

    losses: np.ndarray
    training_losses: np.ndarray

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
        worthwhile: float,
    ) -> "CrossValidation":
        """With `stops_early`, it is the loss of the weights' running average, while that falls."""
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
            training_losses.append(mean_losses(np.sum([f[0].loss_sums() for f in trials], axis=0)))
            if stops_early and epoch >= PATIENCE * stride:
                earlier = np.min(losses[: -PATIENCE * stride])
                if np.min(losses) > earlier * (1 - worthwhile * PATIENCE):
                    break
        return cls(np.array(losses), np.array(training_losses))

    def training_share(self) -> float:
        """The training loss as a fraction of the held-out loss, where that is least."""
        epochs, candidate = self.best(last_only=False)
        at = epochs - 1, candidate
        return float(self.training_losses[at] / (self.losses[at] or math.inf))

    def best(self, last_only: bool) -> tuple[int, int]:
        """The number of epochs, and the candidate."""
        first = len(self.losses) - 1 if last_only else 0
        # The first epochs are noisy, so they must win by more than luck.
        handicaps = 1 + LUCK / np.arange(1, len(self.losses) + 1) ** 2
        judged = (self.losses * handicaps[:, None])[first:]
        epoch, candidate = np.unravel_index(judged.argmin(), judged.shape)
        return first + int(epoch) + 1, int(candidate)
