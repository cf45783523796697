"""From a chunk to a batch: the columns that need more than reading, then the kernel, then lists."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import quoted
from fastlogreg.features import lists
from fastlogreg.features.batch import Batch
from fastlogreg.features.cell_reader import CellReader, Cells
from fastlogreg.features.conversions import PREPARERS, check_type, with_common_types
from fastlogreg.features.hashing import hash_word
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.io.chunk import Chunk

FEW_KEYS = 1 << 17  # so few cost less to keep than to make again


class Detail(NamedTuple):
    """Some rows of a chunk, with what is needed to count and name the values behind their slots."""

    rows: np.ndarray
    cells: Cells
    batch: Batch
    # Only with lists: each list column's members, and for each entry its key and its member.
    members: dict[int, lists.Members]
    keys: np.ndarray | None = None
    entry_members: np.ndarray = np.empty(0, np.int64)


class EncodedChunk:
    """A chunk with its batch of features, and the means to look at some rows in detail.

    `places` are where the chunk has the spec's `names`: by default, first.
    """

    def __init__(
        self, feature_spec: FeatureSpec, chunk: Chunk, places: Sequence[int] | None = None
    ) -> None:
        self.feature_spec = feature_spec
        chunk = chunk.rearranged(
            dict(zip(feature_spec.kept, places or range(len(feature_spec.kept)), strict=True))
        )
        if feature_spec.has_spellings:
            chunk = with_common_types(chunk, feature_spec.kept)
        for index in feature_spec.kept:
            check_type(chunk, index, feature_spec.columns[index].name, index in feature_spec.lists)
        self.chunk = chunk = _within_limit(feature_spec, chunk) if feature_spec.lists else chunk
        self.reading = CellReader.of(chunk, feature_spec.modes, feature_spec.seeds)
        for index in feature_spec.kept:
            if prepare := PREPARERS.get((column := feature_spec.columns[index]).role):
                prepare(chunk, self.reading, column, index)
        keeps = chunk.rows * len(feature_spec.key_rows) <= FEW_KEYS or feature_spec.lists
        self.whole = self._detail(None, kept=bool(keeps))
        self.batch, self.has_keys = self.whole.batch, keeps

    def drop_cells(self) -> None:
        """Free all but the batch."""
        del self.chunk, self.reading

    def detail(self, rows: np.ndarray) -> Detail:
        """The detail of the rows at some rising positions."""
        return self.whole if self.has_keys and len(rows) == self.chunk.rows else self._detail(rows)

    def _detail(self, rows: np.ndarray | None, kept: bool = True) -> Detail:
        feature_spec = self.feature_spec
        cells = self.reading.read(rows, feature_spec.plan, kept)
        batch = Batch.of_width(cells.slots, len(feature_spec.fixed), cells.dense)
        members = {
            index: lists.members(
                self.chunk.column(index, rows),
                feature_spec.columns[index],
                feature_spec.seeds[index : index + 1],
            )
            for index in feature_spec.lists
        }
        detail = Detail(np.arange(cells.rows) if rows is None else rows, cells, batch, members)
        return _with_lists(feature_spec, detail) if members else detail


def _within_limit(feature_spec: FeatureSpec, chunk: Chunk) -> Chunk:
    """Reject the rows whose lists give too many features, before any memory is spent on those."""
    columns = feature_spec.columns
    lengths = {i: lists.lengths(chunk.column(i), columns[i]) for i in feature_spec.lists}
    parts = (column for _, feature in feature_spec.ragged for column, _ in feature)
    counts = sum((lengths[i] for i in parts if i in lengths), np.array(len(feature_spec.fixed)))
    is_over = counts > limits.MAX_FEATURES
    if not is_over.any():
        return chunk
    if not chunk.skips:
        row = int(is_over.argmax())
        longest = max(lengths, key=lambda index: lengths[index][row])
        raise chunk.error(
            row,
            f"the {lengths[longest][row]:,} members of {quoted(columns[longest].name)} make "
            f"{counts[row]:,} features, but the limit is {limits.MAX_FEATURES:,} a row; "
            "shorten the list, or use --on-bad-rows skip",
        )
    chunk.rejected += np.flatnonzero(is_over).tolist()
    cells = list(chunk.cells)
    for index in lengths:
        cells[index] = lists.emptied(chunk.column(index), is_over)
    return replace(chunk, cells=cells)


def _with_lists(feature_spec: FeatureSpec, detail: Detail) -> Detail:
    """Append the features of lists to each row's others."""
    count = detail.cells.rows
    cell_keys = detail.cells.keys[:, :count]
    rows = [np.repeat(np.arange(count), len(feature_spec.fixed))]
    keys = [cell_keys[feature_spec.plan.features].T.ravel()]
    origins = [np.tile(feature_spec.fixed, count)]
    members = [np.zeros(len(rows[0]), np.int64)]
    for number, feature in feature_spec.ragged:
        [own] = [detail.members[column] for column, _ in feature if column in detail.members]
        parts = [
            own.keys
            if part[0] in detail.members
            else cell_keys[feature_spec.key_rows[part,], own.rows]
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
        feature_spec.slots(all_keys),
        detail.batch.dense,
        origins=np.concatenate(origins)[order].astype(np.int32),
    )
    return detail._replace(batch=batch, keys=all_keys, entry_members=np.concatenate(members)[order])
