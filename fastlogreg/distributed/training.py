"""Training on a cluster: what it accepts, and when one worker must do it all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastlogreg.distributed import stages, worker
from fastlogreg.distributed.connection import connected
from fastlogreg.distributed.directing import Director, Sorted
from fastlogreg.distributed.splits import files_of
from fastlogreg.distributed.stages import Resumed
from fastlogreg.errors import OptionError
from fastlogreg.features.examples import Data
from fastlogreg.models.model import Model
from fastlogreg.options import RunOptions, Settings, spelled
from fastlogreg.training.job import Training
from fastlogreg.training.resume import check_negative_rate, resumed_settings
from fastlogreg.training.state import Blueprint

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
    settings = resumed_settings(model.spec, model.record, given)
    check_negative_rate(model.record, training.run)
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
            training.reporter.warn(SORTED)
        alone = cluster.submit(
            stages.alone,
            data=data,
            validation=held_out,
            run=replace(training.run, scheduler=None),
            is_partial=training.is_partial,
            start=start,
        )
        model, training.rows, minutes = alone.result()
        worker.pass_on([minutes], training.reporter)
        return model


def _refuse_local_options(settings: Settings, run: RunOptions) -> None:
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
