"""What each feature costs through the command, a script and the estimator.

The log has another shape than the one that the defaults were tuned on. A round runs everything
once, so that the machine's changes of speed touch all features alike.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import fastlogreg
from bench import ours
from bench.files import LABEL, WRITERS, cached, parse_arguments
from bench.measure import Result, call, python, scratch
from bench.report import add_only, duration, machine, print_table, progress
from bench.synthetic import Log
from fastlogreg.options import flag_of

FEW_ROWS = 1000
COUNTS, CATEGORIES = 4, 14
WEEK_SECONDS = 7 * 86400
CLASSES, VECTOR, TITLE_WORDS = 20, 16, 6
Options = dict[str, Any]

# Each feature's options, and the extra column that it reads.
FEATURES: dict[str, tuple[Options, str]] = {
    "plain": ({}, ""),
    "cross": ({"crosses": ["C6:C9"]}, ""),
    "three-tags": ({"multi_valued": {"tags": "|"}}, "tags"),
    "weighted-list": ({"multi_valued": {"scores": "|"}, "weighted": {"scores": ":"}}, "scores"),
    "six-words": ({"words": ["title"]}, "title"),
    "vector": ({}, "vector"),
    "iso-times": ({}, "time"),
    "time-format": ({"time_format": {"hour": "%y%m%d%H"}}, "hour"),
    "prices": ({}, "price"),
    "row-weights": ({"weight_column": "weight"}, "weight"),
    "impressions": ({"impressions_column": "shown"}, "shown"),
    "offset": ({"offset_column": "offset"}, "offset"),
    "half-life": ({"half_life": 10_000}, ""),
    "fm": ({"interactions": "fm", "epochs": 1}, ""),
    "fwfm": ({"interactions": "fwfm", "epochs": 1}, ""),
    "ffm": ({"interactions": "ffm", "epochs": 1}, ""),
    "interactions-auto": ({"interactions": "auto"}, ""),
    "20-classes": ({"multiclass": True}, "class"),
}


def extras(table: pa.Table, rng: np.random.Generator) -> dict[str, pa.Array]:
    """A column for each feature that needs one."""
    rows, join = len(table), pc.binary_join_element_wise

    def texts(values: np.ndarray) -> pa.Array:
        return pa.array(values).cast(pa.string())

    time = pa.array(rng.integers(WEEK_SECONDS, size=rows), pa.timestamp("s"))
    tags = [table[name].fill_null("none") for name in ("C1", "C2", "C5")]
    words = (join("w", texts(rng.zipf(1.3, rows) % 50_000), "") for _ in range(TITLE_WORDS))
    vectors = rng.normal(size=rows * VECTOR).astype(np.float32)
    classes = pd.util.hash_array(tags[1].to_numpy(zero_copy_only=False)) % CLASSES
    return {
        "tags": join(*tags, "|"),
        "scores": join(*(join(tag, texts(rng.random(rows).round(2)), ":") for tag in tags), "|"),
        "title": join(*words, " "),
        "vector": pa.FixedSizeListArray.from_arrays(vectors, VECTOR),
        "time": time,
        "hour": pc.strftime(time, "%y%m%d%H"),
        "price": join("$", texts(rng.lognormal(3, 1, rows).round(2)), ""),
        "weight": pa.array(rng.integers(1, 10, rows)),
        "shown": pa.array(rng.integers(1, 10, rows)),
        "offset": pa.array(rng.normal(0, 0.1, rows).round(4)),
        "class": texts((classes.astype(int) + rng.poisson(2, rows)) % CLASSES),
    }


def file_of(rows: int, extra: str) -> Path:
    """The log with one extra column, as CSV; or as Parquet, for a column that CSV cannot hold."""
    log = Log(rows, seed=7, counts=COUNTS, categories=CATEGORIES)
    kind = "parquet" if extra == "vector" else "csv"

    def tables() -> Iterator[pa.Table]:
        rng = np.random.default_rng(0)
        for table in log.tables():
            column = extras(table, rng)[extra]
            if extra == "class":
                yield table.set_column(0, LABEL, column)
            else:
                yield table.append_column(extra, column)

    if not extra:
        return log.file(kind)
    return cached(f"{log.name}-{extra}.{kind}", partial(WRITERS[kind], tables()))


@cache
def frame_of(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, dtype={f"C{number}": "str" for number in range(1, CATEGORIES + 1)})


def flags(options: Options) -> Iterator[object]:
    """Python's options as the command's."""
    for name, value in options.items():
        yield flag_of(name)
        if isinstance(value, dict):
            yield from map("=".join, value.items())
        elif value is not True:
            yield from value if isinstance(value, list) else [value]


def runs_of(options: Options, data: Path) -> dict[str, Callable[[], Result]]:
    """Training and scoring through each interface. The estimator is timed in this process."""
    model, scores = scratch() / "feature.model", scratch() / "scores.csv"
    script = f"import sys, fastlogreg; fastlogreg.train(*sys.argv[1:], **{options!r})"
    estimator = fastlogreg.LogisticRegression(**options)
    train = "train", data, "--label", LABEL, "-o", model, *flags(options)
    return {
        "`train`": partial(ours.command, *train),
        "script": partial(python, "-c", script, data, LABEL, model),
        "`fit`": lambda: call(partial(estimator.fit, frame_of(data), LABEL))[0],
        "`predict`": partial(ours.command, "predict", model, data, "-o", scores),
        "`predict_proba`": lambda: call(partial(estimator.predict_proba, frame_of(data)))[0],
    }


def first_run(options: Options, data: Path) -> Result:
    """The `train` command with nothing compiled yet."""
    with tempfile.TemporaryDirectory(dir=scratch()) as empty:
        return runs_of(options, data)["`train`"](env={"NUMBA_CACHE_DIR": empty})


def with_spread(seconds: list[float]) -> str:
    """The median, and half the range as a percentage of it."""
    return f"{duration(median(seconds))} ±{np.ptp(seconds) / 2 / median(seconds):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, FEATURES)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="rounds, after one that compiles")
    parser.add_argument("--first-runs", action="store_true", help="time those too, once each")
    arguments = parse_arguments(parser)
    for rows in arguments.rows, FEW_ROWS:
        seconds = defaultdict(lambda: defaultdict(list))
        for index in range(arguments.repeats + 1):
            progress(f"{rows:,} rows, round {index}")
            for name in arguments.only:
                options, extra = FEATURES[name]
                for title, run in runs_of(options, file_of(rows, extra)).items():
                    seconds[name][title].append(run().seconds)
        figures = {
            name: {title: with_spread(own[1:]) for title, own in by_title.items()}
            for name, by_title in seconds.items()
        }
        for name in figures if rows == FEW_ROWS and arguments.first_runs else ():
            options, extra = FEATURES[name]
            figures[name]["first run"] = duration(first_run(options, file_of(rows, extra)).seconds)
        header = [f"{rows:,} rows", *figures[arguments.only[0]]]
        print_table(header, ([name, *own.values()] for name, own in figures.items()))
        print()
    print("Synthetic rows.", machine("numba", "pyarrow"))


if __name__ == "__main__":
    main()
