"""Where a job runs: on this machine, or on the cluster that its options name."""

from collections.abc import Sequence
from typing import Any

from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training.training import Training
from fastlogreg.model.model import Model
from fastlogreg.options import Run
from fastlogreg.system.outputs import Place
from fastlogreg.system.voice import Voice


def cluster() -> Any:
    from fastlogreg import cluster  # late, so that one machine needs no Dask

    return cluster


def train(training: Training, *start: Any) -> Model:
    """`start` has the arguments of `Training.new`."""
    if training.run.scheduler is None:
        return training.new(*start).model()
    return cluster().train(training, *start)


def predict_to(
    model: Model, source: Any, output: Place | None, keep: Sequence[str], run: Run, voice: Voice
) -> int:
    from fastlogreg.jobs.scoring import predicting

    jobs = predicting if run.scheduler is None else cluster()
    return jobs.predict_to(model, source, output, keep, run, voice)


def evaluate(model: Model, data: Data, run: Run, voice: Voice, **options: Any) -> Any:
    from fastlogreg.jobs.scoring import evaluating

    jobs = evaluating if run.scheduler is None else cluster()
    return jobs.evaluate([model], data, run, voice, **options)[0]
