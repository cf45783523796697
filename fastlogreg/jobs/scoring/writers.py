"""Choosing a writer by the output's name. Any thread renders a chunk; one writes them in order."""

import os
import sys
from collections.abc import Callable
from typing import Any

from fastlogreg.jobs.scoring.csv_writer import CsvWriter
from fastlogreg.jobs.scoring.parquet_writer import ParquetWriter
from fastlogreg.system.outputs import Place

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
