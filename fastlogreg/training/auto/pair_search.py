"""Trial runs that compare interactions, and their penalties, on held-out rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fastlogreg.models.losses import averaging_weights, mean_label
from fastlogreg.optim.config import Hyperparams
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.optim.pair_config import PairConfig
from fastlogreg.runtime.threads import run_together
from fastlogreg.training.auto import bayes_fit
from fastlogreg.training.auto.compact_rows import CompactRows
from fastlogreg.training.auto.search import Start, rounded

HELD_OUT_SHARE, MAX_HELD_OUT = 5, 50_000
MAX_EPOCHS = 40
MIN_EPOCH_GAIN = 3e-4  # the share of the loss that an epoch must save
PATIENCE = 2  # epochs that save less
HORIZON = 8  # a trial stops if so many more epochs like its last would leave it behind the best
GROWTH = 1.5  # of the pairs' margins in an epoch, at which vectors are still leaving their start
NEGLIGIBLE = 0.01  # pairs' margins, in the label's unit
PROBE_ROWS = 1000
PENALTY_STEP = 2.5
MAX_STEPS = 3
STANDARD_ERRORS = 2  # by which an interaction must beat the linear model
MIN_GAIN = 1e-3  # and the share of the loss


@dataclass(eq=False)
class Trial:
    """One configuration, and what each of its epochs showed on the held-out rows."""

    config: PairConfig
    losses: list[float] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)  # of the pairs' margins
    epochs: int = 0  # that were worth it
    row_losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # after those

    @property
    def loss(self) -> float:
        """After the epochs that were worth it."""
        return self.losses[self.epochs - 1] if self.epochs else math.inf

    def may_become_best(self, best: float) -> bool:
        """Whether more epochs may make it the best. The first does not show its pace."""
        if not 2 <= len(self.losses) < MAX_EPOCHS:
            return len(self.losses) < 2
        (before, now), (was, spread) = self.losses[-2:], self.spreads[-2:]
        if spread > was * GROWTH and now < before * (1 + MIN_EPOCH_GAIN):
            return True
        if spread < min(was, NEGLIGIBLE):  # the penalty has left a linear model
            return False
        is_patient = len(self.losses) - self.epochs < PATIENCE
        return is_patient and now - HORIZON * (before - now) <= best


class PairSearch:
    """Trains on the first rows of a sample, and scores the rest. Trials go in step, on threads."""

    def __init__(
        self,
        sample: CompactRows,
        hyperparams: Hyperparams,
        picks_l2: bool,
        start: Start,
        offset: float,
        epochs: int | None,
        threads: int,
    ) -> None:
        """With `picks_l2`, that of the linear weights is the one that the rows support."""
        self.sample, self.start, self.offset = sample, start, offset
        self.epochs, self.threads = epochs, threads
        cut = len(sample.rows) - min(len(sample.rows) // HELD_OUT_SHARE, MAX_HELD_OUT)
        self.kept, self.held_out = sample.rows[:cut], sample.rows[cut:]
        self.weights = averaging_weights(self.held_out)
        first = start.weights(sample.config)
        linear = bayes_fit.fit(sample._replace(rows=self.kept), first, offset, threads)
        self.linear_losses = self._row_losses(linear.weights.margins(self.held_out) + offset)
        self.hyperparams = hyperparams._replace(l2=linear.l2) if picks_l2 else hyperparams
        self.trials: list[Trial] = []

    @property
    def best(self) -> Trial:
        """The trial with the least loss so far."""
        return min(self.trials, key=lambda trial: trial.loss)

    def beats_linear(self) -> bool:
        """Whether the best trial is clearly better than the linear model at its optimum."""
        gains = (self.linear_losses - self.best.row_losses) * self.weights
        least = MIN_GAIN * (self.linear_losses * self.weights).sum()
        return bool(gains.sum() > max(STANDARD_ERRORS * gains.std() * math.sqrt(len(gains)), least))

    def run(self, configs: Iterable[PairConfig]) -> None:
        """Train a trial for each configuration that has none yet."""
        tried = [trial.config for trial in self.trials]
        grids = {Trial(config): self._grid(config) for config in configs if config not in tried}
        self.trials += grids
        while grids:
            self._epoch_of_each(grids)
            grids = {trial: grid for trial, grid in grids.items() if self._goes_on(trial)}

    def refine(self) -> None:
        """Step the best trial's penalty, down and up, while that is worth it."""
        for _ in range(MAX_STEPS):
            best = self.best
            others = best.config.l2 / PENALTY_STEP, best.config.l2 * PENALTY_STEP
            self.run(replace(best.config, l2=rounded(l2)) for l2 in others)
            if self.best.loss > best.loss * (1 - MIN_GAIN):
                break

    def _grid(self, pairs: PairConfig) -> LearnerGrid:
        term = pairs.term._replace(fields=pairs.term.fields.renumbered(self.sample.slots))
        config = replace(self.sample.config, pairs=replace(pairs, term=term))
        return self.start.grid(config, [self.hyperparams])

    def _goes_on(self, trial: Trial) -> bool:
        if self.epochs:
            return len(trial.losses) < self.epochs
        return trial.may_become_best(self.best.loss)

    def _epoch_of_each(self, grids: dict[Trial, LearnerGrid]) -> None:
        waiting = iter(sorted(grids, key=lambda trial: -sum(trial.config.term.part_costs)))

        def work(_: int) -> None:
            for trial in waiting:
                self._epoch(trial, grids[trial], max(self.threads // len(grids), 1))

        run_together(work, min(self.threads, len(grids)))

    def _epoch(self, trial: Trial, grid: LearnerGrid, threads: int) -> None:
        grid.begin_epoch(len(self.kept) if trial.losses else None)
        grid.learn(self.kept, self.offset, threads)
        grid.end_epoch(self.kept)
        pairs = grid.learners[0].pairs
        assert pairs is not None
        with np.errstate(all="ignore"):
            losses = self._row_losses(grid.margins(self.held_out, self.offset)[:, 0])
            loss = float(np.average(losses, weights=self.weights))
            spread = pairs.scorer.margins(self.held_out[:PROBE_ROWS]).std() / pairs.term.scale
        trial.losses.append(loss if math.isfinite(loss) else math.inf)
        trial.spreads.append(float(spread / math.sqrt(max(pairs.term.fields.per_row, 1))))
        if self.epochs or not trial.epochs or loss < trial.loss * (1 - MIN_EPOCH_GAIN):
            trial.epochs, trial.row_losses = len(trial.losses), losses

    def _row_losses(self, margins: np.ndarray) -> np.ndarray:
        """The held-out rows' losses with the best intercept, so that no drift or noise decides."""
        loss, labels = self.sample.config.loss, self.held_out.labels
        if loss.has_finite_optimum(labels):
            margins = margins + loss.matching_shift(
                margins, mean_label(self.held_out), self.weights
            )
        return loss.value(margins, labels)
