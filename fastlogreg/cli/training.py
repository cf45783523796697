"""The commands that train: `train`, which also resumes, and `tune`."""

import os
import time
from typing import Any

from fastlogreg import dispatch
from fastlogreg.cli.arguments import Arguments, check_output_of, data_in, refuse_cluster
from fastlogreg.cli.printing import print_json, print_rows
from fastlogreg.errors import OptionError
from fastlogreg.io.headers import fold
from fastlogreg.models.losses import LOSSES, Loss
from fastlogreg.models.model import Model, ModelSpec
from fastlogreg.options import FIELDS, TUNABLE, RunOptions, Settings
from fastlogreg.persistence import model_file
from fastlogreg.runtime.outputs import remove
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training import fingerprints, resume, summary
from fastlogreg.training.job import Training
from fastlogreg.training.state import Blueprint


def train(arguments: Arguments, reporter: Reporter) -> None:
    started = time.monotonic()
    training = _training(arguments, reporter)
    if arguments["resume"]:
        model = _resume(training, arguments)
    else:
        start = Blueprint(_loss(arguments), Settings.of(arguments))
        model = dispatch.model_of(dispatch.train(training, start))
    if training.rows:
        _save_trained(model, training, arguments, started)
        if training.run.checkpoint not in (None, arguments["output"]):
            remove(training.run.checkpoint)
    elif arguments["resume"] != arguments["output"]:
        model_file.save(model, arguments["output"])
    if arguments["json"]:
        print_json(_outcome(model, training.rows, time.monotonic() - started))


def tune(arguments: Arguments, reporter: Reporter) -> None:
    refuse_cluster(arguments)
    started = time.monotonic()
    training = _training(arguments, reporter)
    grid = {name: arguments.pop(name) for name in TUNABLE if name in arguments}
    session = training.tune(_loss(arguments), Settings.of(arguments), grid)
    _save_trained(session.model(), training, arguments, started)
    print_rows(training.ranking, arguments["json"])


def _training(arguments: Arguments, reporter: Reporter) -> Training:
    if not arguments["label"] and not arguments.get("resume"):
        raise OptionError("name the label column with --label")
    data = data_in(arguments, "data")
    validation = data_in(arguments, "validation")
    check_output_of(arguments, data, validation)
    run = RunOptions.of({"checkpoint": _default_checkpoint(arguments)} | arguments)
    return Training(data, run, reporter, validation)


def _default_checkpoint(arguments: Arguments) -> str | None:
    output = arguments["output"]
    is_file = os.path.isfile(output) or not os.path.exists(output)
    return f"{output}.checkpoint" if is_file and "scheduler" not in arguments else None


def _save_trained(model: Model, training: Training, arguments: Arguments, started: float) -> None:
    summary.report_training(model, training.reporter)
    model_file.save(model, arguments["output"])
    done = f"learned {training.rows:,} rows in {time.monotonic() - started:.2f} s"
    training.reporter.note(f"{done}; saved {arguments['output']}")


def _loss(arguments: Arguments) -> Loss:
    return LOSSES[arguments["loss"] or "logistic"]


def _outcome(model: Model, rows: int, seconds: float) -> dict[str, Any]:
    loss = "progressive_log_loss" if model.spec.is_logistic else "progressive_loss"
    return {
        "rows": rows,
        "seconds": round(seconds, 3),
        loss: model.record.history[0] if rows else None,
        "nonzero_weights": model.nonzero_weights,
    }


def _resume(training: Training, arguments: Arguments) -> Model:
    model = model_file.load(arguments["resume"])
    model.check_resumable()
    _refuse_conflicts(arguments, model.spec)
    given = {name: value for name, value in arguments.items() if name in FIELDS}
    resume.resumed_settings(model.spec, model.record, given)  # refuses, even with nothing new
    data = training.data
    if not arguments["repeat"]:
        data.source = fingerprints.new_files(data.source, model.record, training.reporter)
    if not data.source:
        training.reporter.note("there is nothing new to learn")
        return model
    trained = dispatch.resumable(model, training.run)
    del model  # a session has copied its arrays
    return dispatch.model_of(dispatch.resume(training, trained, given))


def _refuse_conflicts(arguments: Arguments, spec: ModelSpec) -> None:
    for name, had in ("loss", spec.loss.name), ("label", spec.label):
        given = arguments[name]
        if given and had and fold(given) != fold(had):
            raise OptionError(
                f"--{name} {given} conflicts with the model, which has {had}; leave it out"
            )
