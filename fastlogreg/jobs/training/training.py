"""Training: a new model, more rows for an old one, or many settings at once."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogreg.errors import OptionError, TrainingError
from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.features.census import Census
from fastlogreg.jobs.examples import Data, Examples, labelled_matrix
from fastlogreg.jobs.summary import choice_summary, role_summary
from fastlogreg.jobs.training import converging, fingerprints, resuming, tuning
from fastlogreg.jobs.training.course import Course, held_out_losses
from fastlogreg.jobs.training.inferring import first_examples, is_short, new_schema
from fastlogreg.jobs.training.intake import Intake, Rows, known_matrix
from fastlogreg.jobs.training.planning import Plan, make_plan, start_from
from fastlogreg.learning.feed import Feed
from fastlogreg.learning.losses import Loss
from fastlogreg.learning.panel import Panel
from fastlogreg.model.model import Record, Schema
from fastlogreg.model.session import Blueprint, Session, new_census
from fastlogreg.options import TABLE_OPTIONS, Run, Settings
from fastlogreg.system.outputs import check_output
from fastlogreg.system.threads import usable_threads
from fastlogreg.system.voice import Voice

GOES_ON_WITH_FTRL = "lbfgs would need the earlier rows too, so ftrl learns the new ones"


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

    def new(self, start: Blueprint) -> Session:
        schema = new_schema(start.loss, start.settings, self.data, start.classes)
        offset = schema.offset(self.run.negative_rate)
        with self.intake as intake:
            census = moments = matrix = None
            if self.data.is_table:
                feed, census = self._first_table(schema)
            else:
                matrix, moments = self._first_matrix(schema)
                feed = intake.feed(matrix, schema)
            is_dense = matrix is not None and matrix.is_dense
            held_out = intake.held_out(self.validation, schema, is_dense)
            if feed.filled:
                intake.check_classes(schema, not self.is_partial)

            plan = make_plan(schema, feed, moments, offset, self.grid, self.is_partial, held_out)
            start_from(plan.panel, start.coef_init, start.intercept_init)
            plan.steadies &= start.intercept_init is None
            record = Record(choices=plan.choices)
            if chosen := choice_summary(start.settings, record.choices, bool(held_out)):
                self.voice.note(chosen)

            session = Session(schema, record, plan.panel.learners[0], census, moments)
            try:
                self._train(session, plan, feed, held_out)
            except TrainingError:
                if matrix is not None:  # only a sample of it has been checked
                    matrices.check_finite(matrix)
                raise
            intake.check_classes(schema, not self.is_partial)
        return session

    def tune(self, loss: Loss, settings: Settings, grid: tuning.Grid) -> Session:
        self.grid = tuning.checked_grid(settings, grid)
        return self.new(Blueprint(loss, settings))

    def more(self, session: Session, given: Mapping[str, Any]) -> None:
        """Learn more rows. If that fails, the session is as it was."""
        settings = resuming.resumed_settings(session.schema, session.record, given)
        resuming.check_negative_rate(session.record, self.run)
        schema = replace(session.schema, settings=settings)
        learner = session.learner
        with self.intake as intake:
            rows, slots = self._more_rows(session, schema)
            undoing = session.undone_on_failure(None if learner.needs_recount else slots)
            with undoing, intake.counting:  # the census stops before it is put back
                session.schema, record = schema, session.record
                was_shuffled = bool(record.unfinished and record.choices["shuffle"])
                feed = intake.feed(
                    rows, schema, record.choices["class_weights"], is_shuffled=was_shuffled
                )
                held_out = intake.held_out(self.validation, schema, not learner.design.slots)
                if not record.unfinished:
                    resuming.start_run(session)
                plan = Plan.of(schema, Panel([learner]), record.choices["epochs"])
                plan.reorders = record.choices["reorders"]
                self._train(session, plan, feed, held_out)

    def _first_table(self, schema: Schema) -> tuple[Feed, Census]:
        examples = first_examples(schema, self.data, self.run, self.voice)
        for line in role_summary(schema):
            self.voice.note(line)
        short = not (self.is_partial or self.grid) and is_short(examples)
        census = new_census(schema)
        rows = self.intake.counted(self.intake.labelled(examples), census)
        return self.intake.feed(rows, schema, short=short), census

    def _first_matrix(self, schema: Schema) -> tuple[Batch, matrices.Moments]:
        if given := [name for name in TABLE_OPTIONS if getattr(schema.settings, name)]:
            raise OptionError(f"{given[0]} names columns, so it needs a table, not a matrix")
        schema.width = self.data.source.shape[1]
        rows = self.intake.totalled(labelled_matrix(schema, self.data))
        return rows, matrices.moments(rows, schema.width, usable_threads(self.run.n_jobs))

    def _more_rows(self, session: Session, schema: Schema) -> tuple[Rows, np.ndarray | None]:
        """The rows; and their slots if they are few, which is then all that an undo need save."""
        intake, census = self.intake, session.census
        if census is None:
            is_dense = not session.learner.design.slots
            batch = intake.totalled(known_matrix(schema, self.data, is_dense))
            return batch, batch.slots if len(batch.slots) < schema.width else None
        labelled = intake.labelled(Examples.open(schema, self.data, self.run, self.voice))
        first = list(itertools.islice(labelled, 2))
        seen = census.rows - (session.record.unfinished or {}).get("start", census.rows)
        rows = intake.counted(itertools.chain(first, labelled), census, seen)
        return rows, first[0].batch.slots if len(first) == 1 else None

    def _train(self, session: Session, plan: Plan, feed: Feed, held_out: Feed | None) -> None:
        schema, record, intake = session.schema, session.record, self.intake
        files = (
            fingerprints.identities(intake.walk.table.files, feed.threads) if intake.walk else []
        )
        progress = resuming.take_progress(record, files)
        record.negative_rate, session.threads = self.run.negative_rate, feed.threads
        record.choices |= {"shuffle": feed.shuffled, "class_weights": feed.class_weights}
        feed.reorders = plan.reorders
        feed.again = converges = schema.settings.optimizer == "lbfgs" and not record.runs
        if schema.settings.optimizer == "lbfgs" and not converges:
            self.voice.note(GOES_ON_WITH_FTRL)
        plan.steadies &= not converges and not (self.is_partial and feed.small)

        course = Course(session, plan, feed, None if converges else held_out, progress, intake)
        self.voice.restart()
        course.run()
        if converges:
            gradient = converging.local_gradient(schema, feed, course.offset)
            sample = None if schema.encoding else feed.first_rows()
            converging.converge(session, gradient, self.voice, sample)
            if held_out:
                record.validation_history = held_out_losses(plan.panel, held_out).tolist()
                self.voice.note(f"held-out loss {record.validation_history[0]:.6g}")
        self.voice.clear()

        schema.classes.settle()
        self.rows = intake.rows
        record.runs += 1
        record.files = record.files + files
        record.label_sum += float(intake.class_sums[1] * feed.class_weights[1])
        record.passed_over = dict(+intake.walk.passed_over) if intake.walk else {}
        if self.grid:
            self.ranking = tuning.rank(session, plan.panel, course.scores, self.grid)
