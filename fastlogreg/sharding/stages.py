"""The tasks of sharded training outside its rounds: its start, the turn of an epoch, its end."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.encoding.sketch import SketchSnapshot
from fastlogreg.features.labels.base import Labels
from fastlogreg.optim.learner import Learner
from fastlogreg.options import AUTO
from fastlogreg.sharding.messages import BufferedReporter
from fastlogreg.sharding.rounds import ShardReport, SharedState
from fastlogreg.sharding.sketch_merge import sketch_at
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import resume
from fastlogreg.training.changes.wider_model import with_room
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.loaders.order import LabelSummary
from fastlogreg.training.new_model import NewModel, train, train_head
from fastlogreg.training.resumed_model import ResumedRun


class FirstState(NamedTuple):
    """What the rounds start from. The client fetches only `summary`."""

    state: SharedState
    sketch: SketchSnapshot | None  # a matrix needs none
    summary: tuple[ModelSpec, TrainingLog, ShardReport]

    @classmethod
    def of(cls, state: TrainState, report: ShardReport) -> "FirstState":
        shared = SharedState.of(state.spec, state.learner)
        sketch = state.sketch.snapshot() if state.sketch else None
        return cls(shared, sketch, (state.spec, state.log, report))


def train_whole(
    job: TrainingJob, start: NewModel | FittedModel, given: Mapping[str, object]
) -> tuple[FittedModel, int, BufferedReporter]:
    """A whole run on one worker. Returns the model, the rows and the messages."""
    job = replace(job, reporter=(messages := BufferedReporter()))
    if isinstance(start, NewModel):
        result = train(job, start)
    else:
        job, model, _ = with_room(job, start)
        result = ResumedRun(job, model, given).train()
    return result.state.to_model(), result.rows, messages


def warm_start(job: TrainingJob, new: NewModel) -> FirstState:
    """Learn the first rows, which decide the columns' roles and whatever is `auto`."""
    job = replace(job, reporter=(messages := BufferedReporter()), validation=None, is_partial=True)
    # Trials choose the epochs of an interaction, though a partial run takes only one.
    epochs = AUTO if new.settings.interactions and new.settings.epochs == AUTO else 1
    own = replace(new, settings=replace(new.settings, epochs=epochs))
    state, rows, _, labels = train_head(job, own)
    if state.learner.pairs:
        state.learner.pairs.continue_admitting()
    state.spec = replace(state.spec, settings=new.settings)
    state.log = replace(state.log, runs=0, files=[])
    messages.notes.clear()  # the client says what holds for the whole run
    return FirstState.of(state, ShardReport(messages, rows, labels))


def reopen(model: FittedModel) -> FirstState:
    """Get a finished model ready for new rows."""
    state, spec = TrainState.from_model(model), model.spec
    resume.start_run(state.learner, state.log, spec.settings)
    state.log.choices = replace(state.log.choices, shuffle=spec.settings.shuffle is True)
    return FirstState.of(state, ShardReport(BufferedReporter(), 0, LabelSummary(0, 0, 0, False)))


def next_epoch(state: SharedState, rows: int) -> SharedState:
    """Decay the rate, and spread the next epoch's penalties over so many rows."""
    learner = Learner.from_snapshot(state.learner)
    no_rows = Batch.of_width(np.empty(0, np.int32), 0, np.empty((0, learner.config.n_terms)))
    learner.end_epochs(replace(no_rows, labels=np.empty(0)), 0.0)
    learner.spread_penalty(rows)
    return SharedState.of(state.spec, learner)


def with_classes(state: SharedState, labels: Labels) -> SharedState:
    """Add the classes that some labels have beyond the state's own."""
    learner = Learner.from_snapshot(state.learner)
    learner.resize_classes(labels.n_classes)
    return SharedState.of(replace(state.spec, labels=labels), learner)


def final_model(state: SharedState, sketch: SketchSnapshot | None, log: TrainingLog) -> FittedModel:
    """The model that the run has trained."""
    spec, learner = state.spec.with_own_labels(), Learner.from_snapshot(state.learner)
    final = TrainState(spec, log.copy(), learner, sketch and sketch_at(sketch, spec, log.rows))
    final.freeze_labels()
    return final.to_model()
