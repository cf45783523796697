"""How to read some columns of a Parquet file, from what its footer says of one row group."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import pyarrow as pa

from fastlogreg.io.arrays import value_type
from fastlogreg.io.chunk import rows_per_chunk

CHUNK_BYTES = 1 << 24
FEWEST_JOINED = 4  # row groups in a chunk; fewer would not repay spelling out their dictionaries
CODED_BYTES = 2.8  # for each value; a column that takes more has a dictionary of mostly rare values
LONG_ENTRY_BYTES = 64
DICTIONARY_BYTES = 2 << 20  # writers give up on a dictionary at about half of this
LARGE_DICTIONARY = 4  # bytes for each row of a chunk
LONGER = 3  # chunks in a long batch
BURST_PER_CELL = 4  # bytes in one burst, by the cells of a chunk; more keeps the learner waiting
ALL_BURSTS_BYTES = 36 << 20
MOST_STRANDS = 8  # for each length of batch


class DecoderPlan(NamedTuple):
    names: list[str]
    rows: int  # of a batch
    burst: int = 0  # bytes


class Layout(NamedTuple):
    """A large dictionary is costly in one of two ways, and `long` and `alone` answer one each.

    pyarrow copies it into every batch of a column that is coded or categorical. For any other
    column it looks up each value there, which is slow unless the dictionary is in the cache.
    """

    rows: int  # of a chunk
    coded: Collection[str] = ()  # read as a dictionary and its codes
    long: Collection[str] = ()  # read `LONGER` chunks at a time
    alone: Collection[str] = ()  # each read in bursts, by a strand of its own

    def strands(self, names: list[str], threads: int) -> list[DecoderPlan]:
        """With more strands than threads, some strand is always free."""
        alone = [name for name in names if name in self.alone]
        long = [name for name in names if name in self.long]
        usual = [name for name in names if name not in self.alone and name not in self.long]
        burst = min(BURST_PER_CELL * self.rows * len(names), ALL_BURSTS_BYTES // max(len(alone), 1))
        plans = [DecoderPlan([name], self.rows, burst) for name in alone]
        count = 1 if threads == 1 else min(threads + 1, MOST_STRANDS)
        for own, rows in (long, self.rows * LONGER), (usual, self.rows):
            plans += [DecoderPlan(own[first::count], rows) for first in range(min(count, len(own)))]
        return plans


def joined_rows(fields: list[pa.Field], group_rows: int, row_bytes: Callable[[], float]) -> int:
    """The rows of a chunk that spans many small row groups; 0 if they are better read apart."""
    rows = rows_per_chunk(len(fields))
    if rows < FEWEST_JOINED * group_rows or not all(_is_simple(field.type) for field in fields):
        return 0
    rows = min(rows, _rows_that_fit(row_bytes()))
    return rows if rows >= FEWEST_JOINED * group_rows else 0


def layout_of(group: Any, fields: list[pa.Field]) -> Layout:
    """For row groups that are read apart. Its chunks cut this one evenly."""
    wanted = {field.name for field in fields}
    leaves = (group.column(index) for index in range(group.num_columns))
    stored = {leaf.path_in_schema: leaf for leaf in leaves if leaf.path_in_schema in wanted}
    size = sum(column.total_uncompressed_size for column in stored.values())
    most = min(rows_per_chunk(len(fields)), _rows_that_fit(size / group.num_rows))
    rows = math.ceil(group.num_rows / math.ceil(group.num_rows / most))
    texts = {
        name: column
        for name, column in stored.items()
        if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page
    }
    coded = [name for name, column in texts.items() if _is_better_coded(column)]
    if rows == group.num_rows:
        return Layout(rows, coded)
    large = {name for name in texts if _dictionary_bytes(texts[name]) > LARGE_DICTIONARY * rows}
    copied = {*coded, *(field.name for field in fields if pa.types.is_dictionary(field.type))}
    return Layout(rows, coded, large & copied, large - copied)


def _rows_that_fit(row_bytes: float) -> int:
    return int(CHUNK_BYTES / max(row_bytes, 1)) + 1


def _is_simple(kind: pa.DataType) -> bool:
    """Other types may hold dictionaries, which differ from one row group to the next."""
    return value_type(kind) is kind and not pa.types.is_nested(kind)


def _dictionary_bytes(column: Any) -> int:
    """Compressed."""
    return column.data_page_offset - column.dictionary_page_offset


def _is_better_coded(column: Any) -> bool:
    """Whether its entries are few or long. pyarrow rebuilds many short ones at a net loss."""
    size, count = column.total_uncompressed_size, column.num_values
    nulls = (column.is_stats_set and column.statistics.null_count) or 0
    code_bytes = column.total_compressed_size - _dictionary_bytes(column)
    entries = 2 ** min(8 * code_bytes / max(count - nulls, 1), 32)  # what such codes can number
    are_long = LONG_ENTRY_BYTES * entries < size - code_bytes < DICTIONARY_BYTES
    return are_long or size < CODED_BYTES * count
