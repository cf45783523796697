"""Vector columns: lists of numbers of one length, each of which is a linear term."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg import limits
from fastlogreg.errors import quoted
from fastlogreg.features.cells import numbers
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.tiles import GROUP
from fastlogreg.features.tokens.members import COUNT, Members, reject
from fastlogreg.features.tokens.sources import TokenSource, TokenSyntax, floats, is_number, items_of
from fastlogreg.io import arrays
from fastlogreg.io.chunk import POINT, Chunk
from fastlogreg.jit import Lanes, Memory, for_range, traced_kernel


class NumberLists(NamedTuple):
    """The numbers in a column's cells."""

    lengths: np.ndarray  # by row; -1 if an item is no finite number
    values: np.ndarray  # of the other rows, end to end; NaN where one is missing

    @classmethod
    def of(cls, array: pa.Array, column: Column) -> "NumberLists":
        """From Arrow lists, or from text such as `[0.1, 0.2]` or `0.1 0.2`."""
        array = arrays.decoded(array)
        if arrays.is_list(array.type) and is_number(arrays.value_type(array.type.value_type)):
            lengths, items, _ = items_of(array)
            values = floats(arrays.decoded(items))
            if not (is_infinite := np.isinf(values)).any():
                return cls(lengths, values)
            rows = np.arange(len(array)).repeat(lengths)
            lengths = np.where(np.isin(np.arange(len(array)), rows[is_infinite]), -1, lengths)
            return cls(lengths, values[lengths[rows] >= 0])
        source = TokenSource.of_array(TokenSyntax.of(column), array, POINT)
        found = Members.read([source], np.arange(len(array)), column.length)
        lengths = found.cells[:, 0, COUNT].copy()
        values = found.values[: lengths.sum()]
        lengths[found.bad_rows] = -1
        return cls(lengths, values)

    def matrix(self, length: int) -> np.ndarray:
        """The rows that have this length."""
        is_own = self.lengths == length
        values = self.values
        if len(values) != length * np.count_nonzero(is_own):
            values = values[is_own.repeat(self.lengths.clip(0))]
        return values.reshape(-1, length)


class VectorScale:
    """Standardizes a vector column's numbers, as a column's trend is."""

    def __init__(self, column: Column) -> None:
        self.length, self.limit = len(column.centers), column.limit
        self.centers, self.scales = np.array(column.centers), 1 / np.array(column.spreads)

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """The standardized values of a vector, or of one in each row; 0 where they are missing."""
        inputs, rows = np.empty(values.shape), values.reshape(-1, self.length)
        _standardize(rows, self.centers, self.scales, float(self.limit), inputs.reshape(rows.shape))
        return inputs


@traced_kernel()
def _standardize(
    values: Memory, centers: Memory, scales: Memory, limit: Lanes, out: Memory
) -> None:
    rows, length = values.shape
    for row in for_range(0, rows):
        for place in for_range(0, length, GROUP):
            at, left = row * length + place, length - place
            number = numbers.canonical(values.load_some(at, GROUP, left))
            center, scale = (each.load_some(place, GROUP, left) for each in (centers, scales))
            inputs = np.maximum(np.minimum((number - center) * scale, limit), -limit)
            out.store_some(at, np.where(number != number, 0.0, inputs), left)


def standardized(chunk: Chunk, column: Column, index: int) -> np.ndarray:
    """The inputs of a vector column's terms, by row. Those of missing numbers are 0."""
    lists, length = NumberLists.of(chunk.column(index), column), len(column.centers)
    is_whole = lists.lengths == length
    if len(bad := np.flatnonzero(~is_whole & (lists.lengths != 0))):
        found = lists.lengths[bad[0]]
        problem = f"has {found:,} numbers" if found > 0 else "has an item that is no finite number"
        vector = f"{quoted(column.name)}, a vector of {length:,} numbers"
        reject(chunk, bad, f"the cell of {vector}, {problem}; fix the row")
    inputs = VectorScale(column).inputs(lists.matrix(length))
    if is_whole.all():
        return inputs
    every = np.zeros((chunk.rows, length))
    every[is_whole] = inputs
    return every


def as_weighted(inputs: np.ndarray, seed: int) -> TokenSource:
    """A vector's inputs as a weighted list whose members are named by their places.

    Each value is over the root of their number, so that all together count as one member.
    """
    rows, length = inputs.shape
    names = arrays.from_bytes([b"%d" % place for place in range(length)])
    parts = arrays.take(names, np.tile(np.arange(length), rows))
    values = arrays.from_numpy(inputs.ravel() / np.sqrt(length))
    items = pa.StructArray.from_arrays([parts, values], ["key", "value"])
    syntax = TokenSyntax.of(Column("", "weighted", mark=":", limit=limits.MAX_ROW_BYTES), seed)
    return TokenSource.of_array(syntax, pa.FixedSizeListArray.from_arrays(items, length), POINT)
