"""One row's score, feature by feature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogreg.features.columns import RAW
from fastlogreg.features.names import NameTaker
from fastlogreg.jobs.scoring.one_row import encode_one
from fastlogreg.model.model import Model
from fastlogreg.model.naming import Namer, Row


def explain(model: Model, row: Mapping[Any, Any]) -> list[Row]:
    """Each feature's share of the margin, largest first. With the intercept, they sum to it."""
    encoded = encode_one(model, row)
    encoding = encoded.encoding
    detail = encoded.detail(np.arange(1))
    batch = detail.batch
    entries = np.arange(len(detail.batch.slots))
    names = NameTaker(encoding).names(encoded, detail, entries * 0, entries)
    namer, first = Namer(encoding, names), 0
    shares = [("(intercept)", "", model.intercept)]
    for slot, number in zip(
        batch.slots, encoding.fixed if batch.origins is None else batch.origins, strict=True
    ):
        feature = encoding.features[number]
        value = namer.value(feature, range(first, first := first + len(feature))) or ""
        shares.append((encoding.title(feature), value, float(model.weights.table[slot])))
    for term in np.flatnonzero(batch.dense[0] * model.linear).tolist():
        column, value = namer.term(term)
        value = f"{batch.dense[0, term]:.6g} (linear)" if encoding.terms[term][1] == RAW else value
        shares.append((column, value, float(batch.dense[0, term] * model.linear[term])))
    shares.sort(key=lambda share: -abs(share[2]))
    return [dict(zip(("column", "value", "contribution"), share, strict=True)) for share in shares]
