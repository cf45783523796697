"""The commands that train: `train`, which also resumes, and `tune`."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fastlogreg import dispatch
from fastlogreg.commands.arguments import (
    Arguments,
    check_output_of,
    data_in,
    loss_named,
    refuse_cluster,
)
from fastlogreg.errors import OptionError
from fastlogreg.io.headers import fold
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.models.metrics import Figures
from fastlogreg.options import FIELDS, TUNABLE, RunOptions, Settings
from fastlogreg.persistence import model_file
from fastlogreg.runtime.memory import avoid_huge_pages
from fastlogreg.runtime.outputs import Loaded, same_file
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training import checkpoints, fingerprints, summary
from fastlogreg.training.changes.change_request import requested_changes
from fastlogreg.training.guard.guard import BrokenRunError
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.model_source import new_origin, open_source
from fastlogreg.training.new_model import NewModel, tune_model
from fastlogreg.training.resumed_model import with_changes

SMALL_INPUT_BYTES = 1 << 19


class PreparedRun(NamedTuple):
    """A run that is ready to start."""

    start: Callable[[], dispatch.TrainingResult]
    job_ids: list[str | None]  # this job's, then that of the checkpoint that it resumes
    loaded: Loaded | None = None
    is_changed: bool = False  # even if there are no rows to learn


def train(arguments: Arguments, reporter: Reporter) -> Figures:
    """Train a new model or resume one, and save it."""
    started, output = time.monotonic(), arguments["output"]
    job = _job({"checkpoint": _default_checkpoint(arguments)} | arguments, reporter)
    prepare = _resumed if arguments["resume"] else _new
    start, job_ids, loaded, is_changed = prepare(job, arguments)
    try:
        trained, rows = start()
    except BrokenRunError:
        _remove_checkpoint(job, job_ids[:1])
        raise
    del start
    model = trained = dispatch.as_model(trained, job.run.n_jobs)
    if rows:
        _save_trained(model, rows, arguments, reporter, started, loaded)
        _remove_checkpoint(job, job_ids)
    elif is_changed or not same_file(arguments["resume"], output):
        model_file.save(model, output, loaded)
    return _outcome(model, rows, time.monotonic() - started)


def tune(arguments: Arguments, reporter: Reporter) -> list[Figures]:
    """Train a grid of candidates, save the best, and return their ranking."""
    refuse_cluster(arguments)
    started = time.monotonic()
    job = _job(arguments, reporter)
    grid = {name: arguments.pop(name) for name in TUNABLE if name in arguments}
    loss = loss_named(arguments["loss"] or LOGISTIC.name)
    result = tune_model(job, NewModel(loss, Settings.of(arguments), grid=grid))
    model = dispatch.as_model(result.state, job.run.n_jobs)
    _save_trained(model, result.rows, arguments, reporter, started)
    return result.ranking


def _job(arguments: Arguments, reporter: Reporter) -> TrainingJob:
    data = data_in(arguments, "data")
    validation = data_in(arguments, "validation")
    run = RunOptions.of(arguments)
    check_output_of(arguments, data, validation)
    return TrainingJob(data, run, reporter, validation)


def _default_checkpoint(arguments: Arguments) -> str | None:
    output = arguments["output"]
    is_file = os.path.isfile(output) or not os.path.exists(output)
    return f"{output}.checkpoint" if is_file and "scheduler" not in arguments else None


def _save_trained(
    model: FittedModel,
    rows: int,
    arguments: Arguments,
    reporter: Reporter,
    started: float,
    loaded: Loaded | None = None,
) -> None:
    summary.report_model(model, reporter)
    model_file.save(model, arguments["output"], loaded)
    done = f"learned {rows:,} rows in {time.monotonic() - started:.2f} s"
    reporter.note(f"{done}; saved {arguments['output']}")


def _outcome(model: FittedModel, rows: int, seconds: float) -> Figures:
    return {
        "rows": rows,
        "seconds": round(seconds, 3),
        f"progressive_{model.spec.loss.key}": model.log.history[0] if rows else None,
        "nonzero_weights": model.nonzero_weights,
    }


def _new(job: TrainingJob, arguments: Arguments) -> PreparedRun:
    new = NewModel(loss_named(arguments["loss"] or LOGISTIC.name), Settings.of(arguments))
    sizes = (math.inf if file.size is None else file.size for file in job.data.source)
    if sum(sizes) < SMALL_INPUT_BYTES:
        avoid_huge_pages()
    origin = new_origin()
    return PreparedRun(lambda: dispatch.train(replace(job, origin=origin), new), [origin.job_id])


def _resumed(job: TrainingJob, arguments: Arguments) -> PreparedRun:
    model, base, origin, loaded = open_source(arguments["resume"], arguments["output"])
    model.learner_to_resume()
    _refuse_conflicts(arguments, model.spec)
    given = {name: value for name, value in arguments.items() if name in FIELDS}
    request = requested_changes(model.spec, model.log, given, job.run)  # even with nothing new
    files, progress = job.data.source, model.log.unfinished
    if not arguments["repeat"]:
        files = fingerprints.new_files(files, model.log, job.reporter)
    if not files:
        job.reporter.note("there is nothing new to learn")
        changed = with_changes(job, model, given) if request else model
        is_changed = changed.log.changes != model.log.changes
        result = dispatch.TrainingResult(changed if is_changed else model, 0)
        return PreparedRun(lambda: result, [], loaded, is_changed)
    job_ids: list[str | None] = [origin.job_id]
    if progress and job.run.checkpoint and same_file(arguments["resume"], job.run.checkpoint):
        job_ids.append(progress.origin.job_id if progress.origin else None)
    data = replace(job.data, source=files)
    job = replace(job, data=data, force=arguments["force"], origin=origin)
    return PreparedRun(dispatch.prepare_more(job, model, given, base), job_ids, loaded)


def _remove_checkpoint(job: TrainingJob, job_ids: list[str | None]) -> None:
    if job.run.checkpoint:
        checkpoints.remove_own(job.run.checkpoint, job_ids)


def _refuse_conflicts(arguments: Arguments, spec: ModelSpec) -> None:
    loss = LOGISTIC if spec.loss.is_multiclass else spec.loss  # as `--loss` spells it
    for name, had in ("loss", loss.name), ("label", spec.featurizer.label):
        given = arguments[name]
        if given and had and fold(given) != fold(had):
            raise OptionError(
                f"--{name} {given} conflicts with the model, which has {had}; leave it out"
            )
