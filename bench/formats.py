"""Training from JSON lines, ORC and Arrow files, beside what pyarrow alone takes to stream them.

The target is 1.3 times pyarrow's time, plus ours on the same rows in memory, in under 600 MB.
Each time is of a whole process; that in memory is a `fit` and the command line's start-up.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.orc

from bench import ours
from bench.files import LABEL, cached, parse_arguments, regroup
from bench.measure import Result, python, scratch, typical
from bench.report import duration, machine, print_table, progress, spread
from bench.synthetic import Log

ALLOWANCE = 1.3
MOST_MEGABYTES = 600
HEADER = ["format", "MB", "pyarrow", "in memory", "target", "fastlogreg", "peak MB", "met"]
IN_MEMORY = f"""
import sys, time, fastlogreg, pyarrow.parquet
table = pyarrow.parquet.read_table(sys.argv[1])
fastlogreg.LogisticRegression().fit(table[:1000], {LABEL!r})
start = time.perf_counter()
fastlogreg.LogisticRegression().fit(table, {LABEL!r})
print(time.perf_counter() - start)
"""
STREAM = "import sys, pyarrow as pa, pyarrow.{}\npath = sys.argv[1]\nfor _ in {}: pass"
STREAM_JSON = STREAM.format("json", "pa.json.open_json(path)")
STREAM_ORC = STREAM.format("orc", "map((f := pa.orc.ORCFile(path)).read_stripe, range(f.nstripes))")
STREAM_IPC = STREAM.format(
    "ipc", "map((f := pa.ipc.open_file(pa.OSFile(path))).get_batch, range(f.num_record_batches))"
)


def write_json(tables: Iterable[pa.Table], path: Path) -> None:
    """Write JSON lines with no spaces, and `null` for a gap."""
    import polars

    with open(path, "wb") as file:
        for table in tables:
            polars.DataFrame(table).write_ndjson(file)


def write_orc(tables: Iterable[pa.Table], path: Path) -> None:
    """Write ORC with pyarrow's stripes and Spark's compression."""
    with pyarrow.orc.ORCWriter(path, compression="zstd") as writer:
        for table in tables:
            writer.write(table)


def write_ipc(tables: Iterable[pa.Table], path: Path, compression: str | None = None) -> None:
    """Write an Arrow file in batches of Feather's size."""
    groups = regroup(tables, 1 << 16)
    first, options = next(groups), pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(str(path), first.schema, options=options) as writer:
        for group in chain([first], groups):
            writer.write_table(group.combine_chunks())


FORMATS: dict[str, tuple[Callable[[Iterable[pa.Table], Path], None], str]] = {
    "jsonl": (write_json, STREAM_JSON),
    "orc": (write_orc, STREAM_ORC),
    "arrow": (write_ipc, STREAM_IPC),
    "feather": (partial(write_ipc, compression="lz4"), STREAM_IPC),
}


def file_of(log: Log, kind: str) -> Path:
    """The log as a cached file of one of the `FORMATS`."""
    return cached(f"{log.name}.{kind}", partial(FORMATS[kind][0], log.tables()))


def train(path: Path) -> Result:
    """Measure the command line with its default options."""
    return ours.command("train", path, "--label", LABEL, "-o", scratch() / "formats.model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=list(FORMATS))
    arguments = parse_arguments(parser)
    log, runs = Log(arguments.rows), range(arguments.runs)

    def measured(run: Callable[[], Result]) -> Result:
        return typical([run() for _ in runs])

    for kind in arguments.only:
        train(file_of(Log(1000), kind))  # which compiles
    start_up = measured(partial(train, file_of(Log(1000), "arrow"))).seconds
    fit = measured(lambda: Result(float(python("-c", IN_MEMORY, log.file("parquet")).output)))
    in_memory, rows = start_up + fit.seconds, []
    for kind in arguments.only:
        progress(kind)
        path = file_of(log, kind)
        pairs = [(python("-c", FORMATS[kind][1], path), train(path)) for _ in runs]
        alone, own = map(typical, zip(*pairs, strict=True))
        target = ALLOWANCE * alone.seconds + in_memory
        is_met = own.seconds <= target and (own.megabytes or 0) < MOST_MEGABYTES
        times = [*map(duration, (alone.seconds, in_memory, target))]
        times.append(spread([run.seconds for _, run in pairs]) + " s")
        size = f"{path.stat().st_size / 1e6:,.0f}"
        rows.append([kind, size, *times, f"{own.megabytes:.0f}", "yes" if is_met else "no"])
    print(f"{log.rows:,} rows; {machine('pyarrow')}")
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
