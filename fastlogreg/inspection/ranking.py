"""Reading a model: its weights by name, its columns by importance."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.bins import bin_names
from fastlogreg.features.columns import GAP, VALUE
from fastlogreg.features.display import spell
from fastlogreg.features.hashing import missing_key
from fastlogreg.features.names import NAME_BYTES, Names
from fastlogreg.features.spec import Feature, FeatureSpec, Part
from fastlogreg.models.model import Model
from fastlogreg.training.importance import gain

MISSING = "(missing)"
SHARED = " (shared slot)"
ORDERS = {
    "largest": lambda weights: -abs(weights),
    "smallest": abs,
    "positive": lambda weights: np.where(weights > 0, -weights, np.nan),
    "negative": lambda weights: np.where(weights < 0, weights, np.nan),
}
Row = dict[str, Any]


class Namer:
    """Names for the parts of features."""

    def __init__(self, feature_spec: FeatureSpec, names: Names) -> None:
        self.feature_spec, self.names = feature_spec, names
        self.ends = np.cumsum(names.sizes, dtype=np.int64)
        self.bins = functools.cache(self._bins)

    def _bins(self, column: int, kind: int) -> dict[int, str]:
        seed = self.feature_spec.seeds[column : column + 1]
        return bin_names(self.feature_spec.columns[column], kind, seed)

    def value(self, feature: Feature, entries: Iterable[int]) -> str | None:
        """A feature's value, from its entries among the names."""
        parts = [self._part(part, entry) for part, entry in zip(feature, entries, strict=False)]
        if len(parts) < len(feature) or None in parts:
            return None
        return ":".join(map(str, parts))

    def _part(self, part: Part, entry: int) -> str | None:
        column, kind = part
        key = int(self.names.keys[entry])
        end = self.ends[entry]
        text = self.names.text[end - self.names.sizes[entry] : end].tobytes()
        if kind != VALUE:
            return self.bins(column, kind).get(key)
        seed = self.feature_spec.seeds[column : column + 1]
        if key == missing_key(seed)[0]:
            return MISSING
        spelling = spell(text, self.feature_spec.columns[column].role)
        return f"{spelling}..." if len(text) == NAME_BYTES else spelling

    def term(self, term: int) -> tuple[str, str]:
        index, kind = self.feature_spec.terms[term]
        column = self.feature_spec.columns[index]
        return column.name, MISSING if kind == GAP else f"(linear, per {column.spread:.3g})"


def row_counts(model: Model) -> np.ndarray:
    """Beside `Model.sized_weights`."""
    if model.moments:
        columns = np.append(model.slots, np.arange(len(model.linear)))
        return (model.moments.at(columns).share * model.record.rows).round()
    assert model.tally is not None
    return np.append(model.tally.counts, np.full(len(model.linear), model.record.rows))


def ranked(ranks: np.ndarray, top: int | None) -> np.ndarray:
    """The places of the least ranks, in order, with ties by place. NaN never ranks."""
    places = np.flatnonzero(~np.isnan(ranks))
    if top is not None and 0 < top < len(places):
        places = places[ranks[places] <= np.partition(ranks[places], top - 1)[top - 1]]
    return places[np.argsort(ranks[places], kind="stable")][:top]


def top_features(
    model: Model, top: int | None = 20, order: str = "largest", min_count: int = 0
) -> list[Row]:
    if order not in ORDERS:
        raise OptionError(f"order must be one of {', '.join(ORDERS)}, not {order!r}")
    if top is not None and top < 0:
        raise OptionError(f"the number of features cannot be negative, as {top} is")
    weights, counts = model.sized_weights(), row_counts(model)
    shown = (weights != 0) & (counts >= min_count)
    places = ranked(np.where(shown, ORDERS[order](weights), np.nan), top)
    names = _names(model, places.tolist())
    return [
        {"column": column, "value": value, "weight": float(weights[at]), "count": int(counts[at])}
        for at, (column, value) in zip(places, names, strict=True)
    ]


def _names(model: Model, places: list[int]) -> Iterator[tuple[str | None, str | None]]:
    feature_spec = model.spec.feature_spec
    tally = model.tally
    split = len(model.slots)
    if feature_spec is None or tally is None:
        for place in places:
            column = model.slots[place] if place < split else place - split
            yield f"x{column}", "(linear)"
        return
    namer = Namer(feature_spec, tally.names)
    named_slots = feature_spec.slots(tally.names.owners)
    order = np.argsort(named_slots, kind="stable")
    named_slots = named_slots[order]
    for place in places:
        if place >= split:
            yield namer.term(place - split)
        elif not tally.counts[place]:  # seen only in rows that the census passed over
            yield None, None
        else:
            feature = feature_spec.features[tally.features[place]]
            slot = np.int32(model.slots[place])
            start, stop = named_slots.searchsorted(slot), named_slots.searchsorted(slot, "right")
            value = namer.value(feature, order[start:stop])
            if value and tally.shared[place]:
                value += SHARED
            yield feature_spec.title(feature), value


def phrase(row: Row) -> str:
    """A feature as people say it: `site=news.example`, `age in [32, 48)`."""
    column = row["column"] or "(unknown column)"
    value = row["value"] or "(unnamed)"
    if value.startswith("(linear"):
        return f"{column} {value}"
    is_range = value[0] in "[(" and value.removesuffix(SHARED)[-1] in ")]" and ", " in value
    return f"{column} in {value}" if is_range and ":" not in value else f"{column}={value}"


def column_importance(model: Model) -> list[Row]:
    """How much of the mean loss each column saves, most important first."""
    record, feature_spec = model.record, model.spec.feature_spec
    if feature_spec:
        kept = filter(feature_spec.is_kept, feature_spec.features)
        titles = list(dict.fromkeys([*feature_spec.names, *map(feature_spec.title, kept)]))
        marks = [record.marks.get(title, (0.0, 0.0)) for title in titles]
        gains = np.array([gain(*mark) for mark in marks]) / (record.examined or 1)
    else:  # one weight cannot memorise noise, so a matrix's columns need no exam
        assert model.moments is not None
        titles = [f"x{column}" for column in range(model.spec.width)]
        spreads = model.moments.at(np.arange(model.spec.width)).spread
        bend = model.spec.loss.curvature(record.mean_label)
        gains = (model.coefficients() * spreads) ** 2 * bend / 2
    return [{"column": titles[at], "importance": float(gains[at])} for at in ranked(-gains, None)]
