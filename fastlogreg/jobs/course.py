"""The epochs of one run: their passes, exams, validation, checkpoints and early stop."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.features.batch import STEP_ENTRIES, Batch, RowQueue
from fastlogreg.learning import steadying
from fastlogreg.learning.exam import Exam, next_exam
from fastlogreg.learning.feed import Feed
from fastlogreg.learning.learner import Learner
from fastlogreg.learning.panel import Panel, means
from fastlogreg.learning.search import PATIENCE
from fastlogreg.model.session import DIVERGED, Session
from fastlogreg.voice import Voice

PROBE_ENTRIES = 1 << 16
BLOWN_UP = 1e4  # times the loss at the start
SPOKEN_EPOCHS = 50  # beyond these, only every so often


def held_out_losses(panel: Panel, feed: Feed) -> np.ndarray:
    return means(panel.test(feed.epoch(0), 0.0))


class Course:
    """Trains `panel`, and leaves its best setting as the session's learner."""

    def __init__(
        self, session: Session, panel: Panel, feed: Feed, epochs: int, offset: float, voice: Voice,
        progress: Callable[[], float | None],
    ) -> None:  # fmt: skip
        self.session, self.record, self.panel, self.feed = session, session.record, panel, feed
        self.epochs, self.offset, self.voice, self.progress = epochs, offset, voice, progress
        self.validation: Feed | None = None
        self.checkpoint: Callable[[], None] | None = None
        self.checkpoint_seconds, self.saved_at = math.inf, time.monotonic()
        self.steadies = False
        self.scores = np.full(len(list(panel)), np.inf)  # what the settings are ranked by
        self.best: Learner | None = None
        self.place: dict[str, Any] = self.record.unfinished or {"epoch": 0, "rows": 0, "levels": []}
        self.record.unfinished = None

    def run(self) -> None:
        feed, record, first = self.feed, self.record, self.feed.first_rows()
        self.session.probe = self.probe = first.take(
            np.arange(0, len(first), math.ceil(first.entries / PROBE_ENTRIES))
        )
        self.interval = steadying.reading_interval(first.labels) if self.steadies else None
        del first
        if "limit" not in self.place:
            usual = self.panel.design.loss.value(
                np.zeros(len(self.probe)), self.probe.labels
            ).mean()
            self.place["limit"] = BLOWN_UP * max(
                means(self.panel.test([self.probe], self.offset)).min(), usual
            )
            record.history, record.validation_history = [], []
        feed.again |= self.epochs > 1
        epoch = self.place["epoch"]
        if epoch:
            feed.fill()
            if self.validation:
                self.scores[:], self.best = record.validation_history[-1], self.panel[0][0].alone(0)
        while epoch < self.epochs:
            if epoch == 0:
                self._first_pass()
            elif self._repeats_in_kernel():
                epoch += self._many_passes(self.epochs - epoch)
                continue
            else:
                self._later_pass(epoch)
            epoch += 1
            if not self._end_epoch(epoch):
                break
        self._keep_best()

    def _first_pass(self) -> None:
        feed, record, place, encoding = (
            self.feed,
            self.record,
            self.place,
            self.session.schema.encoding,
        )
        rows, done = RowQueue(feed.epoch(0)), place["rows"]
        for _ in rows.parts(done):  # learned before the checkpoint
            pass
        if not done:
            is_counted = feed.held and self.epochs > 1 and not self.panel.design.upfront
            self.panel.begin_epoch(record.rows + feed.rows if is_counted else None)
        exam = Exam(encoding) if encoding else None
        start = end = -1
        while True:
            if start < record.rows + done:
                start, end = next_exam(record.rows + done)
            reading = (len(place["levels"]) + 1) * self.interval if self.interval else math.inf
            is_due = start == record.rows + done
            if is_due and exam:
                batch = rows.take(min(end - start, exam.most_rows))
            else:
                mark = (end if is_due else start) - record.rows
                batch = rows.some(max(min(mark, reading) - done, 1))
            if batch is None:
                break
            if is_due:
                self._examine(exam, batch, start)
            self._learn(batch, done := done + len(batch), self.progress())
            if done >= reading:
                place["levels"].append([steadying.level(*each, self.probe) for each in self.panel])
            if done % self.panel.design.batch_size == 0 and rows.peek():
                self._save_if_due(0, done)
        self.panel.end_epoch(self.probe)
        sums = self.panel.sums()
        if not self.validation:
            self.scores = means(sums)
        record.rows += done
        record.weight_sum += float(sums[-1])
        record.loss_sum += float(sums[means(sums).argmin()])
        record.curve = [*record.curve, [record.rows, record.loss_sum / (record.weight_sum or 1)]]

    def _examine(self, exam: Exam | None, batch: Batch, position: int) -> None:
        record, sums = self.record, self.panel.sums()
        leader = int(means(sums).argmin())
        if weight := record.weight_sum + sums[-1]:
            record.curve = [
                *record.curve,
                [position, float((record.loss_sum + sums[leader]) / weight)],
            ]
        if exam:
            with np.errstate(all="ignore"):  # a run that is diverging is stopped elsewhere
                gains = exam.gains(*self.panel[leader], batch, self.offset)
            trust = math.sqrt(position)  # the later the exam, the more its model is the final one
            for title, gain in zip(exam.titles, gains.tolist(), strict=True):
                record.gains[title] = record.gains.get(title, 0.0) + gain * trust
            record.examined += float(batch.row_weights().sum()) * trust

    def _later_pass(self, epoch: int) -> None:
        self.panel.begin_epoch(self.record.rows)
        self.voice.restart()
        done = 0
        for batch in self.feed.epoch(epoch):
            self._learn(batch, done := done + len(batch), done / self.feed.rows)
        self.panel.end_epoch(self.probe)

    def _repeats_in_kernel(self) -> bool:
        """Whether epochs are so short and so alike that a call for each would be the main cost."""
        feed = self.feed
        alike = feed.small and not (feed.shuffled or feed.reorders or self.validation)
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
        self.voice.progress(done, share, loss)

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
                self.place["best"] = epochs
            if (held_out < self.scores).any():
                self.place["improved"] = epochs
            self.scores = np.minimum(self.scores, held_out)
            record.validation_history.append(float(held_out.min()))
            line = f", held-out loss {held_out.min():.6g}"
        record.history.append(float(losses[self.scores.argmin()]))
        if (self.epochs > 1 or line) and (
            epochs <= SPOKEN_EPOCHS or line or epochs % (self.epochs // 10) == 0
        ):
            self.voice.note(f"epoch {epochs}: loss {record.history[-1]:.6g}{line}")
        if is_best and epochs < self.epochs:
            self._save_if_due(epochs, 0)
        return not self.validation or epochs - self.place.get("improved", 0) < PATIENCE

    def _stop_if_diverged(self, losses: np.ndarray, limit: float) -> None:
        if not (losses < limit).any():
            raise TrainingError(DIVERGED)

    def _save_if_due(self, epoch: int, rows: int) -> None:
        if self.checkpoint and time.monotonic() - self.saved_at >= self.checkpoint_seconds:
            self.record.unfinished = self.place | {"epoch": epoch, "rows": rows}
            self.checkpoint()
            self.record.unfinished, self.saved_at = None, time.monotonic()

    def _keep_best(self) -> None:
        record, setting = self.record, int(self.scores.argmin())
        kept = self.place.get("best", len(record.history))
        self._stop_if_diverged(
            np.array(record.history[kept - 1 : kept]), self.place["limit"] + 1e-300
        )
        if kept < len(record.history):
            self.voice.note(
                f"stopped early; keeping epoch {kept}, which had the best held-out loss"
            )
        learner, lane = self.panel[setting]
        self.session.learner = self.best or (learner if learner.lanes == 1 else learner.alone(lane))
        record.choices = (
            record.choices | self.session.learner.settings[0]._asdict() | {"epochs": kept}
        )
        if self.steadies and self.feed.small:
            steadying.match_mean(self.session.learner, 0, self.feed.first_rows(), self.offset)
        elif self.place["levels"] and self.epochs == 1:
            levels = [reading[setting] for reading in self.place["levels"]]
            steadying.steady(self.session.learner, 0, self.probe, levels)
