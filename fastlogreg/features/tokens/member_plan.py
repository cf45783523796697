"""Which lists a row's cells give, and the features that are made from their members."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastlogreg.features.cells.columns import LIST_ROLES, Column
from fastlogreg.features.tokens.sources import TokenSyntax

Part = tuple[int, int]  # a column and a kind of feature
Feature = tuple[Part, ...]  # more than one part in a cross
NUMBER, PARTS, FIRST_PART = range(3)  # the columns of `steps`


class MemberPlan:
    """The steps from members to a batch. A *source* is a part of a feature that is a list."""

    def __init__(
        self,
        columns: Sequence[Column],
        seeds: np.ndarray,
        features: Sequence[tuple[int, Feature]],
        key_rows: Mapping[Feature, int],
    ) -> None:
        """Plan the `features` that have a list, each given with its number."""
        parts = dict.fromkeys(part for _, feature in features for part in feature)
        lists = [part for part in parts if columns[part[0]].role in LIST_ROLES]
        self.sources = {part: source for source, part in enumerate(lists)}
        self.singles = sum(len(feature) == 1 for _, feature in features)  # which come first
        self.needs_cells = len(lists) < len(parts)  # since a list is crossed with another column
        self.has_values = np.array([columns[i].role != "list" for i, _ in lists], np.uint8)
        # For each feature: its number, and for each part its source or else ~ its row of keys.
        longest = max((len(feature) for _, feature in features), default=0)
        self.steps = np.zeros((len(features), FIRST_PART + longest), np.int64)
        for step, (number, feature) in zip(self.steps, features, strict=True):
            own = [self.sources[p] if p in self.sources else ~key_rows[p,] for p in feature]
            step[: FIRST_PART + len(own)] = number, len(own), *own
        self.syntaxes = [TokenSyntax.of(columns[i], int(seeds[i]), kind) for i, kind in lists]
        self.per_row = sum(columns[i].length for i, _ in lists)
