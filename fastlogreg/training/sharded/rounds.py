"""The tasks of a round: learn each share from one state, add up the results, make the next."""

import contextlib
import functools
import itertools
import math
import operator
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.distributed.state import State
from fastlogreg.distributed.worker import BufferedReporter
from fastlogreg.errors import DataError, TrainingError, quoted
from fastlogreg.features.batch import Batch, BatchQueue, concatenate, evenly
from fastlogreg.features.labels import Classes
from fastlogreg.models.losses import matching_shift
from fastlogreg.models.model import ModelSpec
from fastlogreg.optim.learner import Learner
from fastlogreg.options import AUTO, RunOptions
from fastlogreg.training.caches import Spill
from fastlogreg.training.importance import MOST_ENTRIES, Exam
from fastlogreg.training.loader import Feed
from fastlogreg.training.sharded import merge, sparse_rows
from fastlogreg.training.sharded.shard_reader import Labels, Lesson, batches
from fastlogreg.training.sharded.shards import Shard
from fastlogreg.training.sharded.sketch_merge import Votes
from fastlogreg.training.state import DIVERGED, TrainState

PROBE_ROWS = 1 << 11
EXAMS = 4
RARE = 0.02  # a class's part of the weight
FEWEST_EVENTS = 64  # of a rare class, for a round to tell its rate


@dataclass
class Report:
    """What the client hears of a share."""

    minutes: BufferedReporter
    rows: int = 0
    labels: Labels = Labels(0, 0, 0, False)
    nbytes: int = 0  # of its update
    census_bytes: int = 0  # of the votes that it started from
    seconds: float = 0


@dataclass
class Update:
    """What some shares learned. All of it adds up."""

    hashed: sparse_rows.Sparse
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


def _noise(state: State) -> float:
    record = state.record
    variance = 1 if state.spec.is_logistic else 2 * record.loss_sum / (record.weight_sum or 1)
    return variance * record.weight_sum / record.rows or 1.0


def _known_level(spec: ModelSpec, update: Update, held: Batch) -> float | None:
    """The round's mean label, where rare clicks or crowded rows leave the level off."""
    settings = spec.settings
    weight = update.losses[-1] + held.row_weights().sum()
    if not (spec.is_logistic and settings.learning_rate == AUTO and settings.fit_intercept):
        return None
    mean = float(update.label_sum / (weight or 1))
    rate = min(mean, 1 - mean)
    wanders = rate < RARE or (spec.feature_spec and spec.feature_spec.is_crowded)
    return mean if wanders and rate * update.rows >= FEWEST_EVENTS else None


def learn(
    state: State,
    votes: Votes | None = None,
    *,
    shard: Shard,
    label: str | None,
    run: RunOptions,
    position: int,
    round_rows: int,
    epoch: int,
) -> Result:
    """`position` is roughly how many rows come before the share. Later epochs cast no votes."""
    started = time.perf_counter()
    spec = state.spec.with_own_classes()
    report = Report(BufferedReporter())
    learner = state.learned.learner()
    census = votes and votes.census(spec, position)
    lesson = Lesson(round_rows, state.record.choices["class_weights"])
    rows = BatchQueue(lesson.of(batches(spec, shard, label, run, report.minutes, census)))
    _learn_rows(learner, rows, state, run, epoch)
    with np.errstate(all="ignore"):  # the merge stops a run that has diverged
        hashed, linear = merge.changes(state.learned, learner, _noise(state))
    update = Update(
        hashed=hashed,
        linear=linear,
        clock=learner.clock - state.learned.clock,
        losses=learner.losses,
        label_sum=lesson.label_sum,
        rows=lesson.rows,
        shares=1 if lesson.rows else 0,
        held=[concatenate(lesson.held)] if lesson.held else [],
        classes=[spec.classes],
    )
    cast = votes.cast_since(census) if votes and census else None
    report.rows, report.labels = lesson.rows, lesson.labels()
    report.nbytes = hashed.nbytes + (cast.nbytes if cast else 0)
    report.census_bytes = votes.nbytes if votes else 0
    report.seconds = time.perf_counter() - started
    return Result(update, cast, report)


def _learn_rows(
    learner: Learner, rows: BatchQueue, state: State, run: RunOptions, epoch: int
) -> None:
    with contextlib.closing(Spill(run.temp_dir, run.n_jobs or 1)) as spill:
        if state.record.choices["shuffle"] and rows.peek():
            feed = Feed(rows, spill, shuffle=True, seed=state.spec.settings.random_state)
            rows = BatchQueue(feed.epoch(epoch))
        offset = state.spec.offset(run.negative_rate)
        for batch in rows:
            learner.learn(batch, offset)


def add_updates(*updates: Update) -> Update:
    started = time.perf_counter()
    sums = {
        name: functools.reduce(operator.add, (getattr(each, name) for each in updates))
        for name in vars(updates[0]).keys() - {"hashed", "seconds"}
    }
    hashed = sparse_rows.add(*(each.hashed for each in updates))
    seconds = max(each.seconds for each in updates) + time.perf_counter() - started
    return Update(hashed, **sums, seconds=seconds)


def merge_round(state: State, update: Update, *, run: RunOptions, is_new: bool) -> Merged:
    """The next state. `is_new` is whether these rows are learned for the first time."""
    started = time.perf_counter()
    session = state.session()
    record = session.record
    offset = session.spec.offset(run.negative_rate)
    boldness = _take_in(session, update, _noise(state), offset, is_new) if update.rows else 0.0
    loss, weight = (session.learner.losses + update.losses).tolist()
    if not math.isfinite(loss):
        raise TrainingError(DIVERGED)
    if is_new:
        record.weight_sum += weight
        record.loss_sum += loss
        record.label_sum += float(update.label_sum)
        record.curve.append([record.rows, record.loss_sum / (record.weight_sum or 1)])
    merged = State.of(session)
    facts = {
        "loss": loss,
        "weight": weight,
        "boldness": boldness,
        "state_bytes": state.learned.cells.nbytes,
        "merge_seconds": update.seconds + time.perf_counter() - started,
    }
    return Merged(merged, facts)


def _take_in(
    session: TrainState, update: Update, noise: float, offset: float, is_new: bool
) -> float:
    """Merge the shares' changes, then learn the rows they held back. Returns the boldness."""
    spec, learner = session.spec, session.learner
    _add_classes(spec, update.classes)
    held = concatenate(update.held)
    held = held.take(np.random.default_rng(0).permutation(len(held)))
    session.probe = held.take(np.arange(min(len(held), PROBE_ROWS)))
    level = _known_level(spec, update, held)
    with np.errstate(all="ignore"):
        changes = merge.Changes(update.hashed, update.linear, update.shares)
        boldness = merge.merge(learner, changes, noise, held, offset, level)
        learner.clock += update.clock
        if is_new:
            session.record.rows += update.rows
            _examine(session, held, offset)
        learner.learn(held, offset)
        if level:
            margins = learner.margins(held, offset)[:, 0]
            learner.shift(matching_shift(spec.loss, margins, level, held.weights))
    return boldness


def _add_classes(spec: ModelSpec, found: list[Classes]) -> None:
    for classes in found:
        for word, value in filter(None, [classes.positive, *classes.negatives]):
            try:
                spec.classes.classify(value, word)
            except DataError as error:
                raise DataError(f"{quoted(value)} in {quoted(spec.label)} {error}") from None


def _examine(session: TrainState, held: Batch, offset: float) -> None:
    """The columns' importance, on rows that no share has learned."""
    assert session.spec.feature_spec is not None
    exam = Exam(session.spec.feature_spec)
    for batch in itertools.islice(evenly([held], MOST_ENTRIES), EXAMS):
        session.record.add_exam(exam.sit(session.learner, 0, batch, offset), session.record.rows)
