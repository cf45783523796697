"""The other tasks of training: its start, its passes that learn nothing, and its end."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.cluster import rounds, sparse
from fastlogreg.cluster.shares import Share
from fastlogreg.cluster.sparse import Sparse
from fastlogreg.cluster.state import Learned, State
from fastlogreg.cluster.votes import Votes
from fastlogreg.cluster.worker import Minutes
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training import resuming
from fastlogreg.jobs.training.intake import held_out_weights
from fastlogreg.jobs.training.training import Training
from fastlogreg.learning import lbfgs
from fastlogreg.learning.feed import SORTED, reweighted
from fastlogreg.learning.losses import Loss
from fastlogreg.learning.weights import Weights
from fastlogreg.model.model import Model, Record, Schema
from fastlogreg.model.session import Session
from fastlogreg.options import Run, Settings


class Begun(NamedTuple):
    state: State
    votes: Votes | None
    summary: tuple[Schema, Record, rounds.Report]


class Gradient(NamedTuple):
    hashed: Sparse
    rest: np.ndarray  # of the linear terms and the intercept; then the loss


def alone(
    data: Data, validation: Data | None, run: Run, is_partial: bool, start: tuple[Any, ...]
) -> tuple[Model, int, Minutes]:
    """A whole run, as one machine makes it. `start` is for `Training.new`, or a model to resume."""
    training = Training(data, run, minutes := Minutes(), validation, is_partial)
    if isinstance(start[0], Model):
        training.more(session := Session.resume(start[0]), start[1])
    else:
        session = training.new(*start)
    return session.model(), training.rows, minutes


def warm_start(
    data: Data, run: Run, loss: Loss, settings: Settings, rest: tuple[Any, ...]
) -> Begun:
    """Learn the first rows, which decide the columns' roles and whatever is `auto`."""
    training = Training(data, run, minutes := Minutes(), is_partial=True)
    session = training.new(loss, replace(settings, epochs=1), *rest)
    schema, record = session.schema, session.record
    schema.settings, schema.classes.settled = settings, False
    record.runs, record.files = 0, []
    assert session.census and session.probe
    has_runs = SORTED in minutes.notes
    minutes.notes = []
    variance = float(session.probe.labels.var())
    labels = rounds.Labels(record.weight_sum, record.mean_label, variance, has_runs)
    report = rounds.Report(minutes, training.rows, labels)
    return Begun(State.of(session), Votes.of(session.census), (schema, record, report))


def reopen(model: Model, settings: Settings) -> Begun:
    session = Session.resume(model)
    assert session.census
    session.schema.settings = settings
    resuming.start_run(session)
    session.record.choices["shuffle"] = settings.shuffle is True
    summary = session.schema, session.record, rounds.Report(Minutes())
    return Begun(State.of(session), Votes.of(session.census), summary)


def next_epoch(state: State, rows: int) -> State:
    assert state.probe
    learner = state.learned.learner()
    learner.end_epochs(state.probe[:0], 0.0)
    learner.spread_penalty(rows)
    return replace(state, learned=Learned.of(learner))


def test(state: State, share: Share, label: str | None, run: Run) -> tuple[np.ndarray, Minutes]:
    """The sums of the loss and of the weights, on held-out rows."""
    learner = state.learned.learner()
    sums = np.zeros(2)
    minutes = Minutes()
    for batch in rounds.batches(state.own_schema(), share, label, run, minutes):
        learner.test(reweighted(batch, *held_out_weights(run)), 0.0, sums)
    return sums, minutes


def without_rows(state: State) -> State:
    return replace(state, probe=None)


def gradient(
    state: State,
    point: tuple[np.ndarray, np.ndarray, float],
    share: Share,
    label: str | None,
    run: Run,
) -> Gradient:
    """`point` has the weights of the state's slots, the linear weights and the intercept."""
    schema, cells = state.own_schema(), state.learned.cells
    weights = Weights(np.zeros(cells.size), point[1].copy(), point[2])
    weights.table[cells.slots] = point[0]
    sums = Weights(np.zeros(cells.size), np.zeros(len(point[1])), 0.0)
    rows = (
        reweighted(batch, *state.record.choices["class_weights"])
        for batch in rounds.batches(schema, share, label, run, Minutes())
    )
    offset = schema.offset(run.negative_rate)
    loss = lbfgs.add_gradient(schema.loss, rows, offset, weights, sums, run.n_jobs or 1)
    hashed = Sparse.of(sums.table, np.flatnonzero(sums.table != 0))
    return Gradient(hashed, np.append(sums.linear, [sums.intercept, loss]))


def add_gradients(*parts: Gradient) -> Gradient:
    hashed = sparse.add(*(part.hashed for part in parts))
    return Gradient(hashed, np.sum([part.rest for part in parts], axis=0))


def with_weights(state: State, learned: Learned) -> State:
    return replace(state, learned=learned)


def finish(state: State, votes: Votes) -> Model:
    session = state.session(votes)
    session.schema.classes.settle()
    session.record.levels = []  # those of one learner say nothing of a merged model
    return session.model()
