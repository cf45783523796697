"""Ranking a model's weights."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.table_stats import SHARED
from fastlogreg.inspection.classes import NEEDS_CLASSES, centered, class_number
from fastlogreg.inspection.main_effects import vector_effects
from fastlogreg.models.outputs import as_column
from fastlogreg.state.fitted import FittedModel

BLOCK_WEIGHTS = 1 << 21
NEGLIGIBLE = 1e-6

# The key to sort by, from the features' weights and their sizes under a ranking.
ORDERS = {
    "largest": lambda weights, sizes: -sizes,
    "smallest": lambda weights, sizes: sizes,
    "positive": lambda weights, sizes: np.where(weights > 0, -sizes, np.nan),
    "negative": lambda weights, sizes: np.where(weights < 0, -sizes, np.nan),
}

# A row of `top_features`. Only a multiclass model's has a class.
FeatureRow = TypedDict(
    "FeatureRow",
    {
        "class": NotRequired[object],
        "column": str | None,
        "value": str | None,
        "weight": float,
        "count": int,
        "effect": float,
    },
)


@dataclass
class WeightSizes:
    """The measures that some features' weights are ranked by, in the shape of those weights."""

    weights: np.ndarray  # centred, and with their vectors' main effects
    units: np.ndarray  # see `FeatureStats.units`
    stds: np.ndarray
    spreads: np.ndarray | None  # see `VectorEffects`

    @classmethod
    def of(cls, model: FittedModel) -> "WeightSizes":
        """The sizes of all a model's `stored_weights`."""
        return next(cls.blocks(model, len(model.slots) + len(model.linear) + 1))

    @classmethod
    def blocks(cls, model: FittedModel, step: int) -> Iterator["WeightSizes"]:
        """The sizes of `step` features at a time, which bounds memory."""
        units, stds, n_slots = model.stats.units(), model.stats.moments()[1], len(model.slots)
        vectors = vector_effects(model) if model.pairs else None
        for first in range(0, len(stds) or 1, step):
            own = slice(first, first + step)
            terms = slice(max(first - n_slots, 0), max(own.stop - n_slots, 0))
            weights = centered(np.concatenate([model.hashed[own], model.linear[terms]]))
            if vectors:
                yield cls(weights + vectors.main[own], units[own], stds[own], vectors.spreads[own])
            else:
                yield cls(weights, units[own], stds[own], None)

    @functools.cached_property
    def shown(self) -> np.ndarray:
        """The weights, with a number's for one standard deviation."""
        return self.weights * as_column(self.units, self.weights)

    @functools.cached_property
    def effects(self) -> np.ndarray:
        """Each weight's magnitude times its feature's standard deviation, with its pairs'."""
        own = abs(self.weights) * as_column(self.stds, self.weights)
        return own if self.spreads is None else np.hypot(own, self.spreads)

    def under(self, ranking: str) -> np.ndarray:
        """What a ranking compares."""
        if ranking not in ("effect", "weight"):
            raise OptionError(f"ranking must be effect or weight, not {ranking!r}")
        return self.effects if ranking == "effect" else abs(self.shown)


def smallest(keys: np.ndarray, count: int | None) -> np.ndarray:
    """The places of the smallest keys, in order, with ties by place. NaN is left out."""
    places = np.flatnonzero(~np.isnan(keys))
    if count is not None and 0 < count < len(places):
        places = places[keys[places] <= np.partition(keys[places], count - 1)[count - 1]]
    return places[np.argsort(keys[places], kind="stable")][:count]


def feature_columns(model: FittedModel) -> list[str]:
    """The header of a table of `top_features`."""
    return list(FeatureRow.__annotations__)[not model.spec.loss.is_multiclass :]


def top_features(
    model: FittedModel,
    top: int | None = 20,
    order: str = "largest",
    min_count: int = 0,
    ranking: str = "effect",
    of_class: object = None,
    by_class: bool = False,
) -> list[FeatureRow]:
    """The non-zero weights by name, in some order: of all classes, of one, or of each in turn."""
    if order not in ORDERS:
        raise OptionError(f"order must be one of {', '.join(ORDERS)}, not {order!r}")
    if top is not None and top < 0:
        raise OptionError(f"the number of features cannot be negative, as {top} is")
    classes = model.spec.labels.values if model.spec.loss.is_multiclass else None
    if by_class and not classes:
        raise OptionError(f"--by-class (by_class) {NEEDS_CLASSES}")
    width = len(classes or [None])
    groups = [range(at, at + 1) for at in range(width)] if by_class else [range(width)]
    if of_class is not None:
        groups = [range(at := class_number(model, of_class), at + 1)]
    counts, step, found = model.stats.counts(), max(BLOCK_WEIGHTS // width, 1), []
    for first, sizes in zip(itertools.count(0, step), WeightSizes.blocks(model, step)):
        weights, effects = sizes.shown.reshape(-1, width), sizes.effects.reshape(-1, width)
        keys = ORDERS[order](weights, sizes.under(ranking).reshape(-1, width))
        is_shown = (weights != 0) & (counts[first : first + step] >= min_count)[:, None]
        cell = _best_cells(np.where(is_shown, keys, np.nan), groups, top)
        found.append((cell[0] + first, cell[1], keys[cell], weights[cell], effects[cell]))
    places, numbers, keys, weights, effects = map(np.concatenate, zip(*found, strict=True))
    best = np.lexsort([numbers, places, keys, lists := numbers * by_class])
    if top is not None:
        best = best[np.arange(len(best)) - lists[best].searchsorted(lists[best]) < top]
    places, numbers = places[best], numbers[best]
    distinct = np.unique(places).tolist()
    names = dict(zip(distinct, model.stats.names(distinct), strict=True))
    columns = places, numbers, weights[best], counts[places].astype(int), effects[best]
    rows: list[FeatureRow] = []
    for place, number, weight, count, effect in zip(*(c.tolist() for c in columns), strict=True):
        column, value = names[place]
        row = FeatureRow(column=column, value=value, weight=weight, count=count, effect=effect)
        rows.append({"class": classes[number], **row} if classes else row)
    return rows


def _best_cells(keys: np.ndarray, groups: list[range], top: int | None) -> tuple[np.ndarray, ...]:
    """The rows and the columns of the smallest keys within each group of columns."""
    width, cells = keys.shape[1], []
    for group in groups:
        own = smallest(keys[:, group.start : group.stop].ravel(), top)
        cells.append(own // len(group) * width + group.start + own % len(group))
    return np.divmod(np.concatenate(cells), width)


def without_negligible(rows: list[FeatureRow]) -> list[FeatureRow]:
    """The rows without those whose weights are next to nothing beside the largest."""
    least = NEGLIGIBLE * max((abs(row["weight"]) for row in rows), default=0)
    return [row for row in rows if abs(row["weight"]) >= least]


def phrase(row: FeatureRow) -> str:
    """A feature as people say it: `site=news.example`, `age in [32, 48)`."""
    column = row["column"] or "(unknown column)"
    value = row["value"] or "(unnamed)"
    if value.startswith("(linear"):
        return f"{column} {value}"
    is_range = value[0] in "[(" and value.removesuffix(SHARED)[-1] in ")]" and ", " in value
    return f"{column} in {value}" if is_range and ":" not in value else f"{column}={value}"
