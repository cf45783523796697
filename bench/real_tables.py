"""Time and loss on two real tables as whole processes, beside LightGBM and xLearn.

xLearn runs once, with the setting of `bench.interaction_accuracy` that had the least test loss.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench import tables
from bench.files import parse_arguments
from bench.interaction_accuracy import (
    SPLIT_FILES,
    best_xlearn,
    parts_of,
    train_xlearn,
    write_xlearn_files,
)
from bench.measure import Result, python, scratch, typical
from bench.ours import command
from bench.report import machine, print_table, progress, spread


def programs(name: str) -> dict[str, Callable[[], Result]]:
    """Each one's training, with its test loss."""
    train, test = (tables.FOLDER / f"{name}-{part}.csv.gz" for part in ("train", "test"))
    model, parts = scratch() / "real.model", parts_of(name)
    best, files = best_xlearn(name, parts), write_xlearn_files(parts)

    def ours(*options: str) -> Result:
        result = command("train", train, "--label", "label", "-o", model, *options)
        figures = json.loads(command("evaluate", model, test, "--json").output)
        return replace(result, loss=figures["log_loss"])

    def lightgbm() -> Result:
        script = "-m", "bench.peers.lightgbm_trees", train, model
        return replace(python(*script), loss=float(python(*script, test).output))

    return {
        "fastlogreg": ours,
        "fastlogreg `--interactions auto`": partial(ours, "--interactions", "auto"),
        "LightGBM": lightgbm,
        f"xLearn {best[0].upper()}, tuned": partial(train_xlearn, files, parts[2], best, threads=2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="rounds, after one that compiles")
    arguments = parse_arguments(parser)
    rows = []
    for name in SPLIT_FILES:
        progress(name)
        own = programs(name)
        rounds = [[run() for run in own.values()] for _ in range(arguments.repeats + 1)]
        for program, runs in zip(own, zip(*rounds[1:], strict=True), strict=True):
            result, seconds = typical(runs), spread([run.seconds for run in runs])
            rows.append([name, program, seconds, f"{result.loss:.4f}", f"{result.megabytes:.0f}"])
    print_table(["table", "program", "seconds", "test loss", "peak MB"], rows)
    print(f"\n{machine('numba', 'lightgbm', 'xlearn')}")


if __name__ == "__main__":
    main()
