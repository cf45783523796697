"""What each command does: check the output, call a job, print its result."""

from typing import Any

from fastlogreg import dispatch
from fastlogreg.cli.arguments import Arguments, check_output_of, data_in, refuse_cluster
from fastlogreg.cli.printing import (
    Rows,
    print_facts,
    print_json,
    print_rows,
    print_table,
    write_table,
)
from fastlogreg.cli.training import train, tune
from fastlogreg.inspection.info import information
from fastlogreg.options import RunOptions
from fastlogreg.persistence import model_file
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.evaluation import EvaluationOptions
from fastlogreg.scoring.prediction import OutputColumns

MOST_FILES, END_FILES = 10, 3  # that `info` lists: all of a few, or those at each end
LATEST_EPOCHS = 5


def predict(arguments: Arguments, reporter: Reporter) -> None:
    """Score rows into a file or onto standard output."""
    model = model_file.load(arguments["model"]).for_scoring()
    data = data_in(arguments, "data")
    output = None if arguments["output"] == "-" else arguments["output"]
    run = RunOptions.of(arguments)
    check_output_of(arguments | {"output": output if run.scheduler is None else None}, data)
    columns = OutputColumns(arguments["keep"] or [], arguments["score_column"])
    rows = dispatch.predict_to(model, data.source, output, columns, run, reporter)
    if output:
        reporter.note(f"scored {rows:,} rows; saved {output}")


def evaluate(arguments: Arguments, reporter: Reporter) -> None:
    """Print a model's metrics on labelled rows."""
    options = EvaluationOptions(*map(arguments.get, EvaluationOptions._fields))
    model = model_file.load(arguments["model"]).for_scoring()
    data = data_in(arguments, "data")
    check_output_of(arguments, data)
    result = dispatch.evaluate(model, data, RunOptions.of(arguments), reporter, options).result()
    if arguments["json"]:
        return print_json(result)
    slices, by = result.pop("slices", []), result.pop("by", None)
    print_facts(result)
    if by:
        print()
        print_table(slices)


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
        rows = found = ranking.top_features(
            model, top, arguments["order"], arguments["min_count"], arguments["ranking"]
        )
        columns = list(ranking.FeatureRow.__annotations__)
        shown = [
            {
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
        print_json(rows)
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
    ranking = arguments["ranking"]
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
    curve = refit.size_curve(model, validation, run, reporter, ranking, small) if validation else []
    model_file.save(small, arguments["output"])
    done = f"kept {small.nonzero_weights:,} of {model.nonzero_weights:,} weights"
    if model.pairs:
        done += f" and {small.n_vectors:,} of {model.n_vectors:,} vectors"
    reporter.note(f"{done}; saved {arguments['output']}")
    print_rows(curve, arguments["json"])


def report(arguments: Arguments, reporter: Reporter) -> None:
    """Write a model's HTML report."""
    from fastlogreg.viz.report import write_report

    refuse_cluster(arguments)
    model = model_file.load(arguments["model"])
    validation = data_in(arguments, "validation")
    check_output_of(arguments, validation)
    run = RunOptions.of(arguments)
    write_report(model, arguments["output"], validation, run, reporter, arguments["ranking"])


def export(arguments: Arguments, reporter: Reporter) -> None:
    """Write a model's weights and encoding as JSON."""
    from fastlogreg.persistence.export import export

    model = model_file.load(arguments["model"])
    check_output_of(arguments)
    export(model, arguments["output"])


def info(arguments: Arguments, reporter: Reporter) -> None:
    """Print what a model was trained on, and how."""
    model = model_file.load(arguments["model"])
    check_output_of(arguments)
    facts = information(model)
    if arguments["json"]:
        return print_json(facts)
    print_facts(_in_brief(facts))
    for line in model.spec.featurizer.summary():
        print_facts({"columns": line})


def _in_brief(facts: dict[str, Any]) -> dict[str, Any]:
    """Long lists are cut short. What is empty, or is about the columns, is left out."""
    files = [entry["name"] for entry in facts["files"]]
    if len(files) > MOST_FILES:
        files[END_FILES:-END_FILES] = [f"{len(files) - 2 * END_FILES:,} more"]
    brief = facts | {
        "files": files,
        "settings": {name: value for name, value in facts["settings"].items() if value is not None},
        "history": facts["history"][-LATEST_EPOCHS:],
        "validation_history": facts["validation_history"][-LATEST_EPOCHS:],
    }
    for name in "columns", "crosses", "not_features":
        del brief[name]
    return {name: value for name, value in brief.items() if value not in (None, [], {})}


BY_NAME = {
    command.__name__: command
    for command in (train, predict, evaluate, features, select, tune, report, export, info)
}
