"""The epoch loop, with validation and early stopping. An executor does the work of each epoch."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.log import Progress, TrainingLog
from fastlogreg.state.train_state import DIVERGED
from fastlogreg.training.plan import Plan

PATIENCE = 3  # epochs without a better validation loss
REPORTED_EPOCHS = 50  # beyond these, only ten more are


class Executor(ABC):
    """Holds the weights of one run and its rows: on this machine, or in shards on many.

    A *candidate* is one set of hyperparameters. Only `tune` has more than one.
    """

    plan: Plan
    log: TrainingLog
    progress: Progress
    n_candidates = 1

    @abstractmethod
    def train(self, epoch: int) -> np.ndarray:
        """Run an epoch, or several very short ones. Returns the loss by epoch and candidate."""

    @abstractmethod
    def validate(self) -> np.ndarray | None:
        """Each candidate's loss on the validation data, if there is any."""

    @abstractmethod
    def remember(self, candidate: int) -> None:
        """Keep a candidate's present weights, as the best so far."""

    def checkpoint(self) -> None:
        """Save the run so far, if it is time to."""

    @abstractmethod
    def finish(self, candidate: int) -> None:
        """Settle on the weights that were remembered, or else on this candidate's."""

    @abstractmethod
    def converge(self) -> None:
        """Take the weights to the optimum, and add the solver's steps to the log."""

    def follow_drift(self) -> None:
        """Lean toward the latest rows, if that forecasts better."""


class Trainer:
    """Runs an executor's plan, from wherever its progress stands."""

    def __init__(self, executor: Executor, reporter: Reporter) -> None:
        self.executor, self.reporter = executor, reporter
        self.plan, self.log, self.progress = executor.plan, executor.log, executor.progress
        # Validation then has no epoch to choose, and scores the final weights instead.
        self._validates_last = self.plan.converges or (
            self.plan.follows_drift and self.plan.epochs == 1
        )
        self.scores = np.full(executor.n_candidates, np.inf)

    def run(self) -> np.ndarray:
        """Train, and return the losses that rank the candidates. The executor keeps the best."""
        self._start()
        while self.progress.epoch < self.plan.epochs and self._is_improving():
            self._epoch()
        kept = self.progress.best_epoch or len(self.log.history)
        _check_below(np.array(self.log.history[kept - 1]), self.progress.loss_limit)
        if kept < len(self.log.history):
            self.reporter.note(
                f"stopped early; keeping epoch {kept}, which had the best held-out loss"
            )
        self.executor.finish(int(self.scores.argmin()))
        self._last_steps()
        if self.plan.converges:
            kept = len(self.log.history)
        self.log.choices = replace(self.log.choices, epochs=kept)
        self.reporter.clear()
        return self.scores

    def _start(self) -> None:
        self.reporter.restart()
        if not self.progress.epoch:
            self.log.history, self.log.validation_history = [], []
        elif self.log.validation_history:  # a checkpoint, which holds the best epoch so far
            self.scores[:] = self.log.validation_history[-1]
            self.executor.remember(0)

    def _is_improving(self) -> bool:
        waited = self.progress.epoch - self.progress.improved_epoch
        return not self.log.validation_history or waited < PATIENCE

    def _epoch(self) -> None:
        losses = self.executor.train(self.progress.epoch)
        _check_below(losses[-1], math.inf)
        is_first, is_best = not self.progress.epoch, True
        self.progress.epoch += len(losses)
        held_out = None if self._validates_last else self.executor.validate()
        if held_out is not None:
            is_best = self._record_validation(held_out)
        elif is_first:  # later epochs have seen their rows, so their losses flatter a high rate
            self.scores = losses[0] if self.plan.search_losses is None else self.plan.search_losses
        self.log.history += losses[:, self.scores.argmin()].tolist()
        self._report(held_out)
        if is_best and self.progress.epoch < self.plan.epochs:
            self.executor.checkpoint()

    def _record_validation(self, losses: np.ndarray) -> bool:
        """Record an epoch's validation losses. Returns whether it is the best so far."""
        if is_best := bool(losses.min() < self.scores.min()):
            self.executor.remember(int(losses.argmin()))
            self.progress.best_epoch = self.progress.epoch
        if (losses < self.scores).any():
            self.progress.improved_epoch = self.progress.epoch
        self.scores = np.minimum(self.scores, losses)
        self.log.validation_history.append(float(losses.min()))
        return is_best

    def _report(self, held_out: np.ndarray | None) -> None:
        epoch, epochs = self.progress.epoch, self.plan.epochs
        line = f"epoch {epoch}: loss {self.log.history[-1]:.6g}"
        if held_out is not None:
            self.reporter.note(f"{line}, held-out loss {held_out.min():.6g}")
        elif epochs > 1 and (epoch <= REPORTED_EPOCHS or epoch % (epochs // 10) == 0):
            self.reporter.note(line)

    def _last_steps(self) -> None:
        if self.plan.converges:
            self.executor.converge()
        if self.plan.follows_drift:
            self.executor.follow_drift()
        if self._validates_last and (held_out := self.executor.validate()) is not None:
            self.log.validation_history = held_out.tolist()
            self.reporter.note(f"held-out loss {held_out[0]:.6g}")


def _check_below(losses: np.ndarray, limit: float | None) -> None:
    """Stop a run in which no candidate's loss is within the limit."""
    if not (np.isfinite(losses) & (losses <= (math.inf if limit is None else limit))).any():
        raise TrainingError(DIVERGED)
