"""One row's score, feature by feature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogreg.features.columns import RAW
from fastlogreg.features.names import NameCollector
from fastlogreg.inspection.ranking import Namer, Row
from fastlogreg.models.model import Model
from fastlogreg.scoring.one_row import encode_one


def explain(model: Model, row: Mapping[Any, Any]) -> list[Row]:
    """Each feature's share of the margin, largest first. With the intercept, they sum to it."""
    encoded = encode_one(model, row)
    feature_spec = encoded.feature_spec
    detail = encoded.detail(np.arange(1))
    batch = detail.batch
    entries = np.arange(len(detail.batch.slots))
    names = NameCollector(feature_spec).names(encoded, detail, entries * 0, entries)
    namer, first = Namer(feature_spec, names), 0
    shares = [("(intercept)", "", model.intercept)]
    for slot, number in zip(
        batch.slots, feature_spec.fixed if batch.origins is None else batch.origins, strict=True
    ):
        feature = feature_spec.features[number]
        value = namer.value(feature, range(first, first := first + len(feature))) or ""
        shares.append((feature_spec.title(feature), value, float(model.weights.table[slot])))
    for term in np.flatnonzero(batch.dense[0] * model.linear).tolist():
        column, value = namer.term(term)
        value = (
            f"{batch.dense[0, term]:.6g} (linear)" if feature_spec.terms[term][1] == RAW else value
        )
        shares.append((column, value, float(batch.dense[0, term] * model.linear[term])))
    shares.sort(key=lambda share: -abs(share[2]))
    return [dict(zip(("column", "value", "contribution"), share, strict=True)) for share in shares]
