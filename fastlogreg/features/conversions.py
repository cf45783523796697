"""Columns that need more than reading: times and levels become numbers, and some are checked."""

import numpy as np
from pyarrow import types

from fastlogreg.errors import quoted
from fastlogreg.features import times
from fastlogreg.features.cell_reader import CellReader, Cells, cells_of
from fastlogreg.features.columns import Column
from fastlogreg.features.numbers import EXACT_LIMIT, NUMBER, TEXT, float_key
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk


def _replace(reading: CellReader, index: int, numbers: np.ndarray) -> None:
    reading.add(arrays.from_numpy(numbers), index, NUMBER)


def _read_times(chunk: Chunk, reading: CellReader, column: Column, index: int) -> None:
    array = chunk.column(index)
    _replace(reading, index, seconds := times.seconds(array, column.format))
    gaps = np.flatnonzero(np.isnan(seconds))
    if len(gaps) and not times.is_time(array.type):
        missing = cells_of(chunk.column(index, gaps), reading.seeds[:1], NUMBER).is_missing(0)
        wanted = f"a time like {column.format}" if column.format else "an ISO time"
        fix = "give its format with --time-format, or name it in --categorical"
        chunk.reject(gaps[~missing], index, f"in {quoted(column.name)} is not {wanted}; {fix}")


def _check_numeric(chunk: Chunk, reading: CellReader, column: Column, index: int) -> None:
    cells = reading.read_column(index)
    numbers = cells.numbers[0, : cells.rows]
    if not np.isfinite(numbers).all():
        bad = np.flatnonzero(cells.is_text(0) | np.isinf(numbers))
        problem = f"is not a finite number, but {quoted(column.name)} is declared --numeric"
        chunk.reject(bad, index, problem)
        numbers[bad] = np.nan
    _replace(reading, index, numbers)


def _rank_levels(chunk: Chunk, reading: CellReader, column: Column, index: int) -> None:
    cells = reading.read_column(index)
    keys = cells.keys[0, : cells.rows]
    texts = [level.encode() for level in column.levels]
    levels = cells_of(arrays.from_bytes(texts), cells.seeds, TEXT).keys[0, : len(texts)]
    order = np.argsort(levels)
    nearest = order[np.minimum(np.searchsorted(levels, keys, sorter=order), len(order) - 1)]
    listed = levels[nearest] == keys
    problem = f"is not a level of {quoted(column.name)}; add it to --ordinal"
    chunk.reject(np.flatnonzero(~listed & ~cells.is_missing(0)), index, problem)
    _replace(reading, index, np.where(listed, nearest + 1, np.nan))


def _refuse_inexact_ids(chunk: Chunk, reading: CellReader, column: Column, index: int) -> None:
    array = chunk.cells[index]
    is_float = not isinstance(array, int) and types.is_floating(arrays.value_type(array.type))
    if is_float and (column.role == "text" or column.largest > 0):
        array = arrays.decoded(array)
        sizes = abs(arrays.values(array))
        limit = 2.0 ** (np.finfo(sizes.dtype).nmant + 1)
        if not np.fmax.reduce(sizes, initial=0) >= limit:
            return
        inexact = (sizes >= limit) & (sizes < np.inf) & ~arrays.nulls(array)
    elif column.largest >= EXACT_LIMIT:
        inexact = is_inexact(reading.read_column(index), 0)
    else:
        return
    problem = f"is a float too large to hold an id of {quoted(column.name)} exactly"
    chunk.reject(np.flatnonzero(inexact), index, f"{problem}; store it as integers or text")


PREPARERS = {
    "time": _read_times,
    "numeric": _check_numeric,
    "ordinal": _rank_levels,
    "text": _refuse_inexact_ids,
    "whole": _refuse_inexact_ids,
}


def check_type(chunk: Chunk, index: int, name: str, is_list: bool) -> None:
    if isinstance(chunk.cells[index], int):
        return
    kind = arrays.value_type(chunk.cells[index].type)
    if types.is_nested(kind.value_type if is_list and arrays.is_list(kind) else kind):
        problem = (
            f"column {quoted(name)} has the type {quoted(kind, 80)}, which cannot be used here"
        )
        raise chunk.error(0, f"{problem}; leave it out with --ignore")


def is_inexact(cells: Cells, index: int) -> np.ndarray:
    """Cells that were floats, by type or by spelling, past the size where floats are exact."""
    numbers = cells.numbers[index, : cells.rows]
    keys = cells.keys[index, : cells.rows]
    large = (abs(numbers) >= EXACT_LIMIT) & np.isfinite(numbers)
    return large & (keys == float_key(numbers, cells.seeds[index : index + 1]))
