"""Measure fastlogreg beside its peers, and print the table.

A round runs both sides of every row once, and rows that need the same run share it. The side that
goes first alternates between rounds. A ratio is the median of the rounds' ratios.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import median

from bench.files import parse_arguments
from bench.matrix import Row, matrix
from bench.measure import Result, new_round, typical
from bench.report import add_only, duration, machine, number, print_table, progress, spread
from bench.targets import Faster

ROWS = 10_000_000
WARM_UP_ROWS = 100_000
NEVER_WARM = "first-run"
HEADER = [
    *("work", "peer", "our time", "peer's time", "ratio", "target", "met"),
    *("test loss, ours / peer's", "peak MB, ours / peer's"),
]

Runs = dict[tuple[str, str], list[Result]]  # by a row's name and side


def attempt(name: str, measure: Callable[[], Result]) -> Result | None:
    """Measure one side; one that fails is reported, and does not cost the rest of the table."""
    try:
        result = measure()
    except Exception as error:
        progress(f"{name} failed: {error!r}")
        return None
    progress(f"{name}: {duration(result.seconds)}")
    return result


def warm_up(names: Sequence[str]) -> None:
    """Run our side of each row on a short log, so that nothing compiles while it is timed."""
    rows = matrix(WARM_UP_ROWS)
    for name in names:
        if name != NEVER_WARM:
            attempt(f"warm-up, {name}", rows[name].ours)


def measure_rounds(rows: Sequence[Row], sides: Sequence[str], repeats: int) -> tuple[Runs, bool]:
    """Every round's results, and whether any run failed."""
    runs: Runs = defaultdict(list)
    failed = set()
    for index in range(repeats):
        new_round()
        for row in rows:
            for side in reversed(sides) if index % 2 else sides:
                if (key := (row.name, side)) in failed:
                    continue
                if result := attempt(f"round {index + 1}, {row.name}, {side}", getattr(row, side)):
                    runs[key].append(result)
                else:
                    failed.add(key)
                    runs[key].clear()
    return runs, bool(failed)


def cells(row: Row, runs: Runs) -> list[str]:
    both = runs[row.name, "ours"], runs[row.name, "peer"]
    sides = [typical(side) if side else None for side in both]
    ratios, met = [], "-"
    if all(sides):
        ratios = list(map((row.target or Faster(1)).ratio, *both))
        if row.target:
            met = "yes" if row.target.met(median(ratios), *sides) else "**no**"
    return [
        row.work,
        row.peer_name,
        *(duration(side.seconds) if side else "-" for side in sides),
        spread(ratios) if ratios else "-",
        str(row.target or "-"),
        met,
        " / ".join(number(side and side.loss, ".5f") for side in sides),
        " / ".join(number(side and side.megabytes, ".0f") for side in sides),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, matrix(ROWS))
    parser.add_argument("--rows", type=int, default=ROWS, help="length of the main log")
    parser.add_argument("--repeats", type=int, default=3, help="number of rounds")
    parser.add_argument("--side", choices=["ours", "peer"], help="measure one side only")
    arguments = parse_arguments(parser)

    sides = [arguments.side] if arguments.side else ["ours", "peer"]
    if "ours" in sides:
        warm_up(arguments.only)
    rows = [matrix(arguments.rows)[name] for name in arguments.only]
    runs, failed = measure_rounds(rows, sides, arguments.repeats)
    print_table(HEADER, [cells(row, runs) for row in rows])
    print(
        f"\n{arguments.rows:,} rows unless a row says otherwise; rounds: {arguments.repeats}."
        " For frames and matrices, memory is the rise during the call.",
        machine("numba", "pyarrow", "vowpalwabbit", "scikit-learn"),
    )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
