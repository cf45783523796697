"""Columns that need more than reading: times and levels become numbers, and some are checked."""

import operator
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.errors import quoted
from fastlogreg.features.cells import times
from fastlogreg.features.cells.cell_reader import CellReader, Cells, cells_of, cells_of_texts
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import SEED
from fastlogreg.features.cells.modes import NUMBER, TEXT
from fastlogreg.features.cells.numbers import EXACT_LIMIT, float_key
from fastlogreg.features.cells.spelling import DAY_FIRST, MONTH_FIRST, YEAR_FIRST
from fastlogreg.features.tokens.sources import item_types
from fastlogreg.io import arrays, from_pandas
from fastlogreg.io.chunk import Chunk

DATE_NAMES: dict[str | None, str] = {
    DAY_FIRST: "the day first",
    MONTH_FIRST: "the month first",
    YEAR_FIRST: "the year first",
}


def _replace_by_numbers(reader: CellReader, index: int, numbers: np.ndarray) -> None:
    reader.add(arrays.from_numpy(numbers), index, NUMBER)


def _read_times(chunk: Chunk, reader: CellReader, column: Column, index: int) -> None:
    seconds = times.seconds(chunk.column(index), column)
    if len(unread := np.flatnonzero(seconds == times.NOT_A_TIME)):
        seconds[unread] = np.nan
        missing = cells_of(chunk.column(index, unread), SEED, NUMBER).is_missing(0)
        wanted = f"a time like {column.format}" if column.format else "an ISO time"
        if column.spelling and not column.format:
            order = DATE_NAMES.get(column.spelling.date_order)
            wanted += f" or one with {order}" if order else ", nor one in an unambiguous spelling"
        fix = "give its format with --time-format, or name it in --categorical"
        chunk.reject(unread[~missing], index, f"in {quoted(column.name)} is not {wanted}; {fix}")
    _replace_by_numbers(reader, index, seconds)


def _read_open_times(chunk: Chunk, reader: CellReader, column: Column, index: int) -> None:
    """Replace the times among an open column's cells by the numbers that stand for them."""
    cells = reader.read_column(index)
    could_be = cells.is_text(0)
    if column.format:
        could_be |= cells.numbers_of(0) >= times.RECENT[0]
    keys = cells.keys_of(0)[could_be]
    if not len(keys):
        return
    if (keys == keys[0]).all():  # as long as the column stays constant, one cell tells
        [text] = chunk.texts(index, [int(could_be.argmax())])
        if np.isnan(times.open_number_of_text(text, column)):
            return
    array = chunk.column(index)
    numbers = times.open_numbers(array, column)
    if (is_time := ~np.isnan(numbers)).any():
        import pyarrow.compute as pc

        parts = arrays.from_numpy(numbers, ~is_time), array
        texts = [arrays.as_text(part).cast(pa.large_binary()) for part in parts]
        assert column.mode is not None
        reader.add(pc.coalesce(*texts), index, column.mode, chunk.point)


def _check_numeric(chunk: Chunk, reader: CellReader, column: Column, index: int) -> None:
    cells = reader.read_column(index)
    numbers = cells.numbers_of(0)
    if not np.isfinite(numbers).all():
        bad = np.flatnonzero(cells.is_text(0) | np.isinf(numbers))
        problem = f"is not a finite number, but {quoted(column.name)} is declared --numeric"
        chunk.reject(bad, index, problem)
        numbers[bad] = np.nan
    _replace_by_numbers(reader, index, numbers)


def _rank_levels(chunk: Chunk, reader: CellReader, column: Column, index: int) -> None:
    cells = reader.read_column(index)
    keys = cells.keys_of(0)
    levels = cells_of_texts(column.levels, column.mode or TEXT, cells.seeds).keys_of(0)
    order = np.argsort(levels)
    nearest = order[np.minimum(np.searchsorted(levels, keys, sorter=order), len(order) - 1)]
    listed = levels[nearest] == keys
    problem = f"is not a level of {quoted(column.name)}; add it to --ordinal"
    chunk.reject(np.flatnonzero(~listed & ~cells.is_missing(0)), index, problem)
    _replace_by_numbers(reader, index, np.where(listed, nearest + 1, np.nan))


def _refuse_inexact_ids(chunk: Chunk, reader: CellReader, column: Column, index: int) -> None:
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
        inexact = is_inexact(reader.read_column(index), 0)
    else:
        return
    problem = f"is a float too large to hold an id of {quoted(column.name)} exactly"
    chunk.reject(np.flatnonzero(inexact), index, f"{problem}; store it as integers or text")


PREPARERS = {
    "open": _read_open_times,
    "time": _read_times,
    "numeric": _check_numeric,
    "ordinal": _rank_levels,
    "text": _refuse_inexact_ids,
    "whole": _refuse_inexact_ids,
}


def with_common_types(chunk: Chunk, indices: Iterable[int]) -> Chunk:
    """The chunk with these columns' UUIDs, periods and the like as their usual text."""
    cells = list(chunk.cells)
    for index in indices:
        if not isinstance(cells[index], int):
            cells[index] = from_pandas.with_common_type(cells[index])
    return chunk if all(map(operator.is_, cells, chunk.cells)) else replace(chunk, cells=cells)


def check_type(
    chunk: Chunk, index: int, name: str, is_list: bool, fix: str = "leave it out with --ignore"
) -> None:
    """Refuse a column whose Arrow type cannot be read as text or as numbers."""
    if isinstance(chunk.cells[index], int):
        return
    kind = arrays.value_type(chunk.cells[index].type)
    if not all(map(_is_flat, item_types(kind) if is_list else [kind])):
        problem = (
            f"column {quoted(name)} has the type {quoted(kind, 80)}, which cannot be used here"
        )
        raise chunk.error(0, f"{problem}; {fix}")


def _is_flat(kind: pa.DataType) -> bool:
    return not (types.is_nested(kind) or types.is_interval(kind))


def is_inexact(cells: Cells, index: int) -> np.ndarray:
    """Which cells were floats, by type or by spelling, past the size where floats are exact."""
    numbers = cells.numbers_of(index)
    keys = cells.keys_of(index)
    large = (abs(numbers) >= EXACT_LIMIT) & np.isfinite(numbers)
    return large & (keys == float_key(numbers, cells.seeds[index : index + 1]))
