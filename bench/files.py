"""Write a stream of Arrow tables in each format that the benchmarks read, and cache the files."""

import argparse
import gzip
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from string import ascii_letters
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

LABEL = "click"
DATA_VARIABLE = "FASTLOGREG_BENCH_DATA"
ROW_GROUP_ROWS = 1024 * 1024  # what pyarrow's write_table uses by default


def data_dir() -> Path:
    """The folder in which generated files are kept between runs."""
    default = Path(tempfile.gettempdir(), "fastlogreg-bench")
    folder = Path(os.environ.get(DATA_VARIABLE, default)).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the command line with ``--data-dir`` added, which child processes inherit."""
    parser.add_argument("--data-dir", help=f"where files are cached (default: ${DATA_VARIABLE})")
    arguments = parser.parse_args()
    if arguments.data_dir:
        os.environ[DATA_VARIABLE] = arguments.data_dir
    return arguments


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder of that name in the cache, written first if it is not there."""
    path = data_dir() / name
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, name))
            Path(scratch, name).replace(path)
    return path


def cached_value(name: str, compute: Callable[[], Any], *, fresh: bool = False) -> Any:
    """A JSON value from the cache, computed first if it is not there or ``fresh`` is set."""
    if fresh:
        (data_dir() / name).unlink(missing_ok=True)
    path = cached(name, lambda path: path.write_text(json.dumps(compute(), indent=1)))
    return json.loads(path.read_text())


def files_of(data: Path) -> list[Path]:
    """A folder's files, or the file itself."""
    return sorted(data.iterdir()) if data.is_dir() else [data]


def write_csv(
    tables: Iterable[pa.Table],
    path: Path,
    *,
    quoted: bool = False,
    opener: Callable[..., BinaryIO] = open,
) -> None:
    """Write CSV with a header, and with quotes around every field or around none."""
    style = "all_valid" if quoted else "none"
    with opener(path, "wb") as file:
        for index, table in enumerate(tables):
            if quoted:
                texts = [column.cast(pa.string()).fill_null("") for column in table.columns]
                table = pa.table(texts, names=table.column_names)
            options = pyarrow.csv.WriteOptions(
                include_header=index == 0, quoting_style=style, quoting_header=style
            )
            pyarrow.csv.write_csv(table, file, options)


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """Write what ``pyarrow.parquet.write_table`` would, one row group at a time."""
    groups = regroup(tables, ROW_GROUP_ROWS)
    first = next(groups)
    with pq.ParquetWriter(path, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def regroup(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in tables of the given length; the last may be shorter."""
    held: list[pa.Table] = []
    for table in tables:
        joined = pa.concat_tables([*held, table])
        while joined.num_rows >= rows:
            yield joined.slice(0, rows)
            joined = joined.slice(rows)
        held = [joined] if joined.num_rows else []
    yield from held


def bin_integers(values: np.ndarray) -> np.ndarray:
    """The bins usual for Criteo's counts: up to 2 as they are, then by squared logarithm."""
    return np.where(values > 2, 2 + np.floor(np.log(np.maximum(values, 1)) ** 2), values)


def column_tag(index: int) -> str:
    """The shortest prefix that tells one column's tokens from another's."""
    return ascii_letters[index] if index < len(ascii_letters) else f"_{index}_"


def tokens(table: pa.Table) -> Iterator[pa.ChunkedArray]:
    """Each feature column as the peers take it: tagged text, with integers binned."""
    for index, column in enumerate(table.drop_columns(LABEL).columns):
        if not pa.types.is_string(column.type) and not pa.types.is_large_string(column.type):
            column = pa.array(bin_integers(column.to_numpy()), from_pandas=True).cast(pa.int64())
        yield pc.binary_join_element_wise(column_tag(index), column.cast(pa.string()), "")


def write_vw(tables: Iterable[pa.Table], path: Path, signs: bool = True) -> None:
    """Write Vowpal Wabbit text, kept short: one namespace, one-letter tags, gaps left out."""
    with open(path, "wb") as file:
        for table in tables:
            labels = pc.if_else(pc.equal(table[LABEL], 1), "1 |f", "-1 |f")
            if not signs:
                labels = pc.binary_join_element_wise(table[LABEL].cast(pa.string()), "|f", " ")
            lines = pc.binary_join_element_wise(labels, *tokens(table), " ", null_handling="skip")
            file.write(("\n".join(lines.to_pylist()) + "\n").encode())


WRITERS: dict[str, Callable[[Iterable[pa.Table], Path], None]] = {
    "csv": write_csv,
    "quoted.csv": partial(write_csv, quoted=True),
    "csv.gz": partial(write_csv, opener=partial(gzip.open, compresslevel=6)),  # as `gzip` does
    "parquet": write_parquet,
    "vw": write_vw,
}
