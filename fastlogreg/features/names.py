"""The text of the values that have earned a name."""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.encoder import Detail, Encoded
from fastlogreg.features.encoding import Encoding
from fastlogreg.features.hashing import U64
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Spans

NAME_BYTES = 200


class Names(NamedTuple):
    """One entry for each part of each named value; a cross has several in a row."""

    owners: np.ndarray  # the key of the whole feature
    keys: np.ndarray  # the key of the part
    sizes: np.ndarray
    text: np.ndarray  # a bin has none, since its cell may be a rare value

    @classmethod
    def join(cls, pieces: list["Names"]) -> "Names":
        empty = cls(np.empty(0, U64), np.empty(0, U64), np.empty(0, np.uint8), arrays.NO_BYTES)
        return cls(*map(np.concatenate, zip(empty, *pieces, strict=True)))

    def select(self, mask: np.ndarray) -> "Names":
        by_entry = self.owners[mask], self.keys[mask], self.sizes[mask]
        return Names(*by_entry, self.text[mask.repeat(self.sizes)])


class NameTaker:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding, features = encoding, encoding.features
        self.part_starts = np.cumsum([0, *map(len, features)])
        parts = [(part,) for feature in features for part in feature]
        self.part_rows = np.array([encoding.key_rows.get(part, 0) for part in parts], np.int64)

    def names(
        self, encoded: Encoded, detail: Detail, rows: np.ndarray, entries: np.ndarray
    ) -> Names:
        """The names behind some entries of the detail's batch, given the row of each."""
        if detail.keys is None:
            places = entries - detail.batch.starts[rows]
            features, owners = (
                self.encoding.fixed[places],
                detail.cells.keys[self.encoding.recipe.features[places], rows],
            )
        else:
            features, owners = detail.batch.origins[entries], detail.keys[entries]
        parts = self.part_starts[features]
        if self.encoding.crosses:
            lengths = self.part_starts[features + 1] - parts
            rows, entries, owners = (each.repeat(lengths) for each in (rows, entries, owners))
            parts = (parts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(rows))
        sources = self.part_rows[parts]
        keys, sizes = detail.cells.keys[sources, rows], np.zeros(len(rows), np.uint8)
        chunk, columns, rows = encoded.chunk, len(self.encoding.columns), detail.rows[rows]
        fields = np.array(
            [cells if isinstance(cells, int) else -1 for cells in chunk.cells[:columns]]
        )
        if chunk.spans and fields.min() >= 0 and not detail.members:  # all in one copy
            own = np.flatnonzero(sources < columns)
            text, offsets = chunk.spans.copy(
                rows[own] * chunk.spans.stride + fields[sources[own]], NAME_BYTES
            )
            sizes[own] = np.diff(offsets)
            return Names(owners, keys, sizes, text)

        starts, texts, total = np.zeros(len(rows), np.int64), [arrays.NO_BYTES], 0
        for column in np.flatnonzero(np.bincount(sources)[:columns]).tolist():
            own = np.flatnonzero(sources == column)
            if members := detail.members.get(column):
                assert detail.entry_members is not None
                member = detail.entry_members[entries[own]]
                keys[own], places = members.keys[member], members.places[member]
                array = members.items.take(arrays.from_numpy(places, places < 0))
            else:
                array = arrays.as_text(chunk.column(column, rows[own]))
            text, offsets = arrays.text_buffers(array)
            starts[own], sizes[own] = total + offsets[:-1], np.minimum(np.diff(offsets), NAME_BYTES)
            texts.append(text)
            total += len(text)
        pairs = np.stack([starts, starts + sizes], axis=1).ravel()
        joined = Spans(arrays.frozen(np.concatenate(texts)), pairs)
        return Names(owners, keys, sizes, joined.copy(np.arange(0, len(pairs), 2))[0])
