"""Ranking a model's weights and columns."""

from typing import TypedDict

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.table_stats import SHARED
from fastlogreg.state.fitted import FittedModel

ORDERS = {
    "largest": lambda weights: -abs(weights),
    "smallest": abs,
    "positive": lambda weights: np.where(weights > 0, -weights, np.nan),
    "negative": lambda weights: np.where(weights < 0, weights, np.nan),
}


class FeatureRow(TypedDict):
    """A row of `top_features`."""

    column: str | None
    value: str | None
    weight: float
    count: int


class ImportanceRow(TypedDict):
    """A row of `column_importance`."""

    column: str
    importance: float


def shown_weights(model: FittedModel) -> np.ndarray:
    """The stored weights; those of numbers for a change of one standard deviation."""
    return model.stored_weights() * model.stats.units()


def smallest(keys: np.ndarray, count: int | None) -> np.ndarray:
    """The places of the smallest keys, in order, with ties by place. NaN is left out."""
    places = np.flatnonzero(~np.isnan(keys))
    if count is not None and 0 < count < len(places):
        places = places[keys[places] <= np.partition(keys[places], count - 1)[count - 1]]
    return places[np.argsort(keys[places], kind="stable")][:count]


def top_features(
    model: FittedModel, top: int | None = 20, order: str = "largest", min_count: int = 0
) -> list[FeatureRow]:
    """The non-zero weights by name, in some order."""
    if order not in ORDERS:
        raise OptionError(f"order must be one of {', '.join(ORDERS)}, not {order!r}")
    if top is not None and top < 0:
        raise OptionError(f"the number of features cannot be negative, as {top} is")
    weights, counts = shown_weights(model), model.stats.counts()
    shown = (weights != 0) & (counts >= min_count)
    places = smallest(np.where(shown, ORDERS[order](weights), np.nan), top).tolist()
    return [
        FeatureRow(column=column, value=value, weight=float(weights[at]), count=int(counts[at]))
        for at, (column, value) in zip(places, model.stats.names(places), strict=True)
    ]


def phrase(row: FeatureRow) -> str:
    """A feature as people say it: `site=news.example`, `age in [32, 48)`."""
    column = row["column"] or "(unknown column)"
    value = row["value"] or "(unnamed)"
    if value.startswith("(linear"):
        return f"{column} {value}"
    is_range = value[0] in "[(" and value.removesuffix(SHARED)[-1] in ")]" and ", " in value
    return f"{column} in {value}" if is_range and ":" not in value else f"{column}={value}"


def column_importance(model: FittedModel) -> list[ImportanceRow]:
    """How much of the mean loss each column saves, most important first."""
    spec, log = model.spec, model.log
    if groups := spec.featurizer.column_groups():
        titles, gains = groups.titles, np.array([log.importance(title) for title in groups.titles])
    else:  # one weight cannot memorise noise, so its size says enough
        every = spec.featurizer.stats(np.arange(spec.featurizer.n_slots), model.counts, log.rows)
        _, stds = spec.kind.contribution_moments(model.coefficients(), *every.moments())
        titles = [str(column) for column, _ in every.names(range(len(stds)))]
        gains = stds**2 * spec.loss.hessian(log.mean_label) / 2
    order = smallest(-gains, None)
    return [ImportanceRow(column=titles[at], importance=float(gains[at])) for at in order]
