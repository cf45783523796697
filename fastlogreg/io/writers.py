"""Choosing a writer by the output's name. Any thread renders a chunk; one writes them in order."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError, quoted
from fastlogreg.io.csv.writer import CsvWriter
from fastlogreg.io.failures import reading
from fastlogreg.io.parquet.kept_types import common_type
from fastlogreg.io.parquet.writer import ParquetWriter
from fastlogreg.io.table import Table
from fastlogreg.runtime.outputs import Place

CODECS = {".gz": "gzip", ".zst": "zstd"}

Rendered = TypeVar("Rendered")


class Writer(Protocol[Rendered]):
    """An output format for predictions and the columns kept beside them."""

    def render(self, kept: list[pa.Array], predictions: np.ndarray) -> Rendered:
        """One chunk's rows, ready to be written. Safe on any thread.

        `predictions` has a number for each row, or a row of them.
        """

    def writing(
        self, file: BinaryIO
    ) -> contextlib.AbstractContextManager[Callable[[Rendered], None]]:
        """Gives the function that writes what `render` returns. Leaving ends the file."""


def writer_for(
    output: Place | None,
    names: list[str],
    types: Callable[[], list[pa.DataType | None]],
    digits: int,
    order: Sequence[int] | None = None,
) -> Writer[Any]:
    """The writer for an output's name. Only Parquet asks for the kept columns' `types`.

    `names` are those of the kept columns and then of the numbers; `order` may rearrange them.
    """
    stem, ending = os.path.splitext(os.fspath(output or "").lower())
    if ending in (".parquet", ".pq"):
        return ParquetWriter(names, types(), order)
    separator = "\t" if (stem if ending in CODECS else stem + ending).endswith(".tsv") else ","
    is_terminal = output is None and sys.stdout.isatty()
    return CsvWriter(names, separator, CODECS.get(ending), digits, is_terminal, order)


def check_kept(table: Table, names: Sequence[str]) -> None:
    """Refuse to keep a column that, by its type in the first input, no writer can write."""
    reader = table.first.reader
    for name in names:
        if (position := table.header.position(name)) < len(reader.names):
            with reading(reader.name):
                _refuse_interval(reader.column_type(position), name)


def column_types(table: Table, names: Sequence[str]) -> list[pa.DataType | None]:
    """For each column, a type that holds it in every file; None if the input is not files."""
    if not names or not table.can_reopen:
        return [None] * len(names)
    common = []
    for name, kinds in zip(names, table.stored_types(names), strict=True):
        for kind in kinds:
            _refuse_interval(kind, name)
        common.append(common_type(kinds, name))
    return common


def _refuse_interval(kind: pa.DataType, name: str) -> None:
    if pa.types.is_interval(kind):
        raise DataError(
            f"the column {quoted(name)} holds intervals, which cannot be kept;"
            " store it as text or as a number, or leave it out of --keep"
        )
