"""A model's features: which there are, and the plan that derives them from cells."""

import math
from collections.abc import Sequence

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError
from fastlogreg.features.cells.columns import (
    ELEMENT,
    GAP,
    LIST_ROLES,
    RAW,
    ROLES,
    TREND,
    VALUE,
    Column,
)
from fastlogreg.features.cells.hashing import U64, column_seeds, slot_of
from fastlogreg.features.cells.plan import FeaturePlan
from fastlogreg.features.tokens.member_plan import Feature, MemberPlan, Part
from fastlogreg.io.headers import fold


class FeatureSpec:
    """A table's columns with their roles, and the features that they give.

    Features are numbered: the `fixed` ones, which every row has once; then the `ragged` ones,
    which come from lists.

    A `dropped` column is never read, but keeps its place, so that no slot or number changes.

    Hashing starts at `first_slot`, after the linear terms that the model was first trained with.
    """

    def __init__(
        self,
        columns: list[Column],
        crosses: list[list[str]],
        bits: int,
        dropped: list[str],
        targets: Sequence[Column] = (),
        first_slot: int | None = None,
    ) -> None:
        self.columns = columns
        self.crosses = crosses
        self.bits = bits
        self.dropped = dropped
        self.targets = list(targets)  # the label, weight and impressions, where they are amounts
        self.size = 1 << bits
        self.seeds = column_seeds([column.name for column in columns])
        self.index = {column.name: index for index, column in enumerate(columns)}
        self.kept = sorted(set(range(len(columns))) - {self.index[name] for name in dropped})
        self.names = [columns[index].name for index in self.kept]
        self.lists = [index for index in self.kept if columns[index].role in LIST_ROLES]
        modes = {index: columns[index].mode for index in self.kept}
        self.modes = {index: mode for index, mode in modes.items() if mode is not None}

        features: list[Feature] = [
            ((index, kind),) for index, column in enumerate(columns) for kind in column.hashed
        ]
        features += [tuple(map(self._crossed, sorted(cross, key=fold))) for cross in crosses]
        self.features = sorted(features, key=self._has_list)
        self.terms = [(i, kind) for i, column in enumerate(columns) for kind in column.linear]
        self.terms.sort(key=lambda term: (term[1] == ELEMENT, term[1] == GAP))
        if len(features) > limits.MAX_FEATURES:
            raise DataError(
                f"{len(features):,} features a row; the limit is {limits.MAX_FEATURES:,}"
            )
        self.first_slot = len(self.terms) if first_slot is None else first_slot
        if self.first_slot >= self.size:
            raise DataError(
                f"--bits {bits} is too few for {len(self.terms)} linear terms; raise it"
            )

        kept = [(number, f) for number, f in enumerate(self.features) if self.is_kept(f)]
        self.ragged = [(number, feature) for number, feature in kept if self._has_list(feature)]
        self.fixed = np.array([number for number, f in kept if not self._has_list(f)], np.int64)
        self.key_rows: dict[Feature, int] = {((i, VALUE),): i for i in range(len(columns))}
        self.plan = self._make_plan()
        self.member_plan = MemberPlan(columns, self.seeds, self.ragged, self.key_rows)
        self.first_terms = {i: term for term, (i, _) in reversed(list(enumerate(self.terms)))}
        # About how many sparse features a row has, with each member of a list as one.
        self.row_entries = len(self.fixed) + sum(
            math.ceil(min(math.prod(columns[i].length for i, _ in feature), limits.MAX_FEATURES))
            for _, feature in self.ragged
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Built anew, since kernels are compiled for writable arrays, which Dask's copies are not.
        own = self.columns, self.crosses, self.bits, self.dropped, self.targets, self.first_slot
        return FeatureSpec, own

    @property
    def has_spellings(self) -> bool:
        """False for a model that was first trained in format 1."""
        return all(column.spelling for column in self.columns)

    @property
    def has_many_crosses(self) -> bool:
        """Whether crosses make a batch far larger than its chunk."""
        cells = sum(self.columns[index].length for index in self.kept)
        return bool(self.crosses) and self.row_entries > 3 * cells

    @property
    def cross_places(self) -> np.ndarray | None:
        """The start and the end of the crosses among a row's fixed features, if it has any."""
        singles = sum(len(self.features[number]) == 1 for number in self.fixed)  # come first
        return np.array([singles, len(self.fixed)]) if singles < len(self.fixed) else None

    def is_kept(self, feature: Feature) -> bool:
        """Whether none of a feature's columns is dropped."""
        return not self.dropped or all(self.columns[i].name not in self.dropped for i, _ in feature)

    def title(self, feature: Feature) -> str:
        """The names of a feature's columns, as in `site:country`."""
        return ":".join(self.columns[column].name for column, _ in feature)

    def slots(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key."""
        return slot_of(keys, U64(self.first_slot), U64(self.size)).astype(np.int32)

    def _crossed(self, name: str) -> Part:
        return self.index[name], ROLES[self.columns[self.index[name]].role].crossed

    def _has_list(self, feature: Feature) -> bool:
        return any(self.columns[column].role in LIST_ROLES for column, _ in feature)

    def _make_plan(self) -> FeaturePlan:
        """Give every bin and cross a row of keys, after the columns' own, and list the steps."""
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

        features = [row_of(self.features[number]) for number in self.fixed]
        for _, feature in self.ragged:
            for part in feature:
                if not self._has_list((part,)):
                    row_of((part,))
        terms = [self._linear_step(*term) for term in self.terms if term[1] != ELEMENT]
        sizes = len(self.terms), self.first_slot, self.size
        return FeaturePlan.of(bins, edges, crosses, features, terms, *sizes)

    def _linear_step(self, index: int, kind: str) -> tuple[float, ...]:
        column = self.columns[index]
        if column.name in self.dropped:
            return index, 0, 0, 0, 0
        return {
            TREND: (index, column.center, 1 / column.spread, column.limit, 0),
            RAW: (index, 0, 1, np.inf, column.center),
            GAP: (index, 0, 0, 0, 1),
        }[kind]
