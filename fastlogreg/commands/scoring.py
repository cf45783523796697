"""The commands that use a model on rows: `predict`, `evaluate` and `compare`."""

import time

from fastlogreg import dispatch
from fastlogreg.commands.arguments import Arguments, check_output_of, data_in
from fastlogreg.options import RunOptions
from fastlogreg.options.values import names
from fastlogreg.persistence import model_file
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.evaluation import Result
from fastlogreg.scoring.score_columns import OutputColumns
from fastlogreg.scoring.scored_rows import EvaluationOptions, ScoringJob


def predict(arguments: Arguments, reporter: Reporter) -> Result:
    """Score rows into a file or onto standard output."""
    started, run = time.monotonic(), RunOptions.of(arguments)
    model = model_file.load(arguments["model"]).for_scoring()
    data = data_in(arguments, "data")
    output = None if arguments["output"] == "-" else arguments["output"]
    check_output_of(arguments | {"output": output if run.scheduler is None else None}, data)
    keep = names(arguments["keep"] or ())
    columns = OutputColumns(keep, arguments["score_column"], arguments["top"])
    rows = dispatch.predict_to(model, data.source, output, columns, run, reporter)
    if output:
        reporter.note(f"scored {rows:,} rows; saved {output}")
    return {"rows": rows, "seconds": round(time.monotonic() - started, 3)}


def evaluate(arguments: Arguments, reporter: Reporter) -> Result:
    """A model's metrics on labelled rows."""
    model = model_file.load(arguments["model"]).for_scoring()
    return dispatch.evaluate(model, _job(arguments, reporter)).result()


def compare(arguments: Arguments, reporter: Reporter) -> Result:
    """Two models' metrics on the same rows, and the difference of their losses."""
    old, new = (model_file.load(arguments[name]).for_scoring() for name in ("old", "new"))
    return dispatch.compare(old, new, _job(arguments, reporter)).result()


def _job(arguments: Arguments, reporter: Reporter) -> ScoringJob:
    data = data_in(arguments, "data")
    check_output_of(arguments, data)
    return ScoringJob(data, RunOptions.of(arguments), reporter, EvaluationOptions.of(arguments))
