"""A model's features, and how a chunk becomes a batch of them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastlogreg import limits
from fastlogreg.errors import DataError, quoted
from fastlogreg.features import lists, times
from fastlogreg.features.batch import Batch
from fastlogreg.features.bins import BIN_PLAN, CROSS_PLAN, LINEAR_PLAN, make_features
from fastlogreg.features.cells import GROUP, Cells, cells_of
from fastlogreg.features.columns import GAP, RAW, ROLES, TREND, TREND_LIMIT, VALUE, Column
from fastlogreg.features.hashing import U64, column_seeds, hash_word, slot_of
from fastlogreg.features.numbers import EXACT_LIMIT, NUMBER, TEXT, float_key
from fastlogreg.sources import arrays
from fastlogreg.sources.chunk import Chunk
from fastlogreg.sources.headers import fold

Part = tuple[int, int]  # a column and a kind of feature
Feature = tuple[Part, ...]  # more than one part in a cross


@dataclass
class Encoded:
    """A batch, with what is needed to count and name the values behind it."""

    chunk: Chunk
    cells: Cells
    batch: Batch
    # Only with lists: each list column's members, and for each entry its key and its member.
    members: dict[int, lists.Members] = field(default_factory=dict)
    keys: np.ndarray | None = None
    entry_members: np.ndarray | None = None


class Encoding:
    """Features are numbered: those that every row has once, then those of lists."""

    def __init__(
        self, columns: list[Column], crosses: list[list[str]], bits: int, dropped: list[str]
    ) -> None:
        self.columns, self.crosses, self.bits, self.dropped = columns, crosses, bits, dropped
        self.size = 1 << bits
        self.seeds = column_seeds([column.name for column in columns])
        self.index = {column.name: index for index, column in enumerate(columns)}
        kept = [index for index, column in enumerate(columns) if column.name not in dropped]
        self.kept, self.names = kept, [columns[index].name for index in kept]
        self.lists = [index for index in kept if columns[index].role == "list"]

        features: list[Feature] = [
            ((index, kind),)
            for index, column in enumerate(columns)
            for kind in ([VALUE] if column.role == "list" else column.hashed)
        ]
        features += [tuple(map(self._crossed, sorted(cross, key=fold))) for cross in crosses]
        self.features = sorted(features, key=self._has_list)
        self.terms = [(i, kind) for i, column in enumerate(columns) for kind in column.linear]
        self.terms.sort(key=lambda term: term[1] == GAP)
        if len(self.features) > limits.MAX_FEATURES:
            raise DataError(
                f"{len(features):,} features a row; the limit is {limits.MAX_FEATURES:,}"
            )
        if len(self.terms) >= self.size:
            raise DataError(
                f"--bits {bits} is too few for {len(self.terms)} linear terms; raise it"
            )
        self._plan()

    def _crossed(self, name: str) -> Part:
        return self.index[name], ROLES[self.columns[self.index[name]].role].crossed

    def _has_list(self, feature: Feature) -> bool:
        return any(self.columns[column].role == "list" for column, _ in feature)

    def is_kept(self, feature: Feature) -> bool:
        return all(self.columns[column].name not in self.dropped for column, _ in feature)

    def title(self, feature: Feature) -> str:
        return ":".join(self.columns[column].name for column, _ in feature)

    def _plan(self) -> None:
        """Give every part and cross a row of keys, after the columns' own, and list the steps."""
        self.key_rows: dict[Feature, int] = {((i, VALUE),): i for i in range(len(self.columns))}
        bins: list[tuple[int, ...]] = []
        crosses: list[tuple[int, ...]] = []
        edges: list[float] = []

        def row_of(feature: Feature) -> int:
            if feature not in self.key_rows:
                sides = (row_of(feature[:-1]), row_of(feature[-1:])) if feature[1:] else ()
                out = self.key_rows[feature] = len(self.key_rows)
                if sides:
                    crosses.append((*sides, out))
                else:
                    own = self.columns[feature[0][0]].edges
                    bins.append((*feature[0], out, len(edges), len(edges) + len(own)))
                    edges.extend(own)
            return self.key_rows[feature]

        kept = [(number, f) for number, f in enumerate(self.features) if self.is_kept(f)]
        self.ragged = [(number, feature) for number, feature in kept if self._has_list(feature)]
        self.fixed = np.array([number for number, f in kept if not self._has_list(f)], np.int64)
        self.fixed_rows = np.array([row_of(self.features[n]) for n in self.fixed], np.int64)
        for _, feature in self.ragged:
            for part in feature:
                row_of((part,))
        self.plan = (
            np.array(bins, np.int64).reshape(-1, len(BIN_PLAN)),
            np.array(edges, np.float64),
            np.array(crosses, np.int64).reshape(-1, len(CROSS_PLAN)),
            self.fixed_rows,
            np.array([self._linear_step(*term) for term in self.terms]).reshape(
                -1, len(LINEAR_PLAN)
            ),
            self.size,
        )
        modes = {index: ROLES[self.columns[index].role].mode for index in self.kept}
        self.modes = {index: mode for index, mode in modes.items() if mode is not None}
        self.special = [i for i in self.kept if self.columns[i].role in self._FINISHERS]
        self.ids = [i for i in self.kept if self._holds_ids(self.columns[i])]

    def _linear_step(self, index: int, kind: str) -> tuple[float, ...]:
        column = self.columns[index]
        if column.name in self.dropped:
            return index, 0, 0, 0, 0
        return {
            TREND: (index, column.center, 1 / column.spread, TREND_LIMIT, 0),
            RAW: (index, 0, 1, np.inf, column.center),
            GAP: (index, 0, 0, 0, 1),
        }[kind]

    @staticmethod
    def _holds_ids(column: Column) -> bool:
        return column.role == "text" or (column.role == "whole" and column.largest > 0)

    def new_cells(self, rows: int) -> Cells:
        return Cells(rows, self.seeds, len(self.key_rows) - len(self.seeds))

    def encode(self, chunk: Chunk, places: Sequence[int] | None = None) -> Encoded:
        """`places` are where the chunk has `names`: by default, first."""
        chunk = chunk.rearranged(dict(zip(self.kept, places or range(len(self.kept)), strict=True)))
        for index in self.kept:
            if not isinstance(chunk.cells[index], int):
                check_type(chunk, index, self.columns[index].name, index in self.lists)
        cells = self.new_cells(chunk.rows)
        cells.read(chunk, self.modes)
        for index in self.special:
            self._FINISHERS[self.columns[index].role](self, chunk, cells, index)
        for index in self.ids:
            if self.columns[index].largest >= EXACT_LIMIT or not isinstance(
                chunk.cells[index], int
            ):
                self._refuse_inexact_ids(chunk, cells, index)
        width = len(self.fixed)
        slots = np.empty(cells.keys.shape[1] * width + GROUP, np.int32)
        dense = np.empty((chunk.rows, len(self.terms)))
        make_features(*self.plan, self.seeds, cells.keys, cells.numbers, slots, dense)
        encoded = Encoded(chunk, cells, Batch.of_width(slots, width, dense))
        return self._with_lists(encoded) if self.lists else encoded

    def _read_times(self, chunk: Chunk, cells: Cells, index: int) -> None:
        column, array = self.columns[index], chunk.column(index)
        seconds = cells.numbers[index, : chunk.rows] = times.seconds(array, column.format)
        gaps = np.flatnonzero(np.isnan(seconds))
        if len(gaps) and not times.is_time(array.type):
            unread = cells_of(chunk.column(index, gaps), self.seeds[:1], NUMBER).is_missing(0)
            wanted = f"a time like {column.format}" if column.format else "an ISO time"
            fix = "give its format with --time-format, or name it in --categorical"
            chunk.reject(gaps[~unread], index, f"in {quoted(column.name)} is not {wanted}; {fix}")

    def _check_numeric(self, chunk: Chunk, cells: Cells, index: int) -> None:
        numbers = cells.numbers[index, : chunk.rows]
        if not np.isfinite(numbers).all():
            bad = np.flatnonzero(cells.is_text(index) | np.isinf(numbers))
            name = quoted(self.columns[index].name)
            chunk.reject(bad, index, f"is not a finite number, but {name} is declared --numeric")
            numbers[bad] = np.nan

    def _rank_levels(self, chunk: Chunk, cells: Cells, index: int) -> None:
        column, keys = self.columns[index], cells.keys[index, : chunk.rows]
        levels = self.level_keys(index)
        order = np.argsort(levels)
        nearest = order[np.minimum(np.searchsorted(levels, keys, sorter=order), len(order) - 1)]
        listed = levels[nearest] == keys
        cells.numbers[index, : chunk.rows] = np.where(listed, nearest + 1, np.nan)
        unlisted = np.flatnonzero(~listed & ~cells.is_missing(index))
        chunk.reject(
            unlisted, index, f"is not a level of {quoted(column.name)}; add it to --ordinal"
        )

    def level_keys(self, index: int) -> np.ndarray:
        levels = arrays.from_bytes([level.encode() for level in self.columns[index].levels])
        return cells_of(levels, self.seeds[index : index + 1], TEXT).keys[0, : len(levels)]

    _FINISHERS = {"time": _read_times, "numeric": _check_numeric, "ordinal": _rank_levels}  # noqa: RUF012

    def _refuse_inexact_ids(self, chunk: Chunk, cells: Cells, index: int) -> None:
        array = chunk.cells[index]
        if not isinstance(array, int) and types.is_floating(value_type(array.type)):
            array = arrays.decoded(array)
            sizes = abs(arrays.values(array))
            limit = 2.0 ** (np.finfo(sizes.dtype).nmant + 1)
            if not np.fmax.reduce(sizes, initial=0) >= limit:
                return
            inexact = (sizes >= limit) & (sizes < np.inf) & ~arrays.nulls(array)
        elif self.columns[index].largest >= EXACT_LIMIT:
            inexact = is_inexact(cells, index)
        else:
            return
        problem = (
            f"is a float too large to hold an id of {quoted(self.columns[index].name)} exactly"
        )
        chunk.reject(np.flatnonzero(inexact), index, f"{problem}; store it as integers or text")

    def _with_lists(self, encoded: Encoded) -> Encoded:
        """Append the features of lists to each row's others."""
        chunk, cell_keys = encoded.chunk, encoded.cells.keys[:, : encoded.chunk.rows]
        for index in self.lists:
            separator, seed = self.columns[index].format, self.seeds[index : index + 1]
            encoded.members[index] = lists.members(chunk.column(index), separator, seed)
        rows = [np.repeat(np.arange(chunk.rows), len(self.fixed))]
        keys = [cell_keys[self.fixed_rows].T.ravel()]
        origins = [np.tile(self.fixed, chunk.rows)]
        members = [np.zeros(len(rows[0]), np.int64)]
        for number, feature in self.ragged:
            [own] = [encoded.members[column] for column, _ in feature if column in self.lists]
            parts = [
                own.keys if part[0] in self.lists else cell_keys[self.key_rows[part,], own.rows]
                for part in feature
            ]
            rows.append(own.rows)
            keys.append(functools.reduce(lambda left, right: hash_word(right, left), parts))
            origins.append(np.full(len(own.rows), number))
            members.append(np.arange(len(own.rows)))
        all_rows = np.concatenate(rows)
        order = np.argsort(all_rows, kind="stable")
        encoded.keys = np.concatenate(keys)[order]
        encoded.entry_members = np.concatenate(members)[order]
        encoded.batch = Batch(
            np.concatenate([[0], np.cumsum(np.bincount(all_rows, minlength=chunk.rows))]),
            self.slots(encoded.keys),
            encoded.batch.dense,
            origins=np.concatenate(origins)[order].astype(np.int32),
        )
        return encoded

    def slots(self, keys: np.ndarray) -> np.ndarray:
        return slot_of(keys, U64(len(self.terms)), U64(self.size)).astype(np.int32)


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else getattr(kind, "storage_type", kind)


def check_type(chunk: Chunk, index: int, name: str, is_list: bool) -> None:
    kind = value_type(chunk.cells[index].type)
    if types.is_nested(kind.value_type if is_list and arrays.is_list(kind) else kind):
        problem = (
            f"column {quoted(name)} has the type {quoted(kind, 80)}, which cannot be used here"
        )
        raise chunk.error(0, f"{problem}; leave it out with --ignore")


def is_inexact(cells: Cells, index: int) -> np.ndarray:
    """Cells that were floats, by type or by spelling, past the size where floats are exact."""
    numbers, keys = cells.numbers[index, : cells.rows], cells.keys[index, : cells.rows]
    large = (abs(numbers) >= EXACT_LIMIT) & np.isfinite(numbers)
    return large & (keys == float_key(numbers, cells.seeds[index : index + 1]))
