"""From a chunk to a batch: the columns that need more than reading, then the kernel, then lists."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.features import lists
from fastlogreg.features.batch import Batch
from fastlogreg.features.encoding import Encoding
from fastlogreg.features.hashing import hash_word
from fastlogreg.features.preparing import PREPARERS, check_type
from fastlogreg.features.reading import Cells, Reading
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
                prepare(chunk, self.reading, column, index)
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
