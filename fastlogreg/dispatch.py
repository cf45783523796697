"""Where a job runs: on this machine, or on the cluster that its options name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training.training import Training
from fastlogreg.model.model import Model
from fastlogreg.model.session import Blueprint, Session
from fastlogreg.options import Run
from fastlogreg.system.outputs import Place
from fastlogreg.system.voice import Voice

if TYPE_CHECKING:
    from fastlogreg.jobs.scoring.evaluating import Evaluation

# One machine leaves a session, which can learn more at no cost. A cluster returns a model.
Trained = Session | Model


def _cluster() -> Any:
    from fastlogreg import cluster  # late, so that one machine needs no Dask

    return cluster


def model_of(trained: Trained) -> Model:
    return trained.model() if isinstance(trained, Session) else trained


def train(training: Training, start: Blueprint) -> Trained:
    if training.run.scheduler is None:
        return training.new(start)
    return _cluster().train(training, start)


def resumable(trained: Trained, run: Run) -> Trained:
    """The form that goes on learning where this run is."""
    if run.scheduler is not None:
        return model_of(trained)
    return trained if isinstance(trained, Session) else Session.resume(trained)


def resume(training: Training, trained: Trained, given: Mapping[str, Any]) -> Trained:
    """Learn more rows. On one machine, a session changes in place."""
    trained = resumable(trained, training.run)
    if isinstance(trained, Model):
        return _cluster().resume(training, trained, given)
    training.more(trained, given)
    return trained


def predict_to(
    model: Model, source: Any, output: Place | None, keep: Sequence[str], run: Run, voice: Voice
) -> int:
    from fastlogreg.jobs.scoring import predicting

    jobs = predicting if run.scheduler is None else _cluster()
    return jobs.predict_to(model, source, output, keep, run, voice)


def evaluate(model: Model, data: Data, run: Run, voice: Voice, **options: Any) -> "Evaluation":
    from fastlogreg.jobs.scoring import evaluating

    jobs = evaluating if run.scheduler is None else _cluster()
    return jobs.evaluate([model], data, run, voice, **options)[0]
