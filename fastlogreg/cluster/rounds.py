"""The tasks of a round: learn each share from one state, add up the results, make the next."""

import contextlib
import functools
import itertools
import math
import operator
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.cluster import merging, sparse
from fastlogreg.cluster.shares import Share
from fastlogreg.cluster.state import State
from fastlogreg.cluster.votes import Votes
from fastlogreg.cluster.worker import Minutes
from fastlogreg.errors import DataError, TrainingError, quoted
from fastlogreg.features.batch import Batch, RowQueue, concatenate, evenly
from fastlogreg.features.census import Census
from fastlogreg.features.labels import Classes
from fastlogreg.jobs.examples import Data, Examples
from fastlogreg.learning.exam import MOST_ENTRIES, Exam
from fastlogreg.learning.feed import TRIAL_ROWS, Feed, reweighted
from fastlogreg.learning.losses import matching_shift
from fastlogreg.learning.order import Runs
from fastlogreg.learning.store import Spill
from fastlogreg.model.model import Schema
from fastlogreg.model.session import DIVERGED, Session
from fastlogreg.options import AUTO, Run

HELD_ROWS = 1 << 15  # of a round, which tune its merge and are then learned
HELD_PART = 1 / 16  # at most
PROBE_ROWS = 1 << 11
EXAMS = 4
RARE, FEWEST_EVENTS = 0.02, 64


class Labels(NamedTuple):
    """Enough of one share's labels to tell whether the input is sorted by them."""

    weight: float
    mean: float
    variance: float
    has_runs: bool


@dataclass
class Report:
    """What the client hears of a share."""

    minutes: Minutes
    rows: int = 0
    labels: Labels = Labels(0, 0, 0, False)
    nbytes: int = 0  # of its update
    census_bytes: int = 0  # of the votes that it started from
    seconds: float = 0


@dataclass
class Update:
    """What some shares learned. All of it adds up."""

    hashed: sparse.Sparse
    linear: np.ndarray
    clock: np.ndarray
    losses: np.ndarray
    label_sum: float
    rows: int
    shares: int
    held: list[Batch]
    classes: list[Classes]
    seconds: float = 0  # spent adding, along the slowest path through the tree


class Result(NamedTuple):
    update: Update
    votes: Votes | None
    report: Report


class Merged(NamedTuple):
    state: State
    facts: dict[str, float]


def batches(
    schema: Schema,
    share: Share,
    label: str | None,
    run: Run,
    minutes: Minutes,
    census: Census | None = None,
) -> Iterator[Batch]:
    with minutes.allowing_no_rows():
        for labelled in Examples.open(schema, Data(share.files, label), run, minutes):
            if census:
                census.observe(labelled.encoded, labelled.used)
            yield labelled.batch


def _noise(state: State) -> float:
    record = state.record
    variance = 1 if state.schema.is_logistic else 2 * record.loss_sum / (record.weight_sum or 1)
    return variance * record.weight_sum / record.rows or 1.0


def _known_level(schema: Schema, update: Update, held: Batch) -> float | None:
    """The round's mean label, where a class is so rare that online steps leave the level off."""
    settings = schema.settings
    weight = update.losses[-1] + held.row_weights().sum()
    if not (schema.is_logistic and settings.learning_rate == AUTO and settings.fit_intercept):
        return None
    mean = float(update.label_sum / (weight or 1))
    rate = min(mean, 1 - mean)
    return mean if rate < RARE and rate * update.rows >= FEWEST_EVENTS else None


class Lesson:
    """The rows of one share. A few are held back, evenly, and all their labels are watched."""

    def __init__(self, part: float, class_weights: tuple[float, float]) -> None:
        self.part, self.class_weights = part, class_weights
        self.held: list[Batch] = []
        self.rows = self.held_rows = 0
        self.sums, self.has_runs = np.zeros(3), False

    def of(self, source: Iterator[Batch]) -> Iterator[Batch]:
        queue = RowQueue(source)
        if not (head := list(queue.parts(TRIAL_ROWS))):
            return
        runs = Runs(np.concatenate([batch.labels for batch in head]))
        self.has_runs = runs.sorted
        for batch in itertools.chain((head.pop(0) for _ in range(len(head))), queue):
            self.has_runs |= runs.too_long(batch.labels) is not None
            batch = reweighted(batch, *self.class_weights)
            weights = batch.row_weights()
            weighted = weights * batch.labels
            self.sums += weights.sum(), weighted.sum(), (weighted * batch.labels).sum()
            self.rows += len(batch)
            count = min(math.ceil(self.rows * self.part), HELD_ROWS) - self.held_rows
            if count:
                self.held.append(batch.take(np.arange(len(batch) - count, len(batch))))
                self.held_rows += count
            if count < len(batch):
                yield batch[: len(batch) - count]

    def labels(self) -> Labels:
        mean, square = self.sums[1:] / (self.sums[0] or 1)
        return Labels(self.sums[0], mean, square - mean**2, self.has_runs)


def learn(
    state: State,
    votes: Votes | None = None,
    *,
    share: Share,
    label: str | None,
    run: Run,
    position: int,
    round_rows: int,
    epoch: int,
) -> Result:
    """`position` is roughly how many rows come before the share. Later epochs cast no votes."""
    started = time.perf_counter()
    schema = state.own_schema()
    report = Report(Minutes())
    learner = state.learned.learner()
    census = votes and votes.census(schema, position)
    settings, choices = schema.settings, state.record.choices
    lesson = Lesson(min(HELD_ROWS / round_rows, HELD_PART), choices["class_weights"])
    rows = RowQueue(lesson.of(batches(schema, share, label, run, report.minutes, census)))
    with contextlib.closing(Spill(run.temp_dir, run.n_jobs or 1)) as spill:
        if choices["shuffle"] and rows.peek():
            rows = RowQueue(Feed(rows, spill, True, settings.random_state).epoch(epoch))
        offset = schema.offset(run.negative_rate)
        for batch in rows:
            learner.learn(batch, offset)
    with np.errstate(all="ignore"):  # the merge stops a run that has diverged
        hashed, linear = merging.changes(state.learned, learner, _noise(state))
    update = Update(
        hashed,
        linear,
        learner.clock - state.learned.clock,
        learner.losses,
        lesson.sums[1],
        lesson.rows,
        int(lesson.rows > 0),
        [concatenate(lesson.held)] if lesson.held else [],
        [schema.classes],
    )
    cast = votes.cast_since(census) if votes and census else None
    report.rows, report.labels = lesson.rows, lesson.labels()
    report.nbytes = hashed.nbytes + (cast.nbytes if cast else 0)
    report.census_bytes = votes.nbytes if votes else 0
    report.seconds = time.perf_counter() - started
    return Result(update, cast, report)


def add_updates(*updates: Update) -> Update:
    started = time.perf_counter()
    sums = {
        name: functools.reduce(operator.add, (getattr(each, name) for each in updates))
        for name in vars(updates[0]).keys() - {"hashed", "seconds"}
    }
    hashed = sparse.add(*(each.hashed for each in updates))
    seconds = max(each.seconds for each in updates) + time.perf_counter() - started
    return Update(hashed, **sums, seconds=seconds)


def merge(state: State, update: Update, *, run: Run, is_new: bool) -> Merged:
    """The next state. `is_new` is whether these rows are learned for the first time."""
    started = time.perf_counter()
    session = state.session()
    boldness = 0.0
    schema = session.schema
    record = session.record
    learner = session.learner
    offset = schema.offset(run.negative_rate)
    if update.rows:
        _add_classes(schema, update.classes)
        held = concatenate(update.held)
        held = held.take(np.random.default_rng(0).permutation(len(held)))
        session.probe = held.take(np.arange(min(len(held), PROBE_ROWS)))
        level = _known_level(schema, update, held)
        with np.errstate(all="ignore"):
            boldness = merging.merge(
                learner,
                update.hashed,
                update.linear,
                update.shares,
                _noise(state),
                held,
                offset,
                level,
            )
            learner.clock += update.clock
            if is_new:
                record.rows += update.rows
                _examine(session, held, offset)
            learner.learn(held, offset)
            if level:
                margins = learner.margins(held, offset)[:, 0]
                learner.shift(matching_shift(schema.loss, margins, level, held.weights))
    loss, weight = (learner.losses + update.losses).tolist()
    if not math.isfinite(loss):
        raise TrainingError(DIVERGED)
    if is_new:
        record.weight_sum += weight
        record.loss_sum += loss
        record.label_sum += float(update.label_sum)
        record.curve.append([record.rows, record.loss_sum / (record.weight_sum or 1)])
    return Merged(
        State.of(session),
        {
            "loss": loss,
            "weight": weight,
            "boldness": boldness,
            "state_bytes": state.learned.cells.nbytes,
            "merge_seconds": update.seconds + time.perf_counter() - started,
        },
    )


def _add_classes(schema: Schema, found: list[Classes]) -> None:
    for classes in found:
        for word, value in filter(None, [classes.positive, *classes.negatives]):
            try:
                schema.classes.classify(value, word)
            except DataError as error:
                raise DataError(f"{quoted(value)} in {quoted(schema.label)} {error}") from None


def _examine(session: Session, held: Batch, offset: float) -> None:
    """The columns' importance, on rows that no share has learned."""
    assert session.schema.encoding is not None
    exam = Exam(session.schema.encoding)
    for batch in itertools.islice(evenly([held], MOST_ENTRIES), EXAMS):
        session.record.add_exam(exam.sit(session.learner, 0, batch, offset), session.record.rows)
