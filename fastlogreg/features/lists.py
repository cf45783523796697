"""Multi-valued columns. A cell is a set of texts; an empty one is the missing value."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.features.cell_reader import cells_of
from fastlogreg.features.hashing import missing_key
from fastlogreg.features.numbers import TEXT
from fastlogreg.io import arrays


class Members(NamedTuple):
    """The distinct members of each row, by row and then by key."""

    rows: np.ndarray
    keys: np.ndarray
    places: np.ndarray  # in `items`; -1 for the missing value
    items: pa.Array


def members(array: pa.Array, separator: str | None, seed: np.ndarray) -> Members:
    import pyarrow.compute as pc

    array = arrays.decoded(array)
    if not arrays.is_list(array.type):
        array = pc.split_pattern(arrays.as_text(array), separator or "\0")
    items = arrays.as_text(array.flatten())
    lengths = pc.list_value_length(array)
    counts = np.where(arrays.nulls(lengths), 0, arrays.values(lengths))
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
