"""What each command does: check the output, call a job, print its result."""

import contextlib
from collections.abc import Mapping
from typing import Any

from fastlogreg.cli.printing import (
    Rows,
    print_facts,
    print_result,
    print_rows,
    print_table,
    write_table,
)
from fastlogreg.cli.requirement import check_requirement
from fastlogreg.commands import scoring
from fastlogreg.commands.arguments import Arguments, check_output_of, data_in, refuse_cluster
from fastlogreg.errors import OptionError
from fastlogreg.inspection.info import information
from fastlogreg.options import RunOptions
from fastlogreg.persistence import model_file
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.scored_rows import ScoringJob
from fastlogreg.training.changes.change_summary import change_lines

MOST_FILES, END_FILES = 10, 3  # that `info` lists: all of a few, or those at each end
LATEST_EPOCHS = 5


def train(arguments: Arguments, reporter: Reporter) -> None:
    """Train a new model or resume one, and save it."""
    from fastlogreg.commands import training

    result = training.train(arguments, reporter)
    if arguments["json"]:
        print_result(result, reporter)


def tune(arguments: Arguments, reporter: Reporter) -> None:
    """Train a grid of candidates, save the best, and print their ranking."""
    from fastlogreg.commands import training

    print_rows(training.tune(arguments, reporter), arguments["json"], reporter)


def predict(arguments: Arguments, reporter: Reporter) -> None:
    """Score rows into a file or onto standard output."""
    if arguments["json"] and arguments["output"] in (None, "-"):
        raise OptionError("--json needs standard output, so name a file for the scores with -o")
    result = scoring.predict(arguments, reporter)
    if arguments["json"]:
        print_result(result, reporter)


def evaluate(arguments: Arguments, reporter: Reporter) -> None:
    """Print a model's metrics on labelled rows."""
    result = scoring.evaluate(arguments, reporter)
    if arguments["json"]:
        return print_result(result, reporter)
    print_facts(_figures(result))
    _print_tables(result)


def compare(arguments: Arguments, reporter: Reporter) -> None:
    """Print two models' metrics and the difference of their losses, and apply `--require`."""
    result = scoring.compare(arguments, reporter)
    # The exit status is the gate, even if nobody reads all that is printed.
    with contextlib.suppress(BrokenPipeError):
        if arguments["json"]:
            print_result(result, reporter)
        else:
            _print_comparison(result)
    check_requirement(arguments["require"], result)


def _print_comparison(result: Mapping[str, Any]) -> None:
    print_table([{"model": name} | _figures(result[name]) for name in ("old", "new")])
    print()
    print_facts({name: result[name] for name in ("difference", "low", "high", "verdict")})
    _, loss, *_ = result["old"]
    slices = result.get("slices", [])
    _print_tables({"slices": [s | {"old": s["old"][loss], "new": s["new"][loss]} for s in slices]})


def _figures(result: Mapping[str, object]) -> dict[str, object]:
    return {name: own for name, own in result.items() if not isinstance(own, list | str)}


def _print_tables(result: Mapping[str, object]) -> None:
    for name in "classes", "slices":
        if isinstance(rows := result.get(name), list) and rows:
            print()
            print_table(rows)


def features(arguments: Arguments, reporter: Reporter) -> None:
    """List a model's weights, or its columns or their pairs by importance."""
    from fastlogreg.inspection import importance, pairs, ranking

    model, top = model_file.load(arguments["model"]), arguments["top"]
    check_output_of(arguments)
    rows: Rows
    shown: Rows
    if arguments["by_column"]:
        rows = shown = importance.column_importance(model)[:top]
        columns = list(importance.ImportanceRow.__annotations__)
    elif arguments["pairs"]:
        rows = shown = pairs.pair_importance(model)[: 20 if top is None else top]
        columns = list(pairs.PairRow.__annotations__)
    else:
        top = 20 if top is None else top
        order, min_count = arguments["order"] or "largest", arguments["min_count"] or 0
        classes = arguments["of_class"], arguments["by_class"]
        found = ranking.top_features(model, top, order, min_count, _ranking(arguments), *classes)
        rows, columns = found, ranking.feature_columns(model)
        shown = [
            {
                **({"class": str(row["class"])} if "class" in row else {}),
                "feature": ranking.phrase(row),
                "weight": row["weight"],
                "rows": row["count"],
                "effect": row["effect"],
            }
            for row in found
        ]
    if arguments["output"]:
        write_table(rows, columns, arguments["output"])
    if arguments["json"]:
        print_rows(rows, True, reporter)
    elif not arguments["output"]:
        print_table(shown)


def select(arguments: Arguments, reporter: Reporter) -> None:
    """Save a model with fewer weights, and print the loss at other sizes if asked."""
    from fastlogreg.inspection import refit, selection

    refuse_cluster(arguments)
    model, run = model_file.load(arguments["model"]), RunOptions.of(arguments)
    refit_data = data_in(arguments, "refit")
    validation = data_in(arguments, "validation")
    check_output_of(arguments, refit_data, validation)
    ranking = _ranking(arguments)
    criteria = selection.Criteria(
        arguments["top"],
        arguments["min_weight"],
        arguments["keep_columns"],
        ranking,
        arguments["vectors"],
    )
    if refit_data:
        small = refit.refit(model, criteria, refit_data, run, reporter)
    else:
        small = selection.select(model, criteria)
    job = validation and ScoringJob(validation, run, reporter)
    curve = refit.size_curve(model, job, ranking, small) if job else []
    model_file.save(small, arguments["output"])
    done = f"kept {small.nonzero_weights:,} of {model.nonzero_weights:,} weights"
    if model.pairs:
        done += f" and {small.n_vectors:,} of {model.n_vectors:,} vectors"
    reporter.note(f"{done}; saved {arguments['output']}")
    print_rows(curve, arguments["json"], reporter)


def report(arguments: Arguments, reporter: Reporter) -> None:
    """Write a model's HTML report."""
    from fastlogreg.viz.report import write_report

    refuse_cluster(arguments)
    model = model_file.load(arguments["model"])
    validation = data_in(arguments, "validation")
    check_output_of(arguments, validation)
    job = validation and ScoringJob(validation, RunOptions.of(arguments), reporter)
    write_report(model, arguments["output"], job, _ranking(arguments))
    reporter.note(f"saved {arguments['output']}")


def export(arguments: Arguments, reporter: Reporter) -> None:
    """Write a model's weights and encoding as JSON."""
    from fastlogreg.persistence.export import export
    from fastlogreg.persistence.worked_rows import USUAL_ROWS, worked_rows

    refuse_cluster(arguments)
    model, data = model_file.load(arguments["model"]), data_in(arguments, "data")
    check_output_of(arguments, data)
    rows, run = arguments["rows"] or USUAL_ROWS, RunOptions.of(arguments)
    tests = worked_rows(model, data.source, rows, run, reporter) if data else []
    export(model, arguments["output"], tests)


def info(arguments: Arguments, reporter: Reporter) -> None:
    """Print what a model was trained on, and how."""
    model = model_file.load(arguments["model"])
    check_output_of(arguments)
    facts = information(model)
    if arguments["json"]:
        return print_result(facts, reporter)
    print_facts(_in_brief(facts))
    for line in model.spec.featurizer.summary():
        print_facts({"columns": line})
    for change, line in change_lines(model.log.changes):
        print_facts({"changes": f"{change.time}, after {change.rows:,} rows: {line}"})


def _ranking(arguments: Arguments) -> str:
    return arguments["ranking"] or "effect"


def _in_brief(facts: dict[str, Any]) -> dict[str, Any]:
    """The facts with long lists cut short, and without what is empty or about the columns."""
    files = [entry["name"] for entry in facts["files"]]
    if len(files) > MOST_FILES:
        files[END_FILES:-END_FILES] = [f"{len(files) - 2 * END_FILES:,} more"]
    brief = facts | {
        "files": files,
        "settings": {name: value for name, value in facts["settings"].items() if value is not None},
        "history": facts["history"][-LATEST_EPOCHS:],
        "validation_history": facts["validation_history"][-LATEST_EPOCHS:],
    }
    for name in "columns", "crosses", "not_features", "changes":
        del brief[name]
    return {name: value for name, value in brief.items() if value not in (None, [], {})}


BY_NAME = {
    command.__name__: command
    for command in (train, predict, evaluate, compare, features, select, tune, report, export, info)
}
