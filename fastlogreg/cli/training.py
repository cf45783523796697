"""The commands that train: `train`, which also resumes, and `tune`."""

import os
import time
from dataclasses import replace

from fastlogreg import dispatch
from fastlogreg.cli.arguments import Arguments, check_output_of, data_in, refuse_cluster
from fastlogreg.cli.printing import print_json, print_rows
from fastlogreg.errors import OptionError
from fastlogreg.io.headers import fold
from fastlogreg.models.losses import LOSSES, Loss
from fastlogreg.options import FIELDS, TUNABLE, RunOptions, Settings
from fastlogreg.persistence import model_file
from fastlogreg.runtime.outputs import remove
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training import fingerprints, resume, summary
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.new_model import NewModel, tune_model


def train(arguments: Arguments, reporter: Reporter) -> None:
    """Train a new model or resume one, and save it."""
    started = time.monotonic()
    job = _job(arguments, reporter)
    if arguments["resume"]:
        trained, rows = _resume(job, arguments)
    else:
        trained, rows = dispatch.train(job, NewModel(_loss(arguments), Settings.of(arguments)))
    model = trained = dispatch.as_model(trained, job.run.n_jobs)
    if rows:
        _save_trained(model, rows, arguments, reporter, started)
        if job.run.checkpoint not in (None, arguments["output"]):
            remove(job.run.checkpoint)
    elif arguments["resume"] != arguments["output"]:
        model_file.save(model, arguments["output"])
    if arguments["json"]:
        print_json(_outcome(model, rows, time.monotonic() - started))


def tune(arguments: Arguments, reporter: Reporter) -> None:
    """Train a grid of candidates, save the best, and print their ranking."""
    refuse_cluster(arguments)
    started = time.monotonic()
    job = _job(arguments, reporter)
    grid = {name: arguments.pop(name) for name in TUNABLE if name in arguments}
    result = tune_model(job, NewModel(_loss(arguments), Settings.of(arguments), grid=grid))
    model = dispatch.as_model(result.state, job.run.n_jobs)
    _save_trained(model, result.rows, arguments, reporter, started)
    print_rows(result.ranking, arguments["json"])


def _job(arguments: Arguments, reporter: Reporter) -> TrainingJob:
    if not arguments["label"] and not arguments.get("resume"):
        raise OptionError("name the label column with --label")
    data = data_in(arguments, "data")
    validation = data_in(arguments, "validation")
    arguments = {"checkpoint": _default_checkpoint(arguments)} | arguments
    run = RunOptions.of(arguments)
    check_output_of(arguments, data, validation)
    return TrainingJob(data, run, reporter, validation)


def _default_checkpoint(arguments: Arguments) -> str | None:
    output = arguments["output"]
    is_file = os.path.isfile(output) or not os.path.exists(output)
    return f"{output}.checkpoint" if is_file and "scheduler" not in arguments else None


def _save_trained(
    model: FittedModel, rows: int, arguments: Arguments, reporter: Reporter, started: float
) -> None:
    summary.report_model(model, reporter)
    model_file.save(model, arguments["output"])
    done = f"learned {rows:,} rows in {time.monotonic() - started:.2f} s"
    reporter.note(f"{done}; saved {arguments['output']}")


def _loss(arguments: Arguments) -> Loss:
    return LOSSES[arguments["loss"] or "logistic"]


def _outcome(model: FittedModel, rows: int, seconds: float) -> dict[str, float | None]:
    return {
        "rows": rows,
        "seconds": round(seconds, 3),
        f"progressive_{model.spec.loss.key}": model.log.history[0] if rows else None,
        "nonzero_weights": model.nonzero_weights,
    }


def _resume(job: TrainingJob, arguments: Arguments) -> dispatch.TrainingResult:
    model = model_file.load(arguments["resume"])
    model.learner_to_resume()
    _refuse_conflicts(arguments, model.spec)
    given = {name: value for name, value in arguments.items() if name in FIELDS}
    resume.resumed_spec(model.spec, model.log, given)  # refuses, even with nothing new
    files = job.data.source
    if not arguments["repeat"]:
        files = fingerprints.new_files(files, model.log, job.reporter)
    if not files:
        job.reporter.note("there is nothing new to learn")
        return dispatch.TrainingResult(model, 0)
    return dispatch.train_more(replace(job, data=replace(job.data, source=files)), model, given)


def _refuse_conflicts(arguments: Arguments, spec: ModelSpec) -> None:
    for name, had in ("loss", spec.loss.name), ("label", spec.featurizer.label):
        given = arguments[name]
        if given and had and fold(given) != fold(had):
            raise OptionError(
                f"--{name} {given} conflicts with the model, which has {had}; leave it out"
            )
