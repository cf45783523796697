"""Multi-valued columns. A cell is a set of texts; an empty one is the missing value."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.features.cell_reader import cells_of
from fastlogreg.features.columns import Column
from fastlogreg.features.hashing import missing_key
from fastlogreg.features.modes import MISSING_WORDS, TEXT
from fastlogreg.io import arrays, frames


class Members(NamedTuple):
    """The distinct members of each row, by row and then by key."""

    rows: np.ndarray
    keys: np.ndarray
    places: np.ndarray  # in `items`; -1 for the missing value
    items: pa.Array


def lengths(array: pa.Array, column: Column) -> np.ndarray:
    """How many members each cell lists, with repeats and empty ones. No cell is split for this."""
    import pyarrow.compute as pc

    array = arrays.decoded(array)
    if is_list := arrays.is_list(array.type):
        counts = pc.list_value_length(array)
    else:
        counts = pc.count_substring(arrays.as_text(array), column.format or "\0")
    return np.where(arrays.nulls(counts), 0, arrays.values(counts).astype(np.int64) + (not is_list))


def emptied(array: pa.Array, mask: np.ndarray) -> pa.Array:
    """The array with nulls under the mask."""
    return arrays.take(array, np.arange(len(array)), mask)


def members(array: pa.Array, column: Column, seed: np.ndarray) -> Members:
    """The members of a column of Arrow lists, or of text with the column's separator."""
    import pyarrow.compute as pc

    array = arrays.decoded(array)
    if not arrays.is_list(array.type):
        if column.spelling and column.spelling.missing_words:
            is_missing = cells_of(array, seed, MISSING_WORDS).is_missing(0)
            array = emptied(array, is_missing) if is_missing.any() else array
        array = pc.split_pattern(arrays.as_text(array), column.format or "\0")
    items = array.flatten()
    items = arrays.as_text(frames.with_common_type(items) if column.spelling else items)
    counts = lengths(array, column)
    rows = np.repeat(np.arange(len(array)), counts)
    cells = cells_of(items, seed, TEXT)
    places = np.flatnonzero(~cells.is_missing(0))
    empty = np.flatnonzero(np.bincount(rows[places], minlength=len(array)) == 0)
    rows = np.concatenate([rows[places], empty])
    keys = np.concatenate([cells.keys[0, places], missing_key(seed).repeat(len(empty))])
    places = np.concatenate([places, np.full(len(empty), -1)])
    # One sort key: the row, then enough of the hash to tell a row's members apart.
    row_bits = max(len(array).bit_length(), 20)
    ranks = rows.astype(np.uint64) << 64 - row_bits | keys >> row_bits
    _, kept = np.unique(ranks, return_index=True)
    return Members(rows[kept], keys[kept], places[kept], items)
