"""A whole Python script beside the command that does the same, in interleaved pairs."""

import argparse

from bench import ours
from bench.files import LABEL, parse_arguments
from bench.measure import python, scratch, typical
from bench.report import duration, machine, print_table, spread
from bench.synthetic import Log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="pairs of runs, after a warm-up")
    arguments = parse_arguments(parser)
    log, model, out = Log(arguments.rows).file(), scratch() / "script.model", scratch() / "out.csv"
    few = Log(1000).file()
    works = {
        f"train on {arguments.rows:,} rows": (
            ("train", log, "--label", LABEL, "-o", model),
            ("train", log, LABEL, model),
        ),
        "score 1,000 rows": (("predict", model, few, "-o", out), ("predict", model, few, out)),
        f"evaluate {arguments.rows:,} rows": (("evaluate", model, log),) * 2,
    }
    rows = []
    for name, (command, (function, *given)) in works.items():
        script = f"import sys, fastlogreg; fastlogreg.{function}(*sys.argv[1:])"
        pairs = [
            (ours.command(*command), python("-c", script, *given))
            for _ in range(arguments.repeats + 1)
        ]
        first, second = (typical(runs).seconds for runs in zip(*pairs[1:], strict=True))
        ratios = [script.seconds / command.seconds for command, script in pairs[1:]]
        rows.append([name, duration(first), duration(second), spread(ratios)])
    print_table(["work", "command", "script", "ratio"], rows)
    print("\nSynthetic rows as CSV.", machine("numba", "pyarrow"))


if __name__ == "__main__":
    main()
