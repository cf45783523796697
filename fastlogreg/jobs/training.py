"""Training: a new model, more rows for an old one, or many settings at once."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.features.census import Census
from fastlogreg.jobs import converging, resuming
from fastlogreg.jobs.course import Course, held_out_losses
from fastlogreg.jobs.examples import Data, Examples, Labelled, labelled_matrix
from fastlogreg.jobs.inference import first_examples, new_schema
from fastlogreg.jobs.planning import Plan, Planner
from fastlogreg.jobs.summary import choice_summary, role_summary
from fastlogreg.learning.feed import Feed
from fastlogreg.learning.losses import Loss
from fastlogreg.learning.panel import Panel
from fastlogreg.learning.store import Spill
from fastlogreg.model import file
from fastlogreg.model.model import Record, Schema
from fastlogreg.model.session import Session, new_census
from fastlogreg.options import AUTO, TABLE_OPTIONS, TUNABLE, Run, Settings, spelled
from fastlogreg.outputs import check_output
from fastlogreg.threads import usable_threads
from fastlogreg.voice import Voice


def negative_offset(schema: Schema, rate: float | None) -> float:
    """What sampling the negatives adds to a row's true margin."""
    if rate not in (None, 1) and not schema.is_logistic:
        raise OptionError(f"{spelled('negative_rate')} is for logistic loss only")
    return -math.log(rate or 1)


def like_model(batch: Batch, schema: Schema, is_dense: bool) -> Batch:
    """A matrix's rows in the form, dense or sparse, in which the model has its weights."""
    if (batch.width == 0) == is_dense:
        return batch
    return matrices.densified(batch, schema.width) if is_dense else matrices.sparsified(batch)


@dataclass
class Training:
    """One run. Call `new`, `tune` or `more`, once."""

    data: Data
    run: Run
    voice: Voice
    validation: Data | None = None
    is_partial: bool = False  # more rows will follow, so one class is enough and so is one pass
    grid: Mapping[str, Sequence[Any]] | None = None
    ranking: list[dict[str, Any]] = field(default_factory=list)  # of the grid, once trained
    rows: int = 0

    def __post_init__(self) -> None:
        self.stack = contextlib.ExitStack()
        self.examples: Examples | None = None
        self.class_sums = np.zeros(2)  # the weight of the negatives and of the positives
        if self.run.temp_dir and not os.path.isdir(self.run.temp_dir):
            raise DataError(f"--temp-dir {self.run.temp_dir} is not a folder")
        if self.run.checkpoint:
            check_output(self.run.checkpoint)

    def new(
        self, loss: Loss, settings: Settings, classes: np.ndarray | None = None,
        coef_init: Any = None, intercept_init: Any = None,
    ) -> Session:  # fmt: skip
        schema = new_schema(loss, settings, self.data, classes)
        census = moments = None
        with self.stack:
            rows: Iterable[Batch] | Batch
            if self.data.is_table:
                self.examples = first_examples(schema, self.data, self.run, self.voice)
                for line in role_summary(schema):
                    self.voice.note(line)
                census = new_census(schema)
                rows = self._counted(self._labelled(), census, 0)
            else:
                if given := [name for name in TABLE_OPTIONS if getattr(settings, name)]:
                    raise OptionError(
                        f"{given[0]} names columns, so it needs a table, not a matrix"
                    )
                schema.width = self.data.source.shape[1]
                rows = self._tallied(labelled_matrix(schema, self.data))
                moments = matrices.moments(rows, schema.width)
            held_out = self._open_validation(schema, isinstance(rows, Batch) and rows.width == 0)
            feed, record = self._feed(rows, schema, Record()), Record()
            if feed.filled:
                self._check_classes(schema)
            offset = negative_offset(schema, self.run.negative_rate)
            plan = Planner(schema, feed, moments, offset, self.grid, self.is_partial).plan(
                bool(held_out)
            )
            _start_from(plan.panel, coef_init, intercept_init)
            if len(plan.panel.learners[0].settings) == 1 == len(plan.panel.learners):
                record.choices = plan.panel.learners[0].settings[0]._asdict()
            record.choices |= {
                "epochs": plan.epochs,
                "reorders": feed.reorders,
                "next_rate": plan.next_rate,
            }
            if chosen := choice_summary(settings, record.choices, bool(held_out)):
                self.voice.note(chosen)
            session = Session(schema, record, plan.panel.learners[0], census, moments)
            self._train(session, plan, feed, held_out, steadies=intercept_init is None)
            self._check_classes(schema)
        return session

    def more(self, session: Session, given: Mapping[str, Any]) -> None:
        """Learn more rows. If that fails, the session is as it was."""
        schema, record = session.schema, session.record
        settings = resuming.resumed_settings(schema, record, given)
        resuming.check_negative_rate(record, self.run)
        schema = replace(schema, settings=settings)
        with self.stack:
            rows: Iterable[Batch] | Batch
            is_dense = session.learner.design.slots == 0
            if schema.encoding and session.census:
                self.examples = Examples.open(schema, self.data, self.run, self.voice)
                first = list(itertools.islice(labelled := self._labelled(), 2))
                slots = (
                    first[0].batch.slots
                    if len(first) == 1 and not session.learner.needs_recount
                    else None
                )
                seen = session.census.rows - (record.unfinished or {}).get(
                    "start", session.census.rows
                )
                rows = self._counted(itertools.chain(first, labelled), session.census, seen)
                del first
            else:
                batch = labelled_matrix(schema, self.data)
                matrices.check_finite(batch)
                rows = self._tallied(like_model(batch, schema, is_dense))
                slots = (
                    rows.slots
                    if not session.learner.needs_recount and len(rows.slots) < schema.width
                    else None
                )
            with session.undone_on_failure(slots):
                session.schema, record = schema, session.record
                held_out = self._open_validation(schema, is_dense)
                feed = self._feed(rows, schema, record)
                if record.unfinished:
                    feed.reorders, epochs = record.choices["reorders"], record.choices["epochs"]
                else:
                    session.learner.start_run(record.choices["next_rate"])
                    epochs = (
                        1
                        if settings.epochs == AUTO or settings.optimizer == "lbfgs"
                        else settings.epochs
                    )
                    record.choices |= {"epochs": epochs, "reorders": False, "next_rate": None}
                plan = Plan(Panel([session.learner]), epochs)
                self._train(session, plan, feed, held_out, steadies=True)

    def _train(
        self, session: Session, plan: Plan, feed: Feed, held_out: Feed | None, steadies: bool
    ) -> None:
        schema, record, run, walk = (
            session.schema,
            session.record,
            self.run,
            self.examples.walk if self.examples else None,
        )
        settings, offset = schema.settings, negative_offset(schema, run.negative_rate)
        files = resuming.identities(walk.table.files) if walk else []
        prints = [entry["fingerprint"] for entry in files]
        if record.unfinished and record.unfinished["files"] != prints:
            raise DataError(
                "this checkpoint is of an unfinished run on other data; give it the same files"
            )
        record.negative_rate, session.threads = run.negative_rate, feed.threads
        record.choices |= {
            "shuffle": bool(feed.shuffled),
            "class_weights": list(feed.class_weights),
        }
        converges = settings.optimizer == "lbfgs" and record.runs == 0
        if settings.optimizer == "lbfgs" and not converges:
            self.voice.note(
                "lbfgs would need the earlier rows too, so the new ones are learned with ftrl"
            )
        feed.again = converges

        course = Course(
            session,
            plan.panel,
            feed,
            plan.epochs,
            offset,
            self.voice,
            lambda: walk.share if walk else None,
        )
        course.place = {"files": prints, "start": record.rows} | course.place
        is_ours = settings.learning_rate == AUTO and settings.fit_intercept and not converges
        course.steadies = steadies and is_ours and not (self.is_partial and feed.small)
        course.validation = None if converges else held_out
        course.averages = (
            settings.epochs == AUTO and plan.epochs > 1 and not (settings.textbook or held_out)
        )
        if run.checkpoint and not (self.grid or course.averages):
            course.checkpoint = lambda: file.save(session.model(), run.checkpoint)
            course.checkpoint_seconds = run.checkpoint_seconds
        self.voice.restart()
        course.run()
        if converges:
            converging.converge(
                session, converging.local_gradient(session, feed, offset), self.voice
            )
            if held_out:
                record.validation_history = held_out_losses(plan.panel, held_out).tolist()
                self.voice.note(f"held-out loss {record.validation_history[0]:.6g}")
        self.voice.clear()
        schema.classes.settle()
        record.runs, record.files = record.runs + 1, record.files + files
        record.label_sum += float(self.class_sums[1] * feed.class_weights[1])
        record.passed_over = dict(+walk.passed_over) if walk else {}
        if self.grid:
            scores = plan.held_out if plan.held_out is not None and not held_out else course.scores
            self._rank(session, plan.panel, scores, is_kept=bool(held_out))

    def _labelled(self) -> Iterator[Labelled]:
        assert self.examples is not None
        return self.stack.enter_context(contextlib.closing(iter(self.examples)))  # type: ignore[type-var]

    def _counted(self, examples: Iterable[Labelled], census: Census, seen: int) -> Iterator[Batch]:
        """`seen` rows were counted before a checkpoint."""
        for batch, encoded, _, used in examples:
            census.observe(encoded, used, max(seen - self.rows, 0))
            yield self._tallied(batch)

    def _tallied(self, batch: Batch) -> Batch:
        self.rows += len(batch)
        weights = batch.weights
        positive = (batch.labels if weights is None else batch.labels * weights).sum()
        self.class_sums += (len(batch) if weights is None else weights.sum()) - positive, positive
        return batch

    def _spill(self) -> Spill:
        spill = Spill(self.run.temp_dir, usable_threads(self.run.n_jobs))
        return self.stack.enter_context(contextlib.closing(spill))

    def _feed(self, rows: Iterable[Batch] | Batch, schema: Schema, record: Record) -> Feed:
        settings = schema.settings
        is_one_step = settings.batch_size == "all" and isinstance(rows, Batch)
        shuffle = False if is_one_step else settings.shuffle
        hours = schema.encoding.hours if schema.encoding and settings.learning_rate == AUTO else []
        feed = Feed(rows, self._spill(), shuffle, settings.random_state, self.voice.note, hours)
        if "class_weights" in record.choices:
            feed.class_weights = tuple(record.choices["class_weights"])  # type: ignore[assignment]
        elif settings.class_weight == "balanced":
            feed.fill()
            if not self.class_sums.all():
                raise DataError("the rows have only one class, so they cannot be balanced")
            feed.class_weights = tuple((self.class_sums.mean() / self.class_sums).tolist())
        elif settings.class_weight:
            feed.class_weights = schema.classes.weights(settings.class_weight)
        return feed

    def _open_validation(self, schema: Schema, is_dense: bool) -> Feed | None:
        if self.validation is None:
            return None
        rows: Iterable[Batch] | Batch
        if schema.encoding:
            examples = Examples.open(schema, self.validation, self.run, self.voice)
            rows = (labelled.batch for labelled in examples)
        else:
            rows = like_model(labelled_matrix(schema, self.validation), schema, is_dense)
            matrices.check_finite(rows)
        feed = Feed(rows, self._spill())
        feed.class_weights = (
            1 / (self.run.validation_negative_rate or self.run.negative_rate or 1),
            1.0,
        )

        return feed

    def _check_classes(self, schema: Schema) -> None:
        if not self.class_sums.sum() > 0:
            raise DataError("every row has a weight of zero, so there is nothing to learn")
        if schema.is_logistic and not self.is_partial and not (self.class_sums > 0).all():
            name = self.examples.walk.table.name if self.examples else "y"
            positive = schema.settings.positive
            hint = (
                "both"
                if positive is None or self.class_sums[1]
                else f"some with {quoted(positive)}"
            )
            raise DataError(f"{name}: the rows have only one class; training needs {hint}")

    def tune(self, loss: Loss, settings: Settings, grid: Mapping[str, Sequence[Any]]) -> Session:
        if not grid:
            raise OptionError("give the values to try for --learning-rate, --l1 or --l2")
        if settings.optimizer == "lbfgs":
            raise OptionError("tune runs the online optimizers side by side; lbfgs is not one")
        self.grid = {
            name: list(
                dict.fromkeys(
                    getattr(Settings.of(vars(settings) | {name: value}), name) for value in values
                )
            )
            for name, values in grid.items()
        }
        if not 0 < math.prod(map(len, self.grid.values())) <= limits.MAX_SETTINGS:
            raise OptionError(
                f"tune takes from 1 to {limits.MAX_SETTINGS} combinations of settings"
            )
        return self.new(loss, settings)

    def _rank(self, session: Session, panel: Panel, scores: np.ndarray, is_kept: bool) -> None:
        metric = "log_loss" if session.schema.is_logistic else "loss"
        for setting in np.argsort(scores, kind="stable").tolist():
            learner, lane = panel[setting]
            if not self.ranking:
                if not is_kept:
                    session.learner = learner.alone(lane)
                learner, lane = session.learner, 0
            with np.errstate(all="ignore"):
                count = learner.nonzero_weights(lane)
            score = float(scores[setting]) if np.isfinite(scores[setting]) else None
            self.ranking.append(
                learner.settings[lane]._asdict() | {metric: score, "nonzero_weights": count}
            )
        best = {name: self.ranking[0][name] for name in TUNABLE}
        session.record.choices |= best
        chosen = {name: best[name] for name in self.grid or ()}
        session.schema.settings = replace(session.schema.settings, **chosen)


def _start_from(panel: Panel, coef_init: Any, intercept_init: Any) -> None:
    if coef_init is None and intercept_init is None:
        return
    design = panel.design
    size = max(design.slots, design.terms)
    coefficients = (
        np.zeros(size) if coef_init is None else np.asarray(coef_init, np.float64).ravel()
    )
    intercept = (
        np.zeros(1) if intercept_init is None else np.asarray(intercept_init, np.float64).ravel()
    )
    if len(coefficients) != size or len(intercept) != 1:
        raise OptionError(f"coef_init must have {size:,} weights, and intercept_init one")
    if not np.isfinite(coefficients).all() or not np.isfinite(intercept).all():
        raise OptionError("coef_init and intercept_init must be finite")
    slots = np.flatnonzero(coefficients[design.terms :]) + design.terms
    for learner, lane in panel:
        learner.set_slot_weights(slots, coefficients[slots], lane)
        learner.set_linear_weights(coefficients[: design.terms], float(intercept[0]), lane)
