"""Training: a new model, more rows for an old one, or many settings at once."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogreg.errors import DataError, OptionError, TrainingError
from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.jobs import converging, resuming, tuning
from fastlogreg.jobs.course import Course, held_out_losses
from fastlogreg.jobs.examples import Data, Examples, labelled_matrix
from fastlogreg.jobs.inference import first_examples, is_short, new_schema
from fastlogreg.jobs.intake import Intake, Rows, known_matrix
from fastlogreg.jobs.planning import Plan, Planner, start_from
from fastlogreg.jobs.summary import choice_summary, role_summary
from fastlogreg.learning.feed import Feed
from fastlogreg.learning.losses import Loss
from fastlogreg.learning.panel import Panel
from fastlogreg.model import file
from fastlogreg.model.model import Record, Schema
from fastlogreg.model.session import Session, new_census
from fastlogreg.options import TABLE_OPTIONS, Run, Settings, spelled
from fastlogreg.outputs import check_output
from fastlogreg.threads import usable_threads
from fastlogreg.voice import Voice

GOES_ON_WITH_FTRL = "lbfgs would need the earlier rows too, so ftrl learns the new ones"


def negative_offset(schema: Schema, rate: float | None) -> float:
    """What sampling the negatives adds to a row's true margin."""
    if rate not in (None, 1) and not schema.is_logistic:
        raise OptionError(f"{spelled('negative_rate')} is for logistic loss only")
    return -math.log(rate or 1)


@dataclass
class Training:
    """One run. Call `new`, `tune` or `more`, once."""

    data: Data
    run: Run
    voice: Voice
    validation: Data | None = None
    is_partial: bool = False  # more rows will follow, so one class is enough and so is one pass
    grid: tuning.Grid | None = None
    ranking: list[dict[str, Any]] = field(default_factory=list)  # of the grid, once trained
    rows: int = 0  # once trained

    def __post_init__(self) -> None:
        self.intake = Intake(self.run, self.voice)
        if self.run.checkpoint:
            check_output(self.run.checkpoint)

    def new(
        self, loss: Loss, settings: Settings, classes: np.ndarray | None = None,
        coef_init: Any = None, intercept_init: Any = None,
    ) -> Session:  # fmt: skip
        schema, census, moments = new_schema(loss, settings, self.data, classes), None, None
        offset = negative_offset(schema, self.run.negative_rate)
        with self.intake as intake:
            rows: Rows
            short = False
            if self.data.is_table:
                examples = first_examples(schema, self.data, self.run, self.voice)
                for line in role_summary(schema):
                    self.voice.note(line)
                short = not self.is_partial and is_short(examples)
                rows = intake.counted(intake.labelled(examples), census := new_census(schema))
            else:
                if given := [name for name in TABLE_OPTIONS if getattr(settings, name)]:
                    raise OptionError(
                        f"{given[0]} names columns, so it needs a table, not a matrix"
                    )
                schema.width = self.data.source.shape[1]
                rows = intake.totalled(labelled_matrix(schema, self.data))
                moments = matrices.moments(rows, schema.width, usable_threads(self.run.n_jobs))
            feed = intake.feed(rows, schema, short=short)
            held_out = intake.held_out(
                self.validation, schema, isinstance(rows, Batch) and rows.width == 0
            )
            if feed.filled:
                intake.check_classes(schema, not self.is_partial)
            plan = Planner(schema, feed, moments, offset, self.grid, self.is_partial).plan(
                bool(held_out)
            )
            start_from(plan.panel, coef_init, intercept_init)
            plan.steadies &= intercept_init is None
            record = Record(choices=plan.choices)
            if chosen := choice_summary(settings, record.choices, bool(held_out)):
                self.voice.note(chosen)
            session = Session(schema, record, plan.panel.learners[0], census, moments)
            try:
                self._train(session, plan, feed, held_out)
            except TrainingError:
                if isinstance(rows, Batch):  # only a sample of it has been checked
                    matrices.check_finite(rows)
                raise
            intake.check_classes(schema, not self.is_partial)
        return session

    def tune(self, loss: Loss, settings: Settings, grid: tuning.Grid) -> Session:
        self.grid = tuning.checked_grid(settings, grid)
        return self.new(loss, settings)

    def more(self, session: Session, given: Mapping[str, Any]) -> None:
        """Learn more rows. If that fails, the session is as it was."""
        settings = resuming.resumed_settings(session.schema, session.record, given)
        resuming.check_negative_rate(session.record, self.run)
        schema, learner = replace(session.schema, settings=settings), session.learner
        with self.intake as intake:
            rows, slots = self._more_rows(session, schema)
            with (
                session.undone_on_failure(None if learner.needs_recount else slots),
                intake.counting,
            ):
                session.schema, record = schema, session.record
                feed = intake.feed(rows, schema, record.choices["class_weights"])
                held_out = intake.held_out(self.validation, schema, not learner.design.slots)
                if not record.unfinished:
                    resuming.start_run(session)
                plan = Plan.of(schema, Panel([learner]), record.choices["epochs"])
                plan.reorders = record.choices["reorders"]
                self._train(session, plan, feed, held_out)

    def _more_rows(self, session: Session, schema: Schema) -> tuple[Rows, np.ndarray | None]:
        """The rows; and their slots if they are few, which is then all that an undo need save."""
        intake, census = self.intake, session.census
        if census is None:
            batch = intake.totalled(
                known_matrix(schema, self.data, not session.learner.design.slots)
            )
            return batch, batch.slots if len(batch.slots) < schema.width else None
        labelled = intake.labelled(Examples.open(schema, self.data, self.run, self.voice))
        first = list(itertools.islice(labelled, 2))
        seen = census.rows - (session.record.unfinished or {}).get("start", census.rows)
        rows = intake.counted(itertools.chain(first, labelled), census, seen)
        return rows, first[0].batch.slots if len(first) == 1 else None

    def _save_checkpoint(self, session: Session) -> None:
        self.intake.counting.result()
        file.save(session.model(), self.run.checkpoint)

    def _train(self, session: Session, plan: Plan, feed: Feed, held_out: Feed | None) -> None:
        schema, record, run, walk = session.schema, session.record, self.run, self.intake.walk
        files = resuming.identities(walk.table.files, feed.threads) if walk else []
        prints = [entry["fingerprint"] for entry in files]
        if record.unfinished and record.unfinished["files"] != prints:
            raise DataError(
                "this checkpoint is of an unfinished run on other data; give it the same files"
            )
        record.negative_rate, session.threads = run.negative_rate, feed.threads
        record.choices |= {"shuffle": feed.shuffled, "class_weights": feed.class_weights}
        feed.reorders = plan.reorders
        feed.again = converges = schema.settings.optimizer == "lbfgs" and not record.runs
        if schema.settings.optimizer == "lbfgs" and not converges:
            self.voice.note(GOES_ON_WITH_FTRL)
        plan.steadies &= not converges and not (self.is_partial and feed.small)

        offset = negative_offset(schema, run.negative_rate)
        course = Course(
            session, plan, feed, None if converges else held_out, offset, self.voice, walk
        )
        course.place = {"files": prints, "start": record.rows} | course.place
        if run.checkpoint and not (self.grid or plan.averages):
            course.checkpoint = lambda: self._save_checkpoint(session)
            course.checkpoint_seconds = run.checkpoint_seconds
        self.voice.restart()
        course.run()
        if converges:
            gradient = converging.local_gradient(schema, feed, offset)
            converging.converge(session, gradient, self.voice, None if walk else feed.first_rows())
            if held_out:
                record.validation_history = held_out_losses(plan.panel, held_out).tolist()
                self.voice.note(f"held-out loss {record.validation_history[0]:.6g}")
        self.voice.clear()

        schema.classes.settle()
        self.rows, record.runs, record.files = (
            self.intake.rows,
            record.runs + 1,
            record.files + files,
        )
        record.label_sum += float(self.intake.class_sums[1] * feed.class_weights[1])
        record.passed_over = dict(+walk.passed_over) if walk else {}
        if self.grid:
            self.ranking = tuning.rank(session, plan.panel, course.scores, self.grid)
