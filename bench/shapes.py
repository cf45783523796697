"""What training costs for each byte and cell on other shapes of data, and at ten times the size.

Each case is a whole process, and a round runs every case once. Costs leave out start-up, taken as
the time to train on 1,000 rows of the main shape in the same environment.
"""

import argparse
import itertools
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench import ours
from bench.files import LABEL, cached, files_of, parse_arguments, regroup, write_csv
from bench.measure import CommandError, Result, scratch, typical
from bench.report import add_only, machine, number, print_table, progress, spread
from bench.synthetic import Log

ROWS = 10_000_000
URL = "https://www.news.example/world/2026/03/a-long-headline-of-several-words?utm_source=feed&id="
HEADER = ["case", "rows", "columns", "MB", "seconds", "ns a byte", "ns a cell", "peak MB"]


@dataclass(frozen=True)
class Case:
    log: Log
    data: Callable[[Log], Path] = Log.file
    options: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    piped: int = 0  # if set, the file's rows go through standard input this many times


def cases(rows: int) -> dict[str, Case]:
    """Every case by name. Those with wide rows are shorter, to keep files of a like size."""
    main, part = Log(rows), Log(rows // 5)
    return {
        "main": Case(main),
        "5-columns": Case(replace(main, counts=2, categories=3)),
        "500-columns": Case(Log(rows // 20, counts=167, categories=333)),
        "floats": Case(Log(rows // 2, counts=39, categories=0), partial(rewritten, floats)),
        "urls": Case(replace(part, counts=0, categories=10), partial(rewritten, urls)),
        "2000-files": Case(part, partial(folder, 2_000)),
        "26-bits": Case(main, options=("--bits", "26")),
        "one-thread": Case(main, options=("--threads", "1")),
        "generic-cpu": Case(main, env={"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}),
        "avx2": Case(main, env={"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}),
        "400-columns": Case(Log(rows // 10, counts=133, categories=267)),
        "piped": Case(main, piped=1),
        "piped-ten-times": Case(main, piped=10),
        "10000-files": Case(main, partial(folder, 10_000)),
    }


def floats(column: pa.ChunkedArray, rng: np.random.Generator) -> pa.Array:
    """Counts as fractions of about seven digits."""
    return pc.ln(pc.add(column, 1 + rng.random(len(column)))).cast(pa.float32())


def urls(column: pa.ChunkedArray, _: np.random.Generator) -> pa.Array:
    """Ids as addresses of 100 bytes."""
    return pc.binary_join_element_wise(URL, column, "")


def rewritten(change: Callable[..., pa.Array], log: Log) -> Path:
    """The log as CSV, with every feature column changed."""

    def tables() -> Iterator[pa.Table]:
        rng = np.random.default_rng(0)
        for table in log.tables():
            features = {name: change(table[name], rng) for name in table.column_names[1:]}
            yield pa.table({LABEL: table[LABEL], **features})

    return cached(f"{log.name}-{change.__name__}.csv", partial(write_csv, tables()))


def folder(files: int, log: Log) -> Path:
    """The log as a folder of CSV files."""

    def write(path: Path) -> None:
        path.mkdir()
        for index, table in enumerate(regroup(log.tables(), max(log.rows // files, 1))):
            write_csv([table], path / f"part-{index:05}.csv")

    return cached(f"{log.name}-{files}files", write)


def train(case: Case) -> Result:
    data = case.data(case.log)
    arguments = "--label", LABEL, "-o", scratch() / "shape.model", *case.options
    if not case.piped:
        return ours.command("train", data, *arguments, env=case.env)
    # The header once, then the rows again and again, so that 100M rows need no 24 GB file.
    feed = 'head -n 1 "$0"; for _ in $(seq "$1"); do tail -n +2 "$0"; done'
    with subprocess.Popen(
        ["sh", "-c", feed, data, str(case.piped)], stdout=subprocess.PIPE
    ) as pipe:
        return ours.command("train", "-", *arguments, env=case.env, stdin=pipe.stdout)


def measure(case: Case, warms_up: bool) -> tuple[Result, Result]:
    """Start-up, and the case itself."""
    tiny = Case(Log(1_000), env=case.env)
    if warms_up:
        train(tiny)
        train(replace(case, log=replace(case.log, rows=min(case.log.rows, 2_000))))
    return train(tiny), train(case)


def cells(case: Case, rounds: list[tuple[Result, Result]]) -> list[str]:
    """The table's cells for one case."""
    start_up, result = map(typical, zip(*rounds, strict=True))
    data, copies = case.data(case.log), case.piped or 1
    size = copies * sum(file.stat().st_size for file in files_of(data))
    rows, columns = copies * case.log.rows, case.log.counts + case.log.categories
    nanoseconds = (result.seconds - start_up.seconds) * 1e9
    return [
        *(f"{count:,.0f}" for count in (rows, columns, size / 1e6)),
        spread([run.seconds for _, run in rounds]),
        *(f"{nanoseconds / count:.2f}" for count in (size, rows * columns)),
        number(result.megabytes, ".0f"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, cases(ROWS))
    parser.add_argument("--rows", type=int, default=ROWS, help="length of the main log")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each case")
    arguments = parse_arguments(parser)

    chosen = {name: cases(arguments.rows)[name] for name in arguments.only}
    rounds, failed = defaultdict(list), set()
    for index, (name, case) in itertools.product(range(arguments.repeats), chosen.items()):
        progress(f"round {index + 1}, {name}")
        try:
            rounds[name].append(measure(case, warms_up=not index))
        except CommandError as error:
            progress(str(error))
            failed.add(name)
    rows = [
        [name, *(["failed"] if name in failed else cells(case, rounds[name]))]
        for name, case in chosen.items()
    ]
    print_table(HEADER, rows)
    print(f"\n{machine('numba', 'pyarrow')}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
