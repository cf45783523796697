"""Where a job runs: on this machine, or on the cluster that its options name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastlogreg.features.examples import Data
from fastlogreg.models.model import Model
from fastlogreg.options import RunOptions
from fastlogreg.runtime.outputs import Place
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training.job import Training
from fastlogreg.training.state import Blueprint, TrainState

if TYPE_CHECKING:
    from fastlogreg.scoring.evaluation import Evaluation

# One machine leaves a session, which can learn more at no cost. A cluster returns a model.
Trained = TrainState | Model


def _cluster() -> Any:
    from fastlogreg import distributed  # late, so that one machine needs no Dask

    return distributed


def model_of(trained: Trained) -> Model:
    return trained.model() if isinstance(trained, TrainState) else trained


def train(training: Training, start: Blueprint) -> Trained:
    if training.run.scheduler is None:
        return training.new(start)
    return _cluster().train(training, start)


def resumable(trained: Trained, run: RunOptions) -> Trained:
    """The form that goes on learning where this run is."""
    if run.scheduler is not None:
        return model_of(trained)
    return trained if isinstance(trained, TrainState) else TrainState.resume(trained)


def resume(training: Training, trained: Trained, given: Mapping[str, Any]) -> Trained:
    """Learn more rows. On one machine, a session changes in place."""
    trained = resumable(trained, training.run)
    if isinstance(trained, Model):
        return _cluster().resume(training, trained, given)
    training.more(trained, given)
    return trained


def predict_to(
    model: Model,
    source: Any,
    output: Place | None,
    keep: Sequence[str],
    run: RunOptions,
    reporter: Reporter,
) -> int:

    from fastlogreg.scoring import prediction

    jobs = prediction if run.scheduler is None else _cluster()
    return jobs.predict_to(model, source, output, keep, run, reporter)


def evaluate(
    model: Model, data: Data, run: RunOptions, reporter: Reporter, **options: Any
) -> "Evaluation":

    from fastlogreg.scoring import evaluation

    jobs = evaluation if run.scheduler is None else _cluster()
    return jobs.evaluate([model], data, run, reporter, **options)[0]
