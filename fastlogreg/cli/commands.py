"""What each command does: check the output, call a job, print its result."""

import math
import os
import time
from typing import Any

from fastlogreg import dispatch
from fastlogreg.cli.printing import print_facts, print_json, print_table, write_table
from fastlogreg.errors import OptionError
from fastlogreg.jobs import summary
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training import fingerprints, resuming
from fastlogreg.jobs.training.training import Training
from fastlogreg.learning.losses import LOSSES
from fastlogreg.model import file
from fastlogreg.model.model import Model
from fastlogreg.model.session import Session
from fastlogreg.options import FIELDS, TUNABLE, Run, Settings
from fastlogreg.sources.headers import fold
from fastlogreg.sources.paths import find_files
from fastlogreg.system.memory import avoid_huge_pages
from fastlogreg.system.outputs import check_output, remove
from fastlogreg.system.voice import Voice

TINY_BYTES = 1 << 19

Arguments = dict[str, Any]


def _refuse_cluster(arguments: Arguments) -> None:
    if "scheduler" in arguments:
        raise OptionError(
            "only train, predict and evaluate run on a cluster; leave out --scheduler"
        )


def _data(arguments: Arguments, name: str) -> Any:
    return arguments.get(name) and Data(find_files(arguments[name]), arguments.get("label"))


def _check_output(arguments: Arguments, *inputs: Data | None) -> None:
    paths = [each.path for data in inputs if data for each in data.source]
    check_output(arguments["output"], [*paths, arguments.get("model", "")])


def _training(arguments: Arguments, voice: Voice) -> Training:
    if not arguments["label"] and not arguments.get("resume"):
        raise OptionError("name the label column with --label")
    data = _data(arguments, "data")
    validation = _data(arguments, "validation")
    _check_output(arguments, data, validation)
    size = sum(math.inf if each.size is None else each.size for each in data.source)
    if size < TINY_BYTES and not arguments.get("resume"):
        avoid_huge_pages()
    output = arguments["output"]
    is_file = os.path.isfile(output) or not os.path.exists(output)
    checkpoint = f"{output}.checkpoint" if is_file and "scheduler" not in arguments else None
    run = Run.of({"checkpoint": checkpoint} | arguments)
    return Training(data, run, voice, validation)


def _save_trained(model: Model, training: Training, arguments: Arguments, started: float) -> None:
    summary.report_training(model, training.voice)
    file.save(model, arguments["output"])
    done = f"learned {training.rows:,} rows in {time.monotonic() - started:.2f} s"
    training.voice.note(f"{done}; saved {arguments['output']}")


def train(arguments: Arguments, voice: Voice) -> None:
    started = time.monotonic()
    training = _training(arguments, voice)
    if arguments["resume"]:
        model = _resume(training, arguments)
    else:
        start = LOSSES[arguments["loss"] or "logistic"], Settings.of(arguments)
        model = dispatch.train(training, *start)
    if training.rows:
        _save_trained(model, training, arguments, started)
        if training.run.checkpoint not in (None, arguments["output"]):
            remove(training.run.checkpoint)
    elif arguments["resume"] != arguments["output"]:
        file.save(model, arguments["output"])
    if arguments["json"]:
        loss = "progressive_log_loss" if model.schema.is_logistic else "progressive_loss"
        print_json(
            {
                "rows": training.rows,
                "seconds": round(time.monotonic() - started, 3),
                loss: model.record.history[0] if training.rows else None,
                "nonzero_weights": model.nonzero_weights,
            }
        )


def _resume(training: Training, arguments: Arguments) -> Model:
    model = file.load(arguments["resume"])
    session, schema = Session.resume(model), model.schema
    for flag, given, had in (
        ("--loss", arguments["loss"], schema.loss.name),
        ("--label", arguments["label"], schema.label),
    ):
        if given and had and fold(given) != fold(had):
            raise OptionError(
                f"{flag} {given} conflicts with the model, which has {had}; leave it out"
            )
    given = {name: value for name, value in arguments.items() if name in FIELDS}
    resuming.resumed_settings(schema, model.record, given)
    if not arguments["repeat"]:
        training.data.source = fingerprints.new_files(
            training.data.source, model.record, training.voice
        )
    if not training.data.source:
        training.voice.note("there is nothing new to learn")
        return model
    if training.run.scheduler is not None:
        return dispatch.cluster().resume(training, model, given)
    del model
    training.more(session, given)
    return session.model()


def tune(arguments: Arguments, voice: Voice) -> None:
    _refuse_cluster(arguments)
    started = time.monotonic()
    training = _training(arguments, voice)
    grid = {name: arguments.pop(name) for name in TUNABLE if name in arguments}
    session = training.tune(LOSSES[arguments["loss"] or "logistic"], Settings.of(arguments), grid)
    _save_trained(session.model(), training, arguments, started)
    (print_json if arguments["json"] else print_table)(training.ranking)


def predict(arguments: Arguments, voice: Voice) -> None:
    model = file.load(arguments["model"])
    data = _data(arguments, "data")
    output = None if arguments["output"] == "-" else arguments["output"]
    run = Run.of(arguments)
    if output and run.scheduler is None:
        _check_output(arguments)
    rows = dispatch.predict_to(model, data.source, output, arguments["keep"] or [], run, voice)
    if output:
        voice.note(f"scored {rows:,} rows; saved {output}")


def evaluate(arguments: Arguments, voice: Voice) -> None:
    given = {
        name: arguments.get(name)
        for name in ("by", "positive", "weight_column", "impressions_column")
    }
    model = file.load(arguments["model"])
    data = _data(arguments, "data")
    result = dispatch.evaluate(model, data, Run.of(arguments), voice, **given).result()
    if arguments["json"]:
        return print_json(result)
    slices, by = result.pop("slices", []), result.pop("by", None)
    print_facts(result)
    if by:
        print()
        print_table(slices)


def features(arguments: Arguments, voice: Voice) -> None:
    from fastlogreg.model import naming

    model, top = file.load(arguments["model"]), arguments["top"]
    if arguments["by_column"]:
        rows = naming.column_importance(model)[:top]
        columns = ["column", "importance"]
    else:
        rows = naming.top_features(
            model, 20 if top is None else top, arguments["order"], arguments["min_count"]
        )
        columns = ["column", "value", "weight", "count"]
    if arguments["output"]:
        _check_output(arguments)
        write_table(rows, columns, arguments["output"])
    if arguments["json"]:
        print_json(rows)
    elif not arguments["output"]:
        if not arguments["by_column"]:
            rows = [
                {"feature": naming.phrase(row), "weight": row["weight"], "rows": row["count"]}
                for row in rows
            ]
        print_table(rows)


def select(arguments: Arguments, voice: Voice) -> None:
    from fastlogreg.jobs import selecting
    from fastlogreg.model import selection

    _refuse_cluster(arguments)
    model, run = file.load(arguments["model"]), Run.of(arguments)
    refit = _data(arguments, "refit")
    validation = _data(arguments, "validation")
    _check_output(arguments, refit, validation)
    small = selection.select(
        model, arguments["top"], arguments["min_weight"], arguments["keep_columns"]
    )
    small = selecting.refit(small, refit, run, voice) if refit else small
    curve = selecting.size_curve(model, validation, run, voice, small) if validation else []
    file.save(small, arguments["output"])
    done = f"kept {small.nonzero_weights:,} of {model.nonzero_weights:,} weights"
    voice.note(f"{done}; saved {arguments['output']}")
    (print_json if arguments["json"] else print_table)(curve)


def report(arguments: Arguments, voice: Voice) -> None:
    from fastlogreg.pictures.report import write_report

    _refuse_cluster(arguments)
    model = file.load(arguments["model"])
    validation = _data(arguments, "validation")
    _check_output(arguments, validation)
    write_report(model, arguments["output"], validation, Run.of(arguments), voice)


def export(arguments: Arguments, voice: Voice) -> None:
    from fastlogreg.model.export import export

    model = file.load(arguments["model"])
    _check_output(arguments)
    export(model, arguments["output"])


def info(arguments: Arguments, voice: Voice) -> None:
    model = file.load(arguments["model"])
    facts = summary.information(model)
    if arguments["json"]:
        return print_json(facts)
    files = [entry["name"] for entry in facts["files"]]
    facts["files"] = (
        files if len(files) <= 10 else [*files[:3], f"{len(files) - 6:,} more", *files[-3:]]
    )
    facts["settings"] = {
        name: value for name, value in facts["settings"].items() if value is not None
    }
    facts["history"], facts["validation_history"] = (
        facts["history"][-5:],
        facts["validation_history"][-5:],
    )
    for listed_below in "columns", "crosses", "not_features":
        del facts[listed_below]
    print_facts({name: value for name, value in facts.items() if value not in (None, [], {})})
    for line in summary.role_summary(model.schema) if model.schema.encoding else ():
        print_facts({"columns": line})
