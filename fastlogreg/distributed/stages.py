"""The other tasks of training: its start, the turn of an epoch, and its end."""

from dataclasses import replace
from typing import NamedTuple

from fastlogreg.distributed.state import Learned, State
from fastlogreg.distributed.worker import BufferedReporter
from fastlogreg.features.examples import Data
from fastlogreg.models.model import Model, ModelSpec, Record
from fastlogreg.options import RunOptions, Settings
from fastlogreg.training import resume
from fastlogreg.training.job import Training
from fastlogreg.training.loader import SORTED
from fastlogreg.training.sharded import rounds
from fastlogreg.training.sharded.shard_reader import Labels
from fastlogreg.training.sharded.sketch_merge import Votes
from fastlogreg.training.state import Blueprint, TrainState


class Resumed(NamedTuple):
    """What a run starts from when it has no `Blueprint`."""

    model: Model
    settings: Settings


class Begun(NamedTuple):
    state: State
    votes: Votes | None
    summary: tuple[ModelSpec, Record, rounds.Report]


def alone(
    data: Data,
    validation: Data | None,
    run: RunOptions,
    is_partial: bool,
    start: Blueprint | Resumed,
) -> tuple[Model, int, BufferedReporter]:
    """A whole run, as one machine makes it."""
    minutes = BufferedReporter()
    training = Training(data, run, minutes, validation, is_partial)
    if isinstance(start, Resumed):
        session = TrainState.resume(start.model)
        training.more(session, vars(start.settings))
    else:
        session = training.new(start)
    return session.model(), training.rows, minutes


def warm_start(data: Data, run: RunOptions, start: Blueprint) -> Begun:
    """Learn the first rows, which decide the columns' roles and whatever is `auto`."""
    minutes = BufferedReporter()
    training = Training(data, run, minutes, is_partial=True)
    session = training.new(start._replace(settings=replace(start.settings, epochs=1)))
    spec, record = session.spec, session.record
    spec.settings = start.settings
    spec.classes.settled = False
    record.runs, record.files = 0, []
    assert session.census and session.probe
    has_runs = SORTED in minutes.notes
    minutes.notes = []
    variance = float(session.probe.labels.var())
    labels = Labels(record.weight_sum, record.mean_label, variance, has_runs)
    report = rounds.Report(minutes, training.rows, labels)
    return Begun(State.of(session), Votes.of(session.census), (spec, record, report))


def reopen(model: Model, settings: Settings) -> Begun:
    session = TrainState.resume(model)
    assert session.census
    session.spec.settings = settings
    resume.start_run(session)
    session.record.choices["shuffle"] = settings.shuffle is True
    summary = session.spec, session.record, rounds.Report(BufferedReporter())
    return Begun(State.of(session), Votes.of(session.census), summary)


def next_epoch(state: State, rows: int) -> State:
    assert state.probe
    learner = state.learned.learner()
    learner.end_epochs(state.probe[:0], 0.0)
    learner.spread_penalty(rows)
    return replace(state, learned=Learned.of(learner))


def finish(state: State, votes: Votes) -> Model:
    session = state.session(votes)
    session.spec.classes.settle()
    session.record.levels = []  # those of one learner say nothing of a merged model
    return session.model()
