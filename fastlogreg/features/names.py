"""The text of the values that have earned a name."""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.encoder import Detail, EncodedChunk
from fastlogreg.features.hashing import U64, missing_key
from fastlogreg.features.numbers import is_whole
from fastlogreg.features.spec import FeatureSpec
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
        self.feature_spec, features = feature_spec, feature_spec.features
        self.is_number = np.array(
            [column.role in ("whole", "real") for column in feature_spec.columns]
        )
        self.part_starts = np.cumsum([0, *map(len, features)])
        parts = [(part,) for feature in features for part in feature]
        self.part_rows = np.array([feature_spec.key_rows.get(part, 0) for part in parts], np.int64)

    def names(
        self, encoded: EncodedChunk, detail: Detail, rows: np.ndarray, entries: np.ndarray
    ) -> Names:
        """The names behind some entries of the detail's batch, given the row of each."""
        features, owners = self._owners(detail, rows, entries)
        parts = self.part_starts[features]
        if self.feature_spec.crosses:  # which have an entry for each of their parts
            lengths = self.part_starts[features + 1] - parts
            rows, entries, owners = (each.repeat(lengths) for each in (rows, entries, owners))
            parts = (parts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(rows))
        key_rows, seeds = self.part_rows[parts], self.feature_spec.seeds
        keys = detail.cells.keys[key_rows, rows]
        for column, members in detail.members.items():
            own = key_rows == column
            keys[own] = members.keys[detail.entry_members[entries[own]]]

        is_value = (key_rows < len(seeds)) & (keys != missing_key(seeds[key_rows % len(seeds)]))
        sizes = np.zeros(len(keys), np.uint8)
        cells = key_rows[is_value], rows[is_value], entries[is_value]
        text, sizes[is_value] = self._texts(encoded, detail, *cells)
        return Names(owners, keys, sizes, text)

    def _owners(
        self, detail: Detail, rows: np.ndarray, entries: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The feature and the key of each entry."""
        if detail.keys is not None:
            return detail.batch.origins[entries], detail.keys[entries]
        places = entries - detail.batch.starts[rows]
        key_rows = self.feature_spec.plan.features[places]
        return self.feature_spec.fixed[places], detail.cells.keys[key_rows, rows]

    def _texts(
        self,
        encoded: EncodedChunk,
        detail: Detail,
        columns: np.ndarray,
        rows: np.ndarray,
        entries: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bytes of some cells end to end, and their sizes."""
        numbers, rows = detail.cells.numbers[columns, rows], detail.rows[rows]
        text, sizes = encoded.reading.texts(columns, rows, NAME_BYTES)

        def put(places: np.ndarray, cells: np.ndarray) -> None:
            text[places, : cells.itemsize] = cells[:, None].view(np.uint8)
            sizes[places] = np.strings.str_len(cells)

        typed = np.flatnonzero((sizes < 0) & self.is_number[columns])
        if len(typed := typed[is_whole(numbers[typed])]):
            put(typed, numbers[typed].astype(np.int64).astype("S20"))
        for column in set(columns[sizes < 0].tolist()):  # other typed values, and members of lists
            own = np.flatnonzero(columns == column)
            if members := detail.members.get(column):
                places = members.places[detail.entry_members[entries[own]]]
                array = members.items.take(arrays.from_numpy(places))
            else:
                array = arrays.as_text(encoded.chunk.column(column, rows[own]))
            put(own, np.array(arrays.to_bytes(array), f"S{NAME_BYTES}"))
        longest = sizes.max(initial=0)
        return text[:, :longest][np.arange(longest) < sizes[:, None]], sizes
