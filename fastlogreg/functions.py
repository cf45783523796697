"""The commands as functions. With paths, they import neither scikit-learn nor pandas."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastlogreg.commands.ignored_flags import warn_of_ignored
from fastlogreg.commands.imports import importing
from fastlogreg.commands.offered_options import OFFERED, check_names
from fastlogreg.errors import OptionError
from fastlogreg.io.paths import is_paths
from fastlogreg.options import RunOptions
from fastlogreg.runtime.outputs import Place
from fastlogreg.runtime.reporter import Reporter

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastlogreg.estimators import Estimator

Paths = Place | Sequence[Place]  # files, globs, folders or URLs
Json = dict[str, Any]  # whose values the caller knows by their keys


def train(
    data: Paths,
    label: str | None = None,
    output: Place | None = None,
    *,
    validation: Paths | None = None,
    loss: str | None = None,
    resume: Place | None = None,
    repeat: bool = False,
    force: bool = False,
    **options: object,
) -> Json:
    """Train a model on files, or go on from `resume`, and save it as `output`.

    Takes the options of the model and of one run. Returns what `fastlogreg train --json` prints.
    """
    if output is None:
        raise OptionError("say where to save the model with output")
    own = {"data": data, "label": label, "output": output, "validation": validation, "loss": loss}
    resuming = {"resume": resume, "repeat": repeat, "force": force}
    return _run("training", "train", {**own, **resuming}, options)


def predict(
    model: Place,
    data: Paths,
    output: Place,
    *,
    keep: str | Sequence[str] = (),
    score_column: str | None = None,
    top: int | None = None,
    **options: object,
) -> Json:
    """Score files with a saved model, into CSV or Parquet. Returns the number of `rows`."""
    own = {"model": model, "data": data, "output": output, "keep": keep}
    return _run("scoring", "predict", {**own, "score_column": score_column, "top": top}, options)


def evaluate(
    model: Place,
    data: Paths,
    *,
    label: str | None = None,
    by: str | Sequence[str] | None = None,
    group: str | None = None,
    **options: object,
) -> Json:
    """Measure a saved model on labelled files. Returns what `fastlogreg evaluate --json` prints."""
    own = {"model": model, "data": data, "label": label, "by": by, "group": group}
    return _run("scoring", "evaluate", own, options)


def compare(
    old: "Place | Estimator",
    new: "Place | Estimator",
    X: object,
    y: "str | ArrayLike | None" = None,
    sample_weight: "ArrayLike | None" = None,
    *,
    by: str | Sequence[str] | None = None,
    group: str | None = None,
    **options: object,
) -> Json:
    """Score two models on the same rows, and say whether the new one's loss is lower.

    Each is an estimator or a saved model, and the data is as for `fit`. Returns what
    `fastlogreg compare --json` prints.
    """
    if all(map(is_paths, (old, new, X))) and isinstance(y, str | None) and sample_weight is None:
        own = {"old": old, "new": new, "data": X, "label": y, "by": by, "group": group}
        return _run("scoring", "compare", own, options)
    from fastlogreg.estimators import regressions

    return regressions.compare(old, new, X, y, sample_weight, {"by": by, "group": group, **options})


def _run(
    module: str, command: str, own: Mapping[str, object], options: Mapping[str, object]
) -> Json:
    check_names(options, OFFERED[command])
    for name in "data", "validation":
        if own.get(name) is not None and not is_paths(own[name]):
            raise OptionError(f"{name} must be paths; an estimator takes rows that are in memory")
    arguments = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in {"command": command, **own, **options}.items()
        if value is not None or name in own
    }
    reporter = Reporter(RunOptions.of(arguments).verbose)
    warn_of_ignored(command, arguments, reporter)
    with importing():
        run = getattr(import_module(f"fastlogreg.commands.{module}"), command)
    return run(arguments, reporter) | {"warnings": reporter.warnings}
