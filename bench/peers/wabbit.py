"""Vowpal Wabbit, fed its own text format. Converting to it is not counted."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench.files import bin_integers, cached, column_tag
from bench.measure import Result, model_path, once_a_round, python, scratch
from bench.synthetic import Log

# Its default update rule and rate gave a lower loss on 10M rows than --adaptive or --ftrl did.
COMMON = ("--loss_function", "logistic", "--example_queue_limit", "1024")
ALL_PAIRS = ("-q", "ff", "-l", "0.25")  # the best of 0.1, 0.25 and 0.5 on 1M rows
BFGS = ("--bfgs", "--l2", "1", "--predict_only_model")


def command(*arguments: object) -> Result:
    return python("-m", "vowpalwabbit", *COMMON, *arguments)


def fit(model: Path, *arguments: object) -> Result:
    return command("-b", 22, "--quiet", "--holdout_off", "-f", model, *arguments)


def loss(model: Path, data: Path) -> float:
    output = command("-t", "--predict_only_model", "-i", model, "-d", data).stderr
    return float(re.findall(r"average loss = (\S+)", output)[0])


def passes(count: int) -> tuple[str, ...]:
    """Options for several passes, the first of which builds a new cache."""
    return "--passes", str(count), "-k", "--cache_file", str(scratch() / "passes.cache")


@once_a_round
def train(log: Log, *options: str) -> Result:
    model = model_path("vw", log, *options)
    return replace(fit(model, "-d", log.file("vw"), *options), loss=_test_loss(log, model))


def train_from_cache(log: Log) -> Result:
    """Train from its binary cache, built beforehand."""
    model = model_path("vw", log, "cache")
    # The text is not read once the cache exists, but without -d the Python launcher learns nothing.
    run = partial(fit, model, "-d", log.file("vw"), "--cache_file")
    return replace(run(cached(f"{log.name}.vwcache", run)), loss=_test_loss(log, model))


@once_a_round
def predict(log: Log) -> Result:
    model, scores = _model(log), scratch() / "scores.txt"
    options = "--quiet", "--link", "logistic", "-p", scores
    result = command("-t", "-i", model, "-d", log.file("vw"), *options)
    scores.unlink()
    return replace(result, loss=_test_loss(log, model))


def row_scorer(log: Log) -> Callable[[Mapping[str, object]], float]:
    """A function from a row, with its columns in the log's order, to a probability."""
    from vowpalwabbit import Workspace

    options = ["--quiet", "-t", "--link", "logistic", "-i", str(_model(log))]
    predict_line = Workspace(arg_list=options).predict
    tags = [column_tag(index) for index in range(log.counts + log.categories)]
    binned = cache(lambda count: str(int(bin_integers(np.array(count)))))

    def score(row: Mapping[str, object]) -> float:
        features = [
            tag + (value if type(value) is str else binned(value))
            for tag, value in zip(tags, row.values(), strict=True)
            if value is not None
        ]
        return predict_line("|f " + " ".join(features))

    return score


def _model(log: Log) -> Path:
    if not (path := model_path("vw", log)).exists():
        train(log)
    return path


@cache
def _test_loss(log: Log, model: Path) -> float:
    return loss(model, log.held_out().file("vw"))
