"""Ranking a model's weights."""

from typing import TypedDict

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.table_stats import SHARED
from fastlogreg.inspection.main_effects import vector_effects
from fastlogreg.state.fitted import FittedModel

# The key to sort by, from the features' weights and their sizes under a ranking.
ORDERS = {
    "largest": lambda weights, sizes: -sizes,
    "smallest": lambda weights, sizes: sizes,
    "positive": lambda weights, sizes: np.where(weights > 0, -sizes, np.nan),
    "negative": lambda weights, sizes: np.where(weights < 0, -sizes, np.nan),
}


class FeatureRow(TypedDict):
    """A row of `top_features`."""

    column: str | None
    value: str | None
    weight: float
    count: int
    effect: float


def shown_weights(model: FittedModel) -> np.ndarray:
    """The weights with their vectors' main effects; those of numbers for one standard deviation."""
    return (model.stored_weights() + vector_effects(model).main) * model.stats.units()


def effects(model: FittedModel) -> np.ndarray:
    """Each weight's magnitude times its feature's standard deviation, joined with its pairs'."""
    main, _, spreads = vector_effects(model)
    weights = model.stored_weights() + main
    own = model.spec.kind.contribution_moments(weights, *model.stats.moments())[1]
    return np.hypot(own, spreads) if model.pairs else own


def feature_sizes(model: FittedModel, ranking: str) -> np.ndarray:
    """What a ranking compares the stored weights by."""
    if ranking not in ("effect", "weight"):
        raise OptionError(f"ranking must be effect or weight, not {ranking!r}")
    return effects(model) if ranking == "effect" else abs(shown_weights(model))


def smallest(keys: np.ndarray, count: int | None) -> np.ndarray:
    """The places of the smallest keys, in order, with ties by place. NaN is left out."""
    places = np.flatnonzero(~np.isnan(keys))
    if count is not None and 0 < count < len(places):
        places = places[keys[places] <= np.partition(keys[places], count - 1)[count - 1]]
    return places[np.argsort(keys[places], kind="stable")][:count]


def top_features(
    model: FittedModel,
    top: int | None = 20,
    order: str = "largest",
    min_count: int = 0,
    ranking: str = "effect",
) -> list[FeatureRow]:
    """The non-zero weights by name, in some order."""
    if order not in ORDERS:
        raise OptionError(f"order must be one of {', '.join(ORDERS)}, not {order!r}")
    if top is not None and top < 0:
        raise OptionError(f"the number of features cannot be negative, as {top} is")
    weights, counts = shown_weights(model), model.stats.counts()
    shown = (weights != 0) & (counts >= min_count)
    keys = ORDERS[order](weights, feature_sizes(model, ranking))
    places = smallest(np.where(shown, keys, np.nan), top).tolist()
    numbers = (each[places].tolist() for each in (weights, counts, effects(model)))
    rows = zip(model.stats.names(places), *numbers, strict=True)
    return [
        FeatureRow(column=column, value=value, weight=weight, count=int(count), effect=effect)
        for (column, value), weight, count, effect in rows
    ]


def phrase(row: FeatureRow) -> str:
    """A feature as people say it: `site=news.example`, `age in [32, 48)`."""
    column = row["column"] or "(unknown column)"
    value = row["value"] or "(unnamed)"
    if value.startswith("(linear"):
        return f"{column} {value}"
    is_range = value[0] in "[(" and value.removesuffix(SHARED)[-1] in ")]" and ", " in value
    return f"{column} in {value}" if is_range and ":" not in value else f"{column}={value}"
