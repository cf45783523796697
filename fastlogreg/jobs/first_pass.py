"""The first epoch of a run. Its rows are unseen, so this is where a model is measured honestly."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlogreg.features.batch import Batch, RowQueue
from fastlogreg.learning import steadying
from fastlogreg.learning.exam import Exam, next_exam
from fastlogreg.learning.order import first_slots
from fastlogreg.learning.panel import Panel, means
from fastlogreg.model.session import Session

STRETCH = 64


class FirstPass:
    """Cuts the rows at fixed positions, for exams and for readings of the level.

    `place` belongs to the checkpoint. Each of its readings is the rows done, then each level.
    """

    def __init__(
        self,
        session: Session,
        panel: Panel,
        offset: float,
        interval: int | None,
        gauge: Any,
        place: dict[str, Any],
        rows: int,
    ) -> None:
        self.record, self.panel, self.offset = session.record, panel, offset
        self.interval, self.readings, self.place = interval, place["readings"], place
        self.width = len(session.schema.encoding.fixed) if session.schema.encoding else 0
        self.exam = Exam(session.schema.encoding) if session.schema.encoding else None
        self.probe, self.rows = gauge, rows

    def batches(self, rows: RowQueue, done: int) -> Iterator[Batch]:
        """The rows from `done` on. Each batch must be learned before the next is asked for."""
        before, start, end = self.record.rows, -1, -1
        while True:
            reading = self._read_level_if_due(done)
            if start < before + done:
                start, end = next_exam(before + done)
            is_due = start == before + done
            if is_due and self.exam:
                batch = rows.take(min(end - start, self.exam.most_rows))
            else:
                batch = rows.some(min((end if is_due else start) - before, reading) - done)
            if batch is None:
                return
            if is_due:
                self._examine(batch, start)
            done += len(batch)
            yield batch

    def finish(self, done: int) -> list[list[list[float]]]:
        """Record the pass, and steady the levels. Returns what each setting remembers."""
        record, sums = self.record, self.panel.sums()
        record.rows += done
        record.weight_sum += float(sums[-1])
        record.loss_sum += float(sums[means(sums).argmin()])
        record.curve = [*record.curve, [record.rows, record.loss_sum / (record.weight_sum or 1)]]
        if not self.interval or self.place.get("in_stretches"):
            return []
        table = np.array([*self.readings, self._levels(done)])
        with np.errstate(all="ignore"):  # a setting that has diverged is dealt with elsewhere
            return [
                steadying.steady(
                    *each,
                    self.probe,
                    table[:, [0, setting + 1]],
                    record.levels,
                    self.interval,
                    self.offset,
                )
                for setting, each in enumerate(self.panel)
            ]

    def _read_level_if_due(self, done: int) -> Any:
        """Returns when the next reading is due."""
        if not self.interval:
            return math.inf
        after = functools.partial(steadying.next_reading, interval=self.interval, rows=self.rows)
        if not self.readings or done >= after(self.readings[-1][0]):
            self.readings.append(self._levels(done))
        return after(self.readings[-1][0])

    def _levels(self, done: int) -> list[float]:
        with np.errstate(all="ignore"):
            return [
                done,
                *steadying.levels(
                    self.panel.design.loss, self.panel.margins(self.probe, self.offset)
                ),
            ]

    def _examine(self, batch: Batch, position: int) -> None:
        record, sums = self.record, self.panel.sums()
        leader = int(means(sums).argmin())
        if weight := record.weight_sum + sums[-1]:
            record.curve = [
                *record.curve,
                [position, float((record.loss_sum + sums[leader]) / weight)],
            ]
        if self.exam:
            self._look_for_stretches(batch)
            with np.errstate(all="ignore"):
                record.add_exam(self.exam.sit(*self.panel[leader], batch, self.offset), position)

    def _look_for_stretches(self, batch: Batch) -> None:
        """A column that holds one value for a stretch of rows and then another, as a date does,
        carries part of the level. Readings on fixed rows would then mislead."""
        if self.interval and len(batch) >= STRETCH:
            slots = first_slots(batch[:STRETCH], self.width)
            held = np.where((slots == slots[0]).all(axis=0), slots[0], -1)
            before = np.array(self.place.get("held", held))
            if ((held != before) & (held >= 0) & (before >= 0)).any():
                self.place["in_stretches"] = True
            self.place["held"] = np.where(held >= 0, held, before).tolist()
