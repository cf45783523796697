"""Where a job runs: on this machine, or on the cluster that its options name.

Training and clusters are imported late, so that scoring on one machine does not wait for them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from fastlogreg.features.batches.data import Source
from fastlogreg.io.paths import find_files, is_paths
from fastlogreg.options import RunOptions
from fastlogreg.runtime.outputs import Place
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import usable_threads
from fastlogreg.scoring import comparison, evaluation, prediction
from fastlogreg.scoring.learned_files import warn_of_learned
from fastlogreg.scoring.score_columns import OutputColumns
from fastlogreg.scoring.scored_rows import ScoringJob
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.train_state import TrainState

if TYPE_CHECKING:
    from fastlogreg.sharding.pool import Connect
    from fastlogreg.sharding.scoring import Measure, Measured
    from fastlogreg.training.job import TrainingJob
    from fastlogreg.training.new_model import NewModel

# One machine leaves a state, which can learn more at no cost. A cluster returns a model.
Trained = TrainState | FittedModel


class TrainingResult(NamedTuple):
    """What a run has trained, and on how many rows."""

    trained: Trained
    rows: int


def as_model(trained: Trained, n_jobs: int | None = None) -> FittedModel:
    """The fitted model, which a state has yet to be copied into."""
    return trained.to_model(usable_threads(n_jobs)) if isinstance(trained, TrainState) else trained


def train(job: TrainingJob, new: NewModel) -> TrainingResult:
    """Train a new model."""
    from fastlogreg.training import new_model

    if job.run.scheduler is None:
        return TrainingResult(*new_model.train(job, new)[:2])
    from fastlogreg.sharding import training

    return TrainingResult(*training.train(job, new, _dask()))


def train_more(job: TrainingJob, trained: Trained, given: Mapping[str, object]) -> TrainingResult:
    """Learn more rows. On one machine, a state changes in place."""
    return prepare_more(job, trained, given)()


def prepare_more(
    job: TrainingJob, trained: Trained, given: Mapping[str, object], base: FittedModel | None = None
) -> Callable[[], TrainingResult]:
    """`train_more` as a call to make later, so that the caller can let go of its models first.

    If `trained` is a checkpoint, `base` is the model that its run started from.
    """
    from fastlogreg.training import resumed_model
    from fastlogreg.training.changes import wider_model

    if job.run.scheduler is None:
        job, trained, base = wider_model.with_room(job, trained, base)
        run = resumed_model.ResumedRun(job, trained, given, base)
        return lambda: TrainingResult(*run.train()[:2])
    from fastlogreg.sharding import training

    return lambda: TrainingResult(*training.train_more(job, as_model(trained), given, _dask()))


def predict_to(
    model: FittedModel,
    source: Source,
    output: Place | None,
    columns: OutputColumns,
    run: RunOptions,
    reporter: Reporter,
) -> int:
    """Write the predictions to a file, or on a cluster to a folder. Returns the number of rows."""
    if run.scheduler is None:
        return prediction.predict_to(model, source, output, columns, run, reporter)
    from fastlogreg.sharding import scoring

    return scoring.predict_to(model, source, output, columns, run, reporter, _dask())


def evaluate(model: FittedModel, job: ScoringJob) -> evaluation.Evaluation:
    """Measure a model on labelled rows."""
    return _measure(evaluation.evaluate_one, {"the model": model}, job)


def compare(old: FittedModel, new: FittedModel, job: ScoringJob) -> comparison.Comparison:
    """Measure two models on the same labelled rows."""
    return _measure(comparison.compare, {"the old model": old, "the new model": new}, job)


def _measure(
    task: Measure[Measured], models: Mapping[str, FittedModel], job: ScoringJob
) -> Measured:
    job.options.check()
    if is_paths(job.data.source):
        job = replace(job, data=replace(job.data, source=find_files(job.data.source)))
        for title, model in models.items():
            warn_of_learned(job.data.source, model.log, title, job.reporter)
    if job.run.scheduler is None:
        return task(list(models.values()), job)
    from fastlogreg.sharding import scoring

    return scoring.measure(task, list(models.values()), job, _dask())


def _dask() -> Connect:
    from fastlogreg.distributed.connection import connected

    return connected
