"""Choosing the rate, the L2 penalty and the number of epochs from the training rows alone.

Trials run the ordinary learner, several candidates side by side, on slots renumbered to be few.
"""

import copy
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.grid import LearnerGrid, mean_losses
from fastlogreg.optim.weight_average import averaged
from fastlogreg.training.caches import MemoryCache

RATE_FACTORS = 2.0 ** np.arange(-3, 5)
TABLE_RATE_FACTORS = (0.5, 8.0)  # one that stops short of the optimum, and one that reaches it
TABLE_PENALTIES = (0.2, 0.5, 1.2, 3.0, 8.0, 20.0, 80.0, 1000.0)
FOLDS = 5
ENOUGH_HELD_OUT = 2000  # rows of the rarer class
MOST_EPOCHS = 30
PATIENCE = 4
LUCK = 5e-3
WORTHWHILE = 3e-5  # the share of the loss that an epoch must save


@dataclass
class HyperparameterSearch:
    """Trial runs on some of the training rows."""

    config: LearnerConfig
    rows: Batch
    offset: float
    intercept: float  # to start from
    rate_unit: float

    def __post_init__(self) -> None:
        if self.config.n_slots:
            self.rows, distinct = self.rows.renumbered(self.config.n_slots)
            units = self.config.standardization
            units = units._replace(slots=None if units.slots is None else units.slots[distinct])
            self.config = replace(self.config, n_slots=len(distinct), standardization=units)
        self.default_rate = self.config.optimizer.default_rate * self.rate_unit
        if (
            not self.config.optimizer.is_bounded
        ):  # a step on the mean gradient of many rows can be longer
            self.default_rate *= min(math.sqrt(min(self.config.batch_size, len(self.rows))), 16)

    def with_cross_rate_scale(self, scale: float) -> "HyperparameterSearch":
        """On the same rows, which are not renumbered again."""
        other = copy.copy(self)
        other.config = replace(self.config, cross_rate_scale=scale)
        return other

    def _grid(self, candidates: Sequence[Hyperparams]) -> LearnerGrid:
        return LearnerGrid.of(self.config, candidates, self.intercept)

    def one_pass_rate(self, l1: float, l2: float) -> float:
        """The rate with the least progressive loss, leaving out the start, when all do badly."""
        rates = _scaled(self.default_rate, RATE_FACTORS)
        grid = self._grid([Hyperparams(rate, l1, l2) for rate in rates])
        start = len(self.rows) // 2
        grid.learn(self.rows[:start], self.offset)
        grid.begin_epoch(None)
        grid.learn(self.rows[start:], self.offset)
        grid.end_epoch(self.rows)
        # A rate far from the usual one must win by more than chance: a nat for each doubling.
        noise = self.config.standardization.gradient_unit * self.rate_unit
        losses = grid.mean_losses() * grid.loss_sums()[-1] + noise * abs(np.log2(RATE_FACTORS))
        return rates[losses.argmin()]

    def candidates(self, rate: float | None, l1: float, l2: float | None) -> list[Hyperparams]:
        rates = _scaled(self.default_rate, TABLE_RATE_FACTORS if l2 is None else RATE_FACTORS)
        unit = self.config.standardization.gradient_unit / self.rate_unit
        penalties = _scaled(unit, TABLE_PENALTIES) if l2 is None else [l2]
        pairs = itertools.product([rate] if rate else rates, penalties)
        return [Hyperparams(rate, l1, l2) for rate, l2 in pairs]

    def cross_validate(
        self, candidates: Sequence[Hyperparams], epochs: int | None, shuffled: bool, seed: int
    ) -> np.ndarray:
        """Held-out loss by epoch and candidate. Without `epochs`, while the average's falls."""
        random = np.random.default_rng([seed, len(self.rows)])
        # Dealt in turn by label, so that every fold has its share of a rare class.
        order = random.permutation(len(self.rows))
        order = order[np.argsort(self.rows.labels[order], kind="stable")]
        positives = np.count_nonzero(self.rows.labels > 0)
        rarer = min(positives, len(order) - positives) or len(order)
        folds = []
        for fold in range(min(math.ceil(ENOUGH_HELD_OUT * FOLDS / rarer), FOLDS)):
            held = np.sort(order[fold::FOLDS])
            kept = MemoryCache(self.rows.take(np.delete(np.arange(len(order)), held)))
            folds.append((self._grid(candidates), kept, self.rows.take(held)))
        # An epoch of few steps does little, so such epochs are judged several at a time.
        steps = math.ceil(len(order) / min(self.config.batch_size, len(order)))
        stride = 1 if epochs else math.ceil(16 / steps)
        losses: list[np.ndarray] = []
        margins = [np.zeros(1)] * len(folds)
        weight = sum(held_rows.row_weights().sum() for *_, held_rows in folds)
        for epoch in range(epochs or MOST_EPOCHS * stride):
            loss_sums = np.zeros(len(candidates))
            for fold, (grid, kept, held_rows) in enumerate(folds):
                grid.begin_epoch(kept.rows if epoch or not self.config.penalizes_upfront else None)
                for batch in kept.batches(random if shuffled else None):
                    grid.learn(batch, self.offset)
                grid.end_epoch(held_rows)
                with np.errstate(all="ignore"):  # some rates diverge
                    latest = grid.margins(held_rows, self.offset)
                    margins[fold] = latest if epochs else averaged(margins[fold], latest, epoch)
                    values = self.config.loss.value(margins[fold], held_rows.labels[:, None])
                    loss_sums += np.einsum("r,rs->s", held_rows.row_weights(), values)
            losses.append(mean_losses(np.append(loss_sums, weight)))
            if not epochs and epoch >= PATIENCE * stride:
                earlier = np.min(losses[: -PATIENCE * stride])
                if np.min(losses) > earlier * (1 - WORTHWHILE * PATIENCE):
                    break
        return np.array(losses)

    @staticmethod
    def best(losses: np.ndarray, last_only: bool) -> tuple[int, int]:
        """The number of epochs, and the candidate."""
        first = len(losses) - 1 if last_only else 0
        # The first epochs are noisy, so they must win by more than luck.
        judged = (losses * (1 + LUCK / np.arange(1, len(losses) + 1) ** 2)[:, None])[first:]
        epoch, candidate = np.unravel_index(judged.argmin(), judged.shape)
        return first + int(epoch) + 1, int(candidate)


def _scaled(unit: float, factors: Iterable[float]) -> list[float]:
    """To three digits, so that what is printed is what was used."""
    return [float(f"{unit * factor:.3g}") for factor in factors]
