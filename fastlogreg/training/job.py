"""Training: a new model, more rows for an old one, or many settings at once."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogreg.errors import OptionError, TrainingError
from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.features.examples import Data, Examples, labeled_matrix
from fastlogreg.features.inference import first_examples, is_short, new_schema
from fastlogreg.features.sketch import SlotSketch
from fastlogreg.models.losses import Loss
from fastlogreg.models.model import ModelSpec, Record
from fastlogreg.optim.grid import Panel
from fastlogreg.options import TABLE_OPTIONS, RunOptions, Settings
from fastlogreg.runtime.outputs import check_output
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import usable_threads
from fastlogreg.training import fingerprints, grid_search, resume, solver
from fastlogreg.training.loader import Feed
from fastlogreg.training.pipeline import Intake, Rows, known_matrix
from fastlogreg.training.planner import Plan, make_plan, start_from
from fastlogreg.training.state import Blueprint, TrainState, new_sketch
from fastlogreg.training.summary import choice_summary, role_summary
from fastlogreg.training.trainer import Course, held_out_losses

GOES_ON_WITH_FTRL = "lbfgs would need the earlier rows too, so ftrl learns the new ones"


@dataclass
class Training:
    """One run. Call `new`, `tune` or `more`, once."""

    data: Data
    run: RunOptions
    reporter: Reporter
    validation: Data | None = None
    is_partial: bool = False  # more rows will follow, so one class is enough and so is one pass
    grid: grid_search.Grid | None = None
    ranking: list[dict[str, Any]] = field(default_factory=list)  # of the grid, once trained
    rows: int = 0  # once trained

    def __post_init__(self) -> None:
        self.intake = Intake(self.run, self.reporter)
        if self.run.checkpoint:
            check_output(self.run.checkpoint)

    def new(self, start: Blueprint) -> TrainState:
        spec = new_schema(start.loss, start.settings, self.data, start.classes)
        offset = spec.offset(self.run.negative_rate)
        with self.intake as intake:
            census = moments = matrix = None
            if self.data.is_table:
                feed, census = self._first_table(spec)
            else:
                matrix, moments = self._first_matrix(spec)
                feed = intake.feed(matrix, spec)
            is_dense = matrix is not None and matrix.is_dense
            held_out = intake.held_out(self.validation, spec, is_dense)
            if feed.filled:
                intake.check_classes(spec, not self.is_partial)

            plan = make_plan(spec, feed, moments, offset, self.grid, self.is_partial, held_out)
            start_from(plan.panel, start.coef_init, start.intercept_init)
            plan.steadies &= start.intercept_init is None
            record = Record(choices=plan.choices)
            if chosen := choice_summary(start.settings, record.choices, bool(held_out)):
                self.reporter.note(chosen)

            session = TrainState(spec, record, plan.panel.learners[0], census, moments)
            try:
                self._train(session, plan, feed, held_out)
            except TrainingError:
                if matrix is not None:  # only a sample of it has been checked
                    matrices.check_finite(matrix)
                raise
            intake.check_classes(spec, not self.is_partial)
        return session

    def tune(self, loss: Loss, settings: Settings, grid: grid_search.Grid) -> TrainState:
        self.grid = grid_search.checked_grid(settings, grid)
        return self.new(Blueprint(loss, settings))

    def more(self, session: TrainState, given: Mapping[str, Any]) -> None:
        """Learn more rows. If that fails, the session is as it was."""
        settings = resume.resumed_settings(session.spec, session.record, given)
        resume.check_negative_rate(session.record, self.run)
        spec = replace(session.spec, settings=settings)
        learner = session.learner
        with self.intake as intake:
            rows, slots = self._more_rows(session, spec)
            undoing = session.undone_on_failure(None if learner.needs_recount else slots)
            with undoing, intake.counting:  # the census stops before it is put back
                session.spec, record = spec, session.record
                was_shuffled = bool(record.unfinished and record.choices["shuffle"])
                feed = intake.feed(
                    rows, spec, record.choices["class_weights"], is_shuffled=was_shuffled
                )
                held_out = intake.held_out(self.validation, spec, not learner.design.slots)
                if not record.unfinished:
                    resume.start_run(session)
                plan = Plan.of(spec, Panel([learner]), record.choices["epochs"])
                plan.reorders = record.choices["reorders"]
                self._train(session, plan, feed, held_out)

    def _first_table(self, spec: ModelSpec) -> tuple[Feed, SlotSketch]:
        examples = first_examples(spec, self.data, self.run, self.reporter)
        for line in role_summary(spec):
            self.reporter.note(line)
        short = not (self.is_partial or self.grid) and is_short(examples)
        census = new_sketch(spec)
        rows = self.intake.counted(self.intake.labeled(examples), census)
        return self.intake.feed(rows, spec, short=short), census

    def _first_matrix(self, spec: ModelSpec) -> tuple[Batch, matrices.Moments]:
        if given := [name for name in TABLE_OPTIONS if getattr(spec.settings, name)]:
            raise OptionError(f"{given[0]} names columns, so it needs a table, not a matrix")
        spec.width = self.data.source.shape[1]
        rows = self.intake.totalled(labeled_matrix(spec, self.data))
        return rows, matrices.moments(rows, spec.width, usable_threads(self.run.n_jobs))

    def _more_rows(self, session: TrainState, spec: ModelSpec) -> tuple[Rows, np.ndarray | None]:
        """The rows; and their slots if they are few, which is then all that an undo need save."""
        intake, census = self.intake, session.census
        if census is None:
            is_dense = not session.learner.design.slots
            batch = intake.totalled(known_matrix(spec, self.data, is_dense))
            return batch, batch.slots if len(batch.slots) < spec.width else None
        labeled = intake.labeled(Examples.open(spec, self.data, self.run, self.reporter))
        first = list(itertools.islice(labeled, 2))
        seen = census.rows - (session.record.unfinished or {}).get("start", census.rows)
        rows = intake.counted(itertools.chain(first, labeled), census, seen)
        return rows, first[0].batch.slots if len(first) == 1 else None

    def _train(self, session: TrainState, plan: Plan, feed: Feed, held_out: Feed | None) -> None:
        spec, record, intake = session.spec, session.record, self.intake
        files = (
            fingerprints.identities(intake.scan.table.files, feed.threads) if intake.scan else []
        )
        progress = resume.take_progress(record, files)
        record.negative_rate, session.threads = self.run.negative_rate, feed.threads
        record.choices |= {"shuffle": feed.shuffled, "class_weights": feed.class_weights}
        feed.reorders = plan.reorders
        feed.again = converges = spec.settings.optimizer == "lbfgs" and not record.runs
        if spec.settings.optimizer == "lbfgs" and not converges:
            self.reporter.note(GOES_ON_WITH_FTRL)
        plan.steadies &= not converges and not (self.is_partial and feed.small)

        course = Course(session, plan, feed, None if converges else held_out, progress, intake)
        self.reporter.restart()
        course.run()
        if converges:
            gradient = solver.local_gradient(spec, feed, course.offset)
            sample = None if spec.feature_spec else feed.first_rows()
            solver.converge(session, gradient, self.reporter, sample)
            if held_out:
                record.validation_history = held_out_losses(plan.panel, held_out).tolist()
                self.reporter.note(f"held-out loss {record.validation_history[0]:.6g}")
        self.reporter.clear()

        spec.classes.settle()
        self.rows = intake.rows
        record.runs += 1
        record.files = record.files + files
        record.label_sum += float(intake.class_sums[1] * feed.class_weights[1])
        record.passed_over = dict(+intake.scan.passed_over) if intake.scan else {}
        if self.grid:
            self.ranking = grid_search.rank(session, plan.panel, course.scores, self.grid)
