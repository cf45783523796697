"""Choosing the rate, the L2 penalty and the number of epochs from the training rows alone.

Trials run the ordinary learner, several settings side by side, on slots renumbered to be few.
"""

import copy
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.optim.grid import Panel, means
from fastlogreg.optim.learner import Design, Knobs
from fastlogreg.optim.weight_average import averaged
from fastlogreg.training.caches import Held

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
class Trials:
    design: Design
    rows: Batch
    offset: float
    intercept: float  # to start from
    rate_unit: float

    def __post_init__(self) -> None:
        if self.design.slots:
            self.rows, distinct = self.rows.renumbered(self.design.slots)
            scales = None if self.design.scales is None else self.design.scales[distinct]
            self.design = replace(self.design, slots=len(distinct), scales=scales)
        self.usual_rate = self.design.rule.usual_rate * self.rate_unit
        if not self.design.rule.bounded:  # a step on the mean gradient of many rows can be longer
            self.usual_rate *= min(math.sqrt(min(self.design.batch_size, len(self.rows))), 16)

    def with_cross_gain(self, gain: float) -> "Trials":
        """On the same rows, which are not renumbered again."""
        other = copy.copy(self)
        other.design = replace(self.design, cross_gain=gain)
        return other

    def _panel(self, settings: Sequence[Knobs]) -> Panel:
        panel = Panel.of(self.design, settings)
        panel.start_at(self.intercept)
        return panel

    def one_pass_rate(self, l1: float, l2: float) -> float:
        """The rate with the least progressive loss, leaving out the start, when all do badly."""
        rates = _scaled(self.usual_rate, RATE_FACTORS)
        panel = self._panel([Knobs(rate, l1, l2) for rate in rates])
        start = len(self.rows) // 2
        panel.learn(self.rows[:start], self.offset)
        panel.begin_epoch(None)
        panel.learn(self.rows[start:], self.offset)
        panel.end_epoch(self.rows)
        # A rate far from the usual one must win by more than chance: a nat for each doubling.
        noise = self.design.gradient_unit * self.rate_unit
        losses = means(panel.sums()) * panel.sums()[-1] + noise * abs(np.log2(RATE_FACTORS))
        return rates[losses.argmin()]

    def candidates(self, rate: float | None, l1: float, l2: float | None) -> list[Knobs]:
        rates = _scaled(self.usual_rate, TABLE_RATE_FACTORS if l2 is None else RATE_FACTORS)
        unit = self.design.gradient_unit / self.rate_unit
        penalties = _scaled(unit, TABLE_PENALTIES) if l2 is None else [l2]
        pairs = itertools.product([rate] if rate else rates, penalties)
        return [Knobs(rate, l1, l2) for rate, l2 in pairs]

    def held_out(
        self, settings: Sequence[Knobs], epochs: int | None, shuffled: bool, seed: int
    ) -> np.ndarray:
        """Held-out loss by epoch and setting. With no `epochs`, of the average, while it falls."""
        random = np.random.default_rng([seed, len(self.rows)])
        # Dealt in turn by label, so that every fold has its share of a rare class.
        order = random.permutation(len(self.rows))
        order = order[np.argsort(self.rows.labels[order], kind="stable")]
        positives = np.count_nonzero(self.rows.labels > 0)
        rarer = min(positives, len(order) - positives) or len(order)
        folds = []
        for fold in range(min(math.ceil(ENOUGH_HELD_OUT * FOLDS / rarer), FOLDS)):
            held = np.sort(order[fold::FOLDS])
            kept = Held(self.rows.take(np.delete(np.arange(len(order)), held)))
            folds.append((self._panel(settings), kept, self.rows.take(held)))
        # An epoch of few steps does little, so such epochs are judged several at a time.
        steps = math.ceil(len(order) / min(self.design.batch_size, len(order)))
        stride = 1 if epochs else math.ceil(16 / steps)
        losses: list[np.ndarray] = []
        margins = [np.zeros(1)] * len(folds)
        weight = sum(held_rows.row_weights().sum() for *_, held_rows in folds)
        for epoch in range(epochs or MOST_EPOCHS * stride):
            sums = np.zeros(len(settings))
            for fold, (panel, kept, held_rows) in enumerate(folds):
                panel.begin_epoch(kept.rows if epoch or not self.design.upfront else None)
                for batch in kept.batches(random if shuffled else None):
                    panel.learn(batch, self.offset)
                panel.end_epoch(held_rows)
                with np.errstate(all="ignore"):  # some rates diverge
                    latest = panel.margins(held_rows, self.offset)
                    margins[fold] = latest if epochs else averaged(margins[fold], latest, epoch)
                    values = self.design.loss.value(margins[fold], held_rows.labels[:, None])
                    sums += np.einsum("r,rs->s", held_rows.row_weights(), values)
            losses.append(means(np.append(sums, weight)))
            if not epochs and epoch >= PATIENCE * stride:
                earlier = np.min(losses[: -PATIENCE * stride])
                if np.min(losses) > earlier * (1 - WORTHWHILE * PATIENCE):
                    break
        return np.array(losses)

    @staticmethod
    def best(losses: np.ndarray, last_only: bool) -> tuple[int, int]:
        """The number of epochs, and the setting."""
        first = len(losses) - 1 if last_only else 0
        # The first epochs are noisy, so they must win by more than luck.
        judged = (losses * (1 + LUCK / np.arange(1, len(losses) + 1) ** 2)[:, None])[first:]
        epoch, setting = np.unravel_index(judged.argmin(), judged.shape)
        return first + int(epoch) + 1, int(setting)


def _scaled(unit: float, factors: Iterable[float]) -> list[float]:
    """To three digits, so that what is printed is what was used."""
    return [float(f"{unit * factor:.3g}") for factor in factors]
