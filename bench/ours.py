"""fastlogreg's commands, each measured as a whole process with its test loss."""

import compileall
import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from bench.files import LABEL
from bench.measure import ROOT, Result, model_path, once_a_round, python, scratch
from bench.synthetic import Log


def command(*arguments: object, **how: Any) -> Result:
    """Measure ``fastlogreg ARGUMENTS``."""
    _write_bytecode()
    return python("-m", "fastlogreg", *arguments, **how)


@cache
def _write_bytecode() -> None:
    """As installing does. A checkout has none under PYTHONDONTWRITEBYTECODE."""
    compileall.compile_dir(ROOT / "fastlogreg", quiet=1)


@once_a_round
def train(log: Log, kind: str, *options: str, verb: str = "train") -> Result:
    model = model_path("fastlogreg", log, kind, *options)
    result = command(verb, log.file(kind), "--label", LABEL, "-o", model, *options)
    return replace(result, loss=_test_loss(log, model))


@once_a_round
def predict(log: Log, kind: str, output: str) -> Result:
    """Score the log, keeping one column."""
    model, scores = default_model(log), scratch() / f"scores.{output}"
    result = command("predict", model, log.file(kind), "-o", scores, "--keep", "C1")
    scores.unlink()
    return replace(result, loss=_test_loss(log, model))


@once_a_round
def evaluate(log: Log, kind: str) -> Result:
    model = default_model(log)
    return replace(command("evaluate", model, log.file(kind)), loss=_test_loss(log, model))


@once_a_round
def with_model(log: Log, verb: str, *options: object) -> Result:
    """A command that writes something else from the log's model."""
    (output := scratch() / f"{verb}.out").unlink(missing_ok=True)
    result = command(verb, default_model(log), *options, "-o", output)
    return replace(result, loss=_test_loss.__wrapped__(log, output)) if verb == "select" else result


def first_run(log: Log) -> Result:
    """Train with nothing compiled yet."""
    with tempfile.TemporaryDirectory(dir=scratch()) as empty:
        arguments = log.file("csv"), "--label", LABEL, "-o", scratch() / "first.model"
        return command("train", *arguments, env={"NUMBA_CACHE_DIR": empty})


def default_model(log: Log) -> Path:
    """The model that default options learn from the log."""
    if not (path := model_path("fastlogreg", log, "csv")).exists():
        train(log, "csv")
    return path


@cache
def _test_loss(log: Log, model: Path) -> float:
    result = command("evaluate", model, log.held_out().file("csv"), "--json")
    return json.loads(result.output)["log_loss"]
