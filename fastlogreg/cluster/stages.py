"""The other tasks of training: its start, the turn of an epoch, and its end."""

from dataclasses import replace
from typing import NamedTuple

from fastlogreg.cluster import rounds
from fastlogreg.cluster.lessons import Labels
from fastlogreg.cluster.state import Learned, State
from fastlogreg.cluster.votes import Votes
from fastlogreg.cluster.worker import Minutes
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training import resuming
from fastlogreg.jobs.training.training import Training
from fastlogreg.learning.feed import SORTED
from fastlogreg.model.model import Model, Record, Schema
from fastlogreg.model.session import Blueprint, Session
from fastlogreg.options import Run, Settings


class Resumed(NamedTuple):
    """What a run starts from when it has no `Blueprint`."""

    model: Model
    settings: Settings


class Begun(NamedTuple):
    state: State
    votes: Votes | None
    summary: tuple[Schema, Record, rounds.Report]


def alone(
    data: Data, validation: Data | None, run: Run, is_partial: bool, start: Blueprint | Resumed
) -> tuple[Model, int, Minutes]:
    """A whole run, as one machine makes it."""
    minutes = Minutes()
    training = Training(data, run, minutes, validation, is_partial)
    if isinstance(start, Resumed):
        session = Session.resume(start.model)
        training.more(session, vars(start.settings))
    else:
        session = training.new(start)
    return session.model(), training.rows, minutes


def warm_start(data: Data, run: Run, start: Blueprint) -> Begun:
    """Learn the first rows, which decide the columns' roles and whatever is `auto`."""
    minutes = Minutes()
    training = Training(data, run, minutes, is_partial=True)
    session = training.new(start._replace(settings=replace(start.settings, epochs=1)))
    schema, record = session.schema, session.record
    schema.settings = start.settings
    schema.classes.settled = False
    record.runs, record.files = 0, []
    assert session.census and session.probe
    has_runs = SORTED in minutes.notes
    minutes.notes = []
    variance = float(session.probe.labels.var())
    labels = Labels(record.weight_sum, record.mean_label, variance, has_runs)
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


def finish(state: State, votes: Votes) -> Model:
    session = state.session(votes)
    session.schema.classes.settle()
    session.record.levels = []  # those of one learner say nothing of a merged model
    return session.model()
