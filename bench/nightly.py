"""What each feature of a nightly model costs, beside the plain command in the same run."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench import ours
from bench.files import LABEL, cached, parse_arguments, write_csv
from bench.measure import scratch, typical
from bench.report import duration, machine, print_table
from bench.synthetic import Log

EXTRAS = "tags", "time", "hour", "weight", "shown"
WEEK_SECONDS = 7 * 86400


def with_extras(log: Log) -> Path:
    """The log as CSV, with three tags, a time in two spellings, a weight and impressions."""

    def tables() -> Iterator[pa.Table]:
        rng = np.random.default_rng(0)
        for table in log.tables():
            time = pa.array(rng.integers(WEEK_SECONDS, size=len(table)), pa.timestamp("s"))
            extras = [
                pc.binary_join_element_wise(table["C1"], table["C2"], table["C5"], "|"),
                time,
                pc.strftime(time, "%y%m%d%H"),
                *(pa.array(rng.integers(1, 10, len(table))) for _ in range(2)),
            ]
            yield pa.table([*table.columns, *extras], [*table.column_names, *EXTRAS])

    return cached(f"{log.name}-extras.csv", partial(write_csv, tables()))


def groups(data: Path) -> list[dict[str, tuple[object, ...]]]:
    """Commands by name. The first of a group is the plain one."""
    model, other = scratch() / "plain.model", scratch() / "other"

    def train(*options: str, using: str = "", output: Path = other) -> tuple[object, ...]:
        ignored = ",".join(name for name in EXTRAS if name != using)
        return "train", data, "--label", LABEL, "-o", output, "--ignore", ignored, *options

    training = {
        "train": train(output=model),
        "one named cross": train("--cross", "C6:C17"),
        "a column of three tags": train("--multi-valued", "tags=|", using="tags"),
        "ISO times": train(using="time"),
        "times with a format": train("--time-format", "hour=%y%m%d%H", using="hour"),
        "row weights": train("--weight-column", "weight", using="weight"),
        "impressions": train("--impressions-column", "shown", using="shown"),
        "class weights": train("--class-weight", "1=3"),
        "negative rate": train("--negative-rate", "0.1"),
        "forgetting": train("--half-life", "10000"),
        "a checkpoint every 50 ms": train("--checkpoint-seconds", "0.05"),
        "resume": ("train", data, "--resume", model, "--repeat", "-o", other),
        "resume, skipping the file": ("train", data, "--resume", model, "-o", other),
    }
    reading = {
        "evaluate": ("evaluate", model, data),
        "by slice": ("evaluate", model, data, "--by", "C17"),
        "info": ("info", model),
        "export": ("export", model, "-o", other),
    }
    return [training, reading]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each, after a warm-up")
    arguments = parse_arguments(parser)
    rows = []
    for group in groups(with_extras(Log(arguments.rows))):
        seconds = []
        for name, command in group.items():
            runs = [ours.command(*command) for _ in range(arguments.repeats + 1)]
            seconds.append(typical(runs[1:]).seconds)
            rows.append([name, duration(seconds[-1]), f"{seconds[-1] / seconds[0]:.2f}"])
    print_table(["work", "time", "to the plain `train` or `evaluate`"], rows)
    print(f"\n{arguments.rows:,} synthetic rows as CSV.", machine("numba", "pyarrow"))


if __name__ == "__main__":
    main()
