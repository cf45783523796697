"""Choosing a writer by the output's name. Any thread renders a chunk; one writes them in order."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from fastlogreg.io import arrays
from fastlogreg.io.csv.writer import CsvWriter
from fastlogreg.io.parquet.writer import ParquetWriter
from fastlogreg.io.table import Table
from fastlogreg.runtime.outputs import Place

CODECS = {".gz": "gzip", ".zst": "zstd"}


def writer_for(
    output: Place | None, names: list[str], types: Callable[[], list[Any]], is_probability: bool
) -> Any:
    stem, ending = os.path.splitext(os.fspath(output or "").lower())
    if ending in (".parquet", ".pq"):
        return ParquetWriter(names, types())
    separator = "\t" if (stem if ending in CODECS else stem + ending).endswith(".tsv") else ","
    is_terminal = output is None and sys.stdout.isatty()
    return CsvWriter(names, separator, CODECS.get(ending), 9 if is_probability else 15, is_terminal)


def column_types(table: Table, names: Sequence[str]) -> list[pa.DataType | None]:
    """For each column, a type that holds it in every file; None if the first chunk's will."""
    if len(table.files) < 2 or not names or not table.can_reopen:
        return [None] * len(names)
    return [_common_type(kinds) for kinds in table.stored_types(names)]


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("column", kind)]) for kind in kinds]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
    return arrays.with_wide_codes(common)
