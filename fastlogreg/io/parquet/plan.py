"""How to decode each column of a Parquet file, judged from its types and its footer."""

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from fastlogreg.io import arrays

if TYPE_CHECKING:
    import pyarrow.parquet as pq

FEWEST_JOINED = 4  # row groups in a chunk; fewer would not repay expanding their dictionaries
CODED_BYTES = 2.8  # for each value; a column that takes more has a dictionary of mostly rare values
LARGE_DICTIONARY_BYTES = 1 << 17  # on disk


class ParquetColumn(NamedTuple):
    """A top-level field of a Parquet file, and the leaf columns that store it."""

    field: pa.Field
    leaves: list[int]


class Decoding(enum.Enum):
    """The ways in which a column is decoded."""

    FIXED = enum.auto()  # numbers, and the codes of a small dictionary
    LARGE_DICTIONARY = enum.auto()  # codes too; pyarrow copies the dictionary into each batch
    RARE_TEXT = enum.auto()  # mostly rare values, which seldom decode to much more than is stored
    VARIABLE = enum.auto()  # other text and lists, whose decoded size nothing in the footer bounds


class DecoderPlan(NamedTuple):
    """Leaf columns that one pyarrow reader decodes together, and how."""

    leaves: list[int]
    decoding: Decoding
    dictionary_leaves: Sequence[int] = ()  # text that stays dictionary-encoded
    int96_unit: str = "ns"


def row_group_runs(
    group_rows: Mapping[int, int], columns: Iterable[ParquetColumn], chunk_rows: int
) -> list[list[int]]:
    """The row groups to read in one go: each alone, or all together if they are small."""
    are_small = FEWEST_JOINED * max(group_rows.values(), default=chunk_rows) <= chunk_rows
    if are_small and all(_can_span_groups(column.field.type) for column in columns):
        return [list(group_rows)]
    return [[group] for group in group_rows]


def decoder_plans(
    columns: Iterable[ParquetColumn],
    group: "pq.RowGroupMetaData | None",
    int96_units: Mapping[str, str],
    most: int,
) -> list[DecoderPlan]:
    """Deal the columns among decoders, at most `most` for each way of decoding.

    `group` is the row group to be read, or None for several, which share no dictionary.
    """
    coded: set[int] = set()
    alike: dict[tuple[Decoding, str], list[ParquetColumn]] = {}
    for column in columns:
        kind = column.field.type
        stored = getattr(kind, "storage_type", kind)
        leaf = group.column(column.leaves[0]) if group and column.leaves else None
        is_coded = bool(leaf and arrays.is_text(kind) and _is_worth_coding(leaf))
        coded.update(column.leaves if is_coded else ())
        if is_coded or pa.types.is_dictionary(stored):
            is_large = leaf and _dictionary_page_bytes(leaf) > LARGE_DICTIONARY_BYTES
            decoding = Decoding.LARGE_DICTIONARY if is_large else Decoding.FIXED
        elif leaf and arrays.is_text(stored) and _has_rare_values(leaf):
            decoding = Decoding.RARE_TEXT
        elif arrays.is_text(stored) or pa.types.is_nested(stored):
            decoding = Decoding.VARIABLE
        else:
            decoding = Decoding.FIXED
        alike.setdefault((decoding, int96_units.get(column.field.name, "ns")), []).append(column)
    plans = []
    for (decoding, unit), own in alike.items():
        for first in range(min(most, len(own))):
            leaves = [leaf for column in own[first::most] for leaf in column.leaves]
            plans.append(DecoderPlan(leaves, decoding, sorted(coded & {*leaves}), unit))
    return plans


def _can_span_groups(kind: pa.DataType) -> bool:
    """Other types may hold dictionaries, which differ from one row group to the next."""
    return arrays.value_type(kind) is kind and not pa.types.is_nested(kind)


def _dictionary_page_bytes(leaf: "pq.ColumnChunkMetaData") -> int:
    """The size on disk of a column chunk's dictionary page."""
    return leaf.data_page_offset - (leaf.dictionary_page_offset or leaf.data_page_offset)


def _is_worth_coding(text: "pq.ColumnChunkMetaData") -> bool:
    """Whether text has few distinct values, and pyarrow can read it as a dictionary."""
    return (
        text.physical_type == "BYTE_ARRAY"
        and text.has_dictionary_page
        and text.total_uncompressed_size < CODED_BYTES * text.num_values
        and not _has_deltas(text)
    )


def _has_rare_values(text: "pq.ColumnChunkMetaData") -> bool:
    return text.total_uncompressed_size >= CODED_BYTES * text.num_values and not _has_deltas(text)


def _has_deltas(text: "pq.ColumnChunkMetaData") -> bool:
    return any(encoding.startswith("DELTA") for encoding in text.encodings)
