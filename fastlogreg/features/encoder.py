"""From a chunk to a batch: the columns that need more than reading, then the kernel, then lists."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg.errors import quoted
from fastlogreg.features import lists, times
from fastlogreg.features.batch import Batch
from fastlogreg.features.columns import Column
from fastlogreg.features.encoding import Encoding
from fastlogreg.features.hashing import hash_word
from fastlogreg.features.numbers import EXACT_LIMIT, NUMBER, TEXT, float_key
from fastlogreg.features.reading import Cells, Reading, cells_of
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Chunk

FEW_KEYS = 1 << 17  # so few cost less to keep than to make again


class Detail(NamedTuple):
    """Some rows of a chunk, with what is needed to count and name the values behind their slots."""

    rows: np.ndarray
    cells: Cells
    batch: Batch
    # Only with lists: each list column's members, and for each entry its key and its member.
    members: dict[int, lists.Members]
    keys: np.ndarray | None = None
    entry_members: Any = None


class Encoded:
    """`places` are where the chunk has the encoding's `names`: by default, first."""

    def __init__(
        self, encoding: Encoding, chunk: Chunk, places: Sequence[int] | None = None
    ) -> None:
        self.encoding = encoding
        self.chunk = chunk = chunk.rearranged(
            dict(zip(encoding.kept, places or range(len(encoding.kept)), strict=True))
        )
        for index in encoding.kept:
            check_type(chunk, index, encoding.columns[index].name, index in encoding.lists)
        self.reading = Reading.of(chunk, encoding.modes, encoding.seeds)
        for index in encoding.kept:
            if prepare := PREPARERS.get((column := encoding.columns[index]).role):
                prepare(self, column, index)
        keeps = chunk.rows * len(encoding.key_rows) <= FEW_KEYS or encoding.lists
        self.whole = self._detail(None, kept=bool(keeps))
        self.batch, self.has_keys = self.whole.batch, keeps

    def detail(self, rows: np.ndarray) -> Detail:
        """`rows` are rising positions."""
        return self.whole if self.has_keys and len(rows) == self.chunk.rows else self._detail(rows)

    def _detail(self, rows: np.ndarray | None, kept: bool = True) -> Detail:
        encoding = self.encoding
        cells = self.reading.read(rows, encoding.recipe, kept)
        batch = Batch.of_width(cells.slots, len(encoding.fixed), cells.dense)
        members = {
            index: lists.members(
                self.chunk.column(index, rows),
                encoding.columns[index].format,
                encoding.seeds[index : index + 1],
            )
            for index in encoding.lists
        }
        detail = Detail(np.arange(cells.rows) if rows is None else rows, cells, batch, members)
        return _with_lists(encoding, detail) if members else detail

    def replace(self, index: int, numbers: np.ndarray) -> None:
        self.reading.add(arrays.from_numpy(numbers), index, NUMBER)


def _read_times(encoded: Encoded, column: Column, index: int) -> None:
    chunk, array = encoded.chunk, encoded.chunk.column(index)
    encoded.replace(index, seconds := times.seconds(array, column.format))
    gaps = np.flatnonzero(np.isnan(seconds))
    if len(gaps) and not times.is_time(array.type):
        missing = cells_of(
            chunk.column(index, gaps), encoded.encoding.seeds[:1], NUMBER
        ).is_missing(0)
        wanted = f"a time like {column.format}" if column.format else "an ISO time"
        fix = "give its format with --time-format, or name it in --categorical"
        chunk.reject(gaps[~missing], index, f"in {quoted(column.name)} is not {wanted}; {fix}")


def _check_numeric(encoded: Encoded, column: Column, index: int) -> None:
    cells = encoded.reading.read_column(index)
    numbers = cells.numbers[0, : cells.rows]
    if not np.isfinite(numbers).all():
        bad = np.flatnonzero(cells.is_text(0) | np.isinf(numbers))
        problem = f"is not a finite number, but {quoted(column.name)} is declared --numeric"
        encoded.chunk.reject(bad, index, problem)
        numbers[bad] = np.nan
    encoded.replace(index, numbers)


def _rank_levels(encoded: Encoded, column: Column, index: int) -> None:
    cells = encoded.reading.read_column(index)
    keys, texts = cells.keys[0, : cells.rows], [level.encode() for level in column.levels]
    levels = cells_of(arrays.from_bytes(texts), cells.seeds, TEXT).keys[0, : len(texts)]
    order = np.argsort(levels)
    nearest = order[np.minimum(np.searchsorted(levels, keys, sorter=order), len(order) - 1)]
    listed = levels[nearest] == keys
    problem = f"is not a level of {quoted(column.name)}; add it to --ordinal"
    encoded.chunk.reject(np.flatnonzero(~listed & ~cells.is_missing(0)), index, problem)
    encoded.replace(index, np.where(listed, nearest + 1, np.nan))


def _refuse_inexact_ids(encoded: Encoded, column: Column, index: int) -> None:
    array = encoded.chunk.cells[index]
    is_float = not isinstance(array, int) and types.is_floating(value_type(array.type))
    if is_float and (column.role == "text" or column.largest > 0):
        array = arrays.decoded(array)
        sizes = abs(arrays.values(array))
        limit = 2.0 ** (np.finfo(sizes.dtype).nmant + 1)
        if not np.fmax.reduce(sizes, initial=0) >= limit:
            return
        inexact = (sizes >= limit) & (sizes < np.inf) & ~arrays.nulls(array)
    elif column.largest >= EXACT_LIMIT:
        inexact = is_inexact(encoded.reading.read_column(index), 0)
    else:
        return
    problem = f"is a float too large to hold an id of {quoted(column.name)} exactly"
    encoded.chunk.reject(np.flatnonzero(inexact), index, f"{problem}; store it as integers or text")


PREPARERS = {
    "time": _read_times,
    "numeric": _check_numeric,
    "ordinal": _rank_levels,
    "text": _refuse_inexact_ids,
    "whole": _refuse_inexact_ids,
}


def _with_lists(encoding: Encoding, detail: Detail) -> Detail:
    """Append the features of lists to each row's others."""
    count = detail.cells.rows
    cell_keys = detail.cells.keys[:, :count]
    rows = [np.repeat(np.arange(count), len(encoding.fixed))]
    keys = [cell_keys[encoding.recipe.features].T.ravel()]
    origins = [np.tile(encoding.fixed, count)]
    members = [np.zeros(len(rows[0]), np.int64)]
    for number, feature in encoding.ragged:
        [own] = [detail.members[column] for column, _ in feature if column in detail.members]
        parts = [
            own.keys if part[0] in detail.members else cell_keys[encoding.key_rows[part,], own.rows]
            for part in feature
        ]
        rows.append(own.rows)
        keys.append(functools.reduce(lambda left, right: hash_word(right, left), parts))
        origins.append(np.full(len(own.rows), number))
        members.append(np.arange(len(own.rows)))
    order = np.argsort(all_rows := np.concatenate(rows), kind="stable")
    all_keys = np.concatenate(keys)[order]
    batch = Batch(
        np.concatenate([[0], np.cumsum(np.bincount(all_rows, minlength=count))]),
        encoding.slots(all_keys),
        detail.batch.dense,
        origins=np.concatenate(origins)[order].astype(np.int32),
    )
    return detail._replace(batch=batch, keys=all_keys, entry_members=np.concatenate(members)[order])


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else getattr(kind, "storage_type", kind)


def check_type(chunk: Chunk, index: int, name: str, is_list: bool) -> None:
    if isinstance(chunk.cells[index], int):
        return
    kind = value_type(chunk.cells[index].type)
    if types.is_nested(kind.value_type if is_list and arrays.is_list(kind) else kind):
        problem = (
            f"column {quoted(name)} has the type {quoted(kind, 80)}, which cannot be used here"
        )
        raise chunk.error(0, f"{problem}; leave it out with --ignore")


def is_inexact(cells: Cells, index: int) -> np.ndarray:
    """Cells that were floats, by type or by spelling, past the size where floats are exact."""
    numbers, keys = cells.numbers[index, : cells.rows], cells.keys[index, : cells.rows]
    large = (abs(numbers) >= EXACT_LIMIT) & np.isfinite(numbers)
    return large & (keys == float_key(numbers, cells.seeds[index : index + 1]))
