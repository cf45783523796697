"""Ranking a model's weights."""

import functools
from typing import NotRequired, TypedDict

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.table_stats import SHARED
from fastlogreg.inspection.classes import NEEDS_CLASSES, centered, class_number
from fastlogreg.inspection.main_effects import vector_effects
from fastlogreg.models.outputs import as_column
from fastlogreg.state.fitted import FittedModel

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


class WeightSizes:
    """The measures that a model's weights are ranked by, in the shape of its `stored_weights`."""

    def __init__(self, model: FittedModel) -> None:
        self.model, self.weights = model, centered(model.stored_weights())
        if model.pairs:
            main, _, self.spreads = vector_effects(model)
            self.weights = self.weights + main

    @functools.cached_property
    def shown(self) -> np.ndarray:
        """The weights with their vectors' main effects; a number's for one standard deviation."""
        return self.weights * as_column(self.model.stats.units(), self.weights)

    @functools.cached_property
    def effects(self) -> np.ndarray:
        """Each weight's magnitude times its feature's standard deviation, with its pairs'."""
        stds = self.model.stats.moments()[1]
        own = abs(self.weights) * as_column(stds, self.weights)
        return np.hypot(own, self.spreads) if self.model.pairs else own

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
    sizes, counts = WeightSizes(model), model.stats.counts()
    weights, effects = sizes.shown.reshape(-1, width), sizes.effects.reshape(-1, width)
    keys = ORDERS[order](weights, sizes.under(ranking).reshape(-1, width))
    keys = np.where((weights != 0) & (counts >= min_count)[:, None], keys, np.nan)
    cells = []
    for group in groups:
        own = smallest(keys[:, group.start : group.stop].ravel(), top)
        cells.append(own // len(group) * width + group.start + own % len(group))
    places, numbers = cell = np.divmod(np.concatenate(cells), width)
    distinct = np.unique(places).tolist()
    names = dict(zip(distinct, model.stats.names(distinct), strict=True))
    columns = places, numbers, weights[cell], counts[places].astype(int), effects[cell]
    rows: list[FeatureRow] = []
    for place, number, weight, count, effect in zip(*(c.tolist() for c in columns), strict=True):
        column, value = names[place]
        row = FeatureRow(column=column, value=value, weight=weight, count=count, effect=effect)
        rows.append({"class": classes[number], **row} if classes else row)
    return rows


def without_negligible(rows: list[FeatureRow]) -> list[FeatureRow]:
    """Less the weights that a penalty has all but removed, beside the largest."""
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
