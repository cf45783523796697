"""Training on a cluster: what it accepts, and when one worker must do it all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastlogreg.cluster import stages, worker
from fastlogreg.cluster.connection import connected
from fastlogreg.cluster.directing import Director, Sorted
from fastlogreg.cluster.stages import Resumed
from fastlogreg.cluster.survey import files_of
from fastlogreg.errors import OptionError
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training import resuming
from fastlogreg.jobs.training.training import Training
from fastlogreg.model.model import Model
from fastlogreg.model.session import Blueprint
from fastlogreg.options import Run, Settings, spelled

SORTED = (
    "the labels come in long runs, so one worker must shuffle and learn all the rows; "
    "to use every worker, mix the rows or choose --optimizer lbfgs"
)


def train(training: Training, start: Blueprint) -> Model:
    if start.settings.class_weight == "balanced":
        raise OptionError("on a cluster, give --class-weight as numbers rather than 'balanced'")
    return _run(training, start)


def resume(training: Training, model: Model, given: Mapping[str, Any]) -> Model:
    if model.record.unfinished:
        raise OptionError("a checkpoint's run must be finished on one machine; leave out scheduler")
    settings = resuming.resumed_settings(model.schema, model.record, given)
    resuming.check_negative_rate(model.record, training.run)
    return _run(training, Resumed(replace(model), settings))


def _run(training: Training, start: Blueprint | Resumed) -> Model:
    _refuse_local_options(start.settings, training.run)
    data = _for_workers(training.data)
    held_out = training.validation and _for_workers(training.validation)
    with connected(training.run) as cluster:
        try:
            if model := Director(cluster, training, data, held_out, start).direct():
                return model
        except Sorted:
            training.voice.warn(SORTED)
        alone = cluster.submit(
            stages.alone,
            data=data,
            validation=held_out,
            run=replace(training.run, scheduler=None),
            is_partial=training.is_partial,
            start=start,
        )
        model, training.rows, minutes = alone.result()
        worker.pass_on([minutes], training.voice)
        return model


def _refuse_local_options(settings: Settings, run: Run) -> None:
    for name, value, is_refused in (
        ("optimizer", settings.optimizer, settings.optimizer not in ("ftrl", "lbfgs")),
        ("batch_size", settings.batch_size, settings.batch_size != 1),
        ("half_life", settings.half_life, bool(settings.half_life)),
        ("checkpoint", run.checkpoint, bool(run.checkpoint)),
    ):
        if is_refused:
            raise OptionError(
                f"{spelled(name)} {value} does not work on a cluster; leave it or the scheduler out"
            )


def _for_workers(data: Data) -> Data:
    return replace(data, source=files_of(data))
