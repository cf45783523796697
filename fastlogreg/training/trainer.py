"""The epochs of one run: their passes, exams, validation, checkpoints and early stop."""

import math
import time
from collections import deque
from typing import Any

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.features.batch import STEP_ENTRIES, Batch, BatchQueue
from fastlogreg.optim.grid import Panel, means
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.weight_average import Average
from fastlogreg.persistence import model_file
from fastlogreg.training.calibration import Gauge, match_mean
from fastlogreg.training.first_epoch import FirstPass
from fastlogreg.training.loader import Feed, tempered
from fastlogreg.training.pipeline import Intake
from fastlogreg.training.planner import Plan
from fastlogreg.training.progress import Progress
from fastlogreg.training.state import DIVERGED, TrainState

PROBE_ENTRIES = 1 << 16
PATIENCE = 3  # epochs without a better held-out loss
BLOWN_UP = 1e4  # times the loss at the start
STOPPED_EARLY = "stopped early; keeping epoch {}, which had the best held-out loss"
SPOKEN_EPOCHS = 50  # beyond these, only every so often


def held_out_losses(panel: Panel, feed: Feed) -> np.ndarray:
    return means(panel.test(feed.epoch(0), 0.0))


class Course:
    """Carries out a plan, and leaves its best setting as the session's learner."""

    def __init__(
        self,
        session: TrainState,
        plan: Plan,
        feed: Feed,
        validation: Feed | None,
        progress: Progress,
        intake: Intake,
    ) -> None:
        self.session, self.record = session, session.record
        self.plan, self.panel, self.epochs = plan, plan.panel, plan.epochs
        self.feed, self.validation, self.progress = feed, validation, progress
        self.intake, self.reporter = intake, intake.reporter
        self.offset = session.spec.offset(intake.run.negative_rate)
        self.scores = np.full(len(list(plan.panel)), np.inf)  # what the settings are ranked by
        self.levels: list[Any] = []  # by setting
        self.best: Learner | None = None
        self.saved_at = time.monotonic()

    def run(self) -> None:
        feed, epoch = self.feed, self.progress.epoch
        gauge = self._prepare()
        feed.again |= self.epochs > 1
        if epoch:  # from a checkpoint, which holds the best epoch so far
            feed.fill()
            if self.validation:
                self.scores[:] = self.record.validation_history[-1]
                self.best = self.panel[0][0].alone(0)
        averages: list[Average] = []
        while epoch < self.epochs:
            if epoch == 0:
                self._first_pass(gauge)
                averages = [Average(*each) for each in self.panel if self.plan.averages]
            elif self._repeats_in_kernel():
                epoch += self._many_passes(self.epochs - epoch)
                continue
            else:
                self._later_pass(epoch)
            for average in averages:
                average.add(epoch)
            epoch += 1
            if not self._end_epoch(epoch):
                break
        for average in averages:
            average.apply()
        self._keep_best()

    def _prepare(self) -> Gauge | None:
        """Take the probe, and its loss at the start; and a gauge, if the level is to be read."""
        feed, first = self.feed, self.feed.first_rows()
        rows = np.arange(0, len(first), math.ceil(first.entries / PROBE_ENTRIES))
        self.session.probe = self.probe = probe = first.take(rows)
        if self.progress.limit is None:
            at_zero = self.panel.design.loss.value(np.zeros(len(probe)), probe.labels).mean()
            at_start = means(self.panel.test([probe], self.offset)).min()
            self.progress.limit = BLOWN_UP * max(at_start, at_zero)
            self.record.history, self.record.validation_history = [], []
        if not self.plan.steadies or self.epochs > 1 or self._matches_mean:
            return None
        return Gauge.of(first, feed.rows if feed.held and not feed.small else 0)

    def _first_pass(self, gauge: Gauge | None) -> None:
        feed, panel, scan = self.feed, self.panel, self.intake.scan
        rows, done = BatchQueue(feed.epoch(0)), self.progress.rows
        deque(rows.parts(done), maxlen=0)  # learned before the checkpoint
        if not done:
            is_counted = feed.held and self.epochs > 1 and not panel.design.upfront
            panel.begin_epoch(self.record.rows + feed.rows if is_counted else None)
        first_pass = FirstPass(self.session, panel, self.offset, gauge, self.progress)
        for batch in first_pass.batches(rows, done):
            done += len(batch)
            self._learn(batch, done, scan.progress if scan else None)
            if done % panel.design.batch_size == 0 and rows.peek():
                self._save_if_due(0, done)
        panel.end_epoch(self.probe)
        if not self.validation:
            held_out = self.plan.held_out
            self.scores = means(panel.sums()) if held_out is None else held_out
        self.levels = first_pass.finish(done)

    def _later_pass(self, epoch: int) -> None:
        self.panel.begin_epoch(self.record.rows)
        self.reporter.restart()
        done = 0
        for batch in self.feed.epoch(epoch):
            done += len(batch)
            self._learn(batch, done, done / self.feed.rows)
        self.panel.end_epoch(self.probe)

    def _repeats_in_kernel(self) -> bool:
        """Whether epochs are so short and so alike that a call for each would be the main cost."""
        feed = self.feed
        alike = feed.small and not (feed.shuffled or self.plan.averages or self.validation)
        return alike and len(self.scores) == 1 and self.epochs > SPOKEN_EPOCHS

    def _many_passes(self, left: int) -> int:
        batch, (learner, _) = self.feed.first_rows(), self.panel[0]
        self.panel.begin_epoch(self.record.rows)
        count = min(left, max(STEP_ENTRIES // 4 // batch.entries, 1))
        losses = learner.end_epochs(batch, self.offset, count) / (learner.losses[-1] or 1)
        self._stop_if_diverged(losses[-1:], math.inf)
        self.record.history += losses.tolist()
        self._save_if_due(len(self.record.history), 0)
        return count

    def _learn(self, batch: Batch, done: int, share: float | None) -> None:
        self.panel.learn(batch, self.offset)
        sums = self.panel.learners[0].losses
        if not math.isfinite(loss := sums[0] / (sums[-1] or 1)):
            self._stop_if_diverged(means(self.panel.sums()), math.inf)
        self.reporter.progress(done, share, loss)

    def _end_epoch(self, epochs: int) -> bool:
        """Record an epoch, and say whether to go on."""
        record, losses = self.record, means(self.panel.sums())
        self._stop_if_diverged(losses, math.inf)
        is_best, line = True, ""
        if self.validation:
            self.validation.again = self.epochs > 1
            held_out = held_out_losses(self.panel, self.validation)
            if is_best := held_out.min() < self.scores.min():
                learner, lane = self.panel[int(held_out.argmin())]
                is_final = epochs == self.epochs and learner.lanes == 1
                self.best = learner if is_final else learner.alone(lane)
                self.progress.best = epochs
            if (held_out < self.scores).any():
                self.progress.improved = epochs
            self.scores = np.minimum(self.scores, held_out)
            record.validation_history.append(float(held_out.min()))
            line = f", held-out loss {held_out.min():.6g}"
        record.history.append(float(losses[self.scores.argmin()]))
        is_spoken = epochs <= SPOKEN_EPOCHS or epochs % (self.epochs // 10) == 0
        if line or (self.epochs > 1 and is_spoken):
            self.reporter.note(f"epoch {epochs}: loss {record.history[-1]:.6g}{line}")
        if is_best and epochs < self.epochs:
            self._save_if_due(epochs, 0)
        return not self.validation or epochs - self.progress.improved < PATIENCE

    def _stop_if_diverged(self, losses: np.ndarray, limit: float) -> None:
        if not (losses < limit).any():
            raise TrainingError(DIVERGED)

    def _save_if_due(self, epoch: int, rows: int) -> None:
        run = self.intake.run
        is_due = time.monotonic() - self.saved_at >= run.checkpoint_seconds
        if run.checkpoint and is_due and self.plan.can_checkpoint:
            self.intake.counting.result()
            self.record.unfinished = vars(self.progress) | {"epoch": epoch, "rows": rows}
            model_file.save(self.session.model(), run.checkpoint)
            self.record.unfinished, self.saved_at = None, time.monotonic()

    def _keep_best(self) -> None:
        record, setting = self.record, int(self.scores.argmin())
        kept = self.progress.best or len(record.history)
        limit = (self.progress.limit or 0) + 1e-300
        self._stop_if_diverged(np.array(record.history[kept - 1 : kept]), limit)
        if kept < len(record.history):
            self.reporter.note(STOPPED_EARLY.format(kept))
        learner, lane = self.panel[setting]
        self.session.learner = self.best or (learner if learner.lanes == 1 else learner.alone(lane))
        chosen = self.session.learner.settings[0]._asdict()
        record.choices = record.choices | chosen | {"epochs": kept}
        record.levels = self.levels[setting] if self.levels else []
        if self._matches_mean:
            rows = self.feed.first_rows()
            if tempered(rows) is rows:  # or all would be shifted for the sake of a few
                match_mean(self.session.learner, 0, rows, self.offset)

    @property
    def _matches_mean(self) -> bool:
        return (
            self.plan.steadies and self.feed.small and not self.record.runs and not self.validation
        )
