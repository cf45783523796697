"""The text of the values that are frequent enough to be named."""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.cells.hashing import U64, missing_key
from fastlogreg.features.cells.numbers import is_whole
from fastlogreg.features.encoding.encoder import Detail, EncodedChunk
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.io import arrays

NAME_BYTES = 200


class Names(NamedTuple):
    """The text of named values: one entry for each part, so a cross has several in a row."""

    owners: np.ndarray  # the key of the whole feature
    keys: np.ndarray  # the key of the part
    sizes: np.ndarray
    text: np.ndarray  # a bin has none, since its cell may be a rare value

    @classmethod
    def join(cls, pieces: list["Names"]) -> "Names":
        """The entries of all the pieces, in order."""
        empty = cls(np.empty(0, U64), np.empty(0, U64), np.empty(0, np.uint8), arrays.NO_BYTES)
        return cls(*map(np.concatenate, zip(empty, *pieces, strict=True)))

    def select(self, mask: np.ndarray) -> "Names":
        """The entries under a mask."""
        by_entry = self.owners[mask], self.keys[mask], self.sizes[mask]
        return Names(*by_entry, self.text[mask.repeat(self.sizes)])


class NameCollector:
    """Finds the text of the cells behind some entries of a batch."""

    def __init__(self, feature_spec: FeatureSpec) -> None:
        self.feature_spec, sources = feature_spec, feature_spec.member_plan.sources
        self.is_number = np.array([each.role in ("whole", "real") for each in feature_spec.columns])
        self.part_starts = np.cumsum([0, *map(len, feature_spec.features)])
        parts = [part for feature in feature_spec.features for part in feature]
        self.part_sources = np.array([sources.get(part, -1) for part in parts], np.int64)
        rows = (feature_spec.key_rows.get((part,), part[0]) for part in parts)
        self.part_rows = np.fromiter(rows, np.int64, len(parts))

    def names(
        self, encoded: EncodedChunk, detail: Detail, rows: np.ndarray, entries: np.ndarray
    ) -> Names:
        """The names behind some entries of the detail's batch, given the row of each."""
        features, owners = self._owners(detail, rows, entries)
        parts = self.part_starts[features]
        lengths = self.part_starts[features + 1] - parts
        if self.feature_spec.crosses:  # which have an entry for each of their parts
            rows, entries, owners = (each.repeat(lengths) for each in (rows, entries, owners))
            parts = (parts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(rows))
        key_rows, seeds = self.part_rows[parts], self.feature_spec.seeds
        keys, sources = detail.cells.keys[key_rows, rows], self.part_sources[parts]
        members = np.zeros(len(parts), np.int64)
        if detail.members:
            members = _members(detail, sources, rows, entries, lengths)
            keys[sources >= 0] = detail.members.keys[members[sources >= 0]]

        is_value = (key_rows < len(seeds)) & (keys != missing_key(seeds[key_rows % len(seeds)]))
        sizes = np.zeros(len(keys), np.uint8)
        cells = (each[is_value] for each in (key_rows, rows, sources, members))
        text, sizes[is_value] = self._texts(encoded, detail, *cells)
        return Names(owners, keys, sizes, text)

    def _owners(
        self, detail: Detail, rows: np.ndarray, entries: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The feature and the key of each entry."""
        if detail.keys is not None:
            return detail.batch.origins[entries].astype(np.int64), detail.keys[entries]
        places = entries - detail.batch.starts[rows]
        key_rows = self.feature_spec.plan.features[places]
        return self.feature_spec.fixed[places], detail.cells.keys[key_rows, rows]

    def _texts(
        self,
        encoded: EncodedChunk,
        detail: Detail,
        columns: np.ndarray,
        rows: np.ndarray,
        sources: np.ndarray,
        members: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bytes of some cells end to end, and their sizes."""
        numbers, rows = detail.cells.numbers[columns, rows], detail.rows[rows]
        text, sizes = encoded.reader.texts(columns, rows, NAME_BYTES)

        def put(places: np.ndarray, cells: np.ndarray) -> None:
            text[places, : cells.itemsize] = cells[:, None].view(np.uint8)
            sizes[places] = np.strings.str_len(cells)

        typed = np.flatnonzero((sizes < 0) & self.is_number[columns])
        if len(typed := typed[is_whole(numbers[typed])]):
            put(typed, numbers[typed].astype(np.int64).astype("S20"))
        for source in set(sources[sources >= 0].tolist()):
            own = np.flatnonzero(sources == source)
            assert detail.members is not None
            put(own, detail.members.texts(source, members[own], NAME_BYTES))
        for column in set(columns[sizes < 0].tolist()):  # other typed values
            own = np.flatnonzero(columns == column)
            array = arrays.as_text(encoded.chunk.column(column, rows[own]))
            put(own, np.array(arrays.to_bytes(array), f"S{NAME_BYTES}"))
        longest = sizes.max(initial=0)
        return text[:, :longest][np.arange(longest) < sizes[:, None]], sizes


def _members(
    detail: Detail, sources: np.ndarray, rows: np.ndarray, entries: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """For each part of some entries that is a list, its member. Each entry has so many parts.

    In a cross the last list's members change fastest, and then those of the others from the first.
    """
    assert detail.members is not None
    assert detail.ranks is not None
    firsts, counts = detail.members.cells[rows, sources].T.astype(np.int64)
    starts, counts = lengths.cumsum() - lengths, np.where(sources >= 0, counts, 1)
    lasts = np.maximum.reduceat(np.where(sources >= 0, np.arange(len(sources)), 0), starts)
    lasts = np.maximum(lasts, starts)  # of an entry with no list
    rest, digits = np.divmod(detail.ranks[entries[starts]], counts[lasts])
    firsts[lasts] += digits
    for place in range(lengths.max(initial=0) - 1):
        own = np.flatnonzero(starts + place < lasts)
        rest[own], digits = np.divmod(rest[own], counts[starts[own] + place])
        firsts[starts[own] + place] += digits
    return firsts
