"""How to decode each column of a Parquet file, judged from its types and its footer."""

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from fastlogreg.io import arrays
from fastlogreg.io.nested import FlatColumn

if TYPE_CHECKING:
    import pyarrow.parquet as pq

FEWEST_JOINED = 4  # row groups in a chunk; fewer would not repay expanding their dictionaries
CODED_BYTES = 2.8  # for each value; a column that takes more has a dictionary of mostly rare values
LARGE_DICTIONARY_BYTES = 1 << 17  # on disk


class Decoding(enum.Enum):
    """The ways in which a column is decoded."""

    FIXED = enum.auto()  # numbers, and the codes of a small dictionary
    LARGE_DICTIONARY = enum.auto()  # codes too; pyarrow copies the dictionary into each batch
    RARE_TEXT = enum.auto()  # mostly rare values, which seldom decode to much more than is stored
    VARIABLE = enum.auto()  # other text and lists, whose decoded size nothing in the footer bounds


class DecoderPlan(NamedTuple):
    """Columns that one pyarrow reader decodes together, and how."""

    columns: list[FlatColumn]
    decoding: Decoding
    dictionary_leaves: Sequence[int] = ()  # text that stays dictionary-encoded
    int96_unit: str = "ns"

    @property
    def leaves(self) -> list[int]:
        """The leaf columns that store them."""
        return sorted({leaf for column in self.columns for leaf in column.leaves})


def row_group_runs(
    group_rows: Mapping[int, int], columns: Iterable[FlatColumn], chunk_rows: int
) -> list[list[int]]:
    """The row groups to read in one go: each alone, or all together if they are small."""
    are_small = FEWEST_JOINED * max(group_rows.values(), default=chunk_rows) <= chunk_rows
    if are_small and all(_can_span_groups(column.type) for column in columns):
        return [list(group_rows)]
    return [[group] for group in group_rows]


def decoder_plans(
    columns: Iterable[FlatColumn],
    group: "pq.RowGroupMetaData | None",
    int96_units: Mapping[str, str],
    most: int,
) -> list[DecoderPlan]:
    """Deal the columns among decoders, at most `most` for each way of decoding.

    `group` is the row group to be read, or None for several, which share no dictionary.
    """
    coded: set[str] = set()
    alike: dict[tuple[Decoding, str], list[FlatColumn]] = {}
    for column in columns:
        kind = column.type
        stored = getattr(kind, "storage_type", kind)
        leaf = group.column(column.leaves[0]) if group else None
        is_coded = bool(leaf and arrays.is_text(kind) and _is_worth_coding(leaf))
        coded.update([column.name] * is_coded)
        if is_coded or pa.types.is_dictionary(stored):
            is_large = leaf and _dictionary_page_bytes(leaf) > LARGE_DICTIONARY_BYTES
            decoding = Decoding.LARGE_DICTIONARY if is_large else Decoding.FIXED
        elif leaf and arrays.is_text(stored) and _has_rare_values(leaf):
            decoding = Decoding.RARE_TEXT
        elif arrays.is_text(stored) or pa.types.is_nested(stored):
            decoding = Decoding.VARIABLE
        else:
            decoding = Decoding.FIXED
        alike.setdefault((decoding, int96_units.get(column.name, "ns")), []).append(column)
    plans = []
    for (decoding, unit), own in alike.items():
        for first in range(min(most, len(own))):
            dealt = own[first::most]
            leaves = [column.leaves[0] for column in dealt if column.name in coded]
            plans.append(DecoderPlan(dealt, decoding, leaves, unit))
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
