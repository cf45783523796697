"""A model as plain JSON, for scorers in other languages. See docs/encoding.md."""

import json
from typing import Any

import numpy as np

from fastlogreg.features import columns
from fastlogreg.features.encoding import Encoding
from fastlogreg.model.model import Model
from fastlogreg.system.outputs import Place, replacing

EXPORT_VERSION = 1
KINDS = {
    columns.VALUE: "value",
    columns.MAGNITUDE: "magnitude",
    columns.QUANTILE: "quantile",
    columns.HOUR: "hour",
    columns.WEEKDAY: "weekday",
}
COLUMN_FIELDS = ("role", "center", "spread", "edges", "levels", "format")


def export(model: Model, path: Place) -> None:
    document: dict[str, Any] = {
        "format": "fastlogreg export",
        "version": EXPORT_VERSION,
        "loss": model.schema.loss.name,
        "intercept": model.intercept,
    }
    if encoding := model.schema.encoding:
        document |= _table_fields(encoding, model.linear.tolist())
        slots, weights = model.slots, model.hashed
    else:
        document["width"] = model.schema.width
        coefficients = model.coefficients()
        slots = np.flatnonzero(coefficients)
        weights = coefficients[slots]
    used = weights != 0
    document |= {"slots": slots[used].tolist(), "weights": weights[used].tolist()}
    with replacing(path) as file:
        file.write(json.dumps(document).encode() + b"\n")


def _table_fields(encoding: Encoding, linear: list[float]) -> dict[str, Any]:
    names = [column.name for column in encoding.columns]
    return {
        "bits": encoding.bits,
        "first_slot": len(encoding.terms),
        "columns": {names[index]: _column_fields(encoding, index) for index in encoding.kept},
        "features": [
            [[names[column], KINDS[kind]] for column, kind in feature]
            for feature in filter(encoding.is_kept, encoding.features)
        ],
        "linear": [
            {"column": names[column], "kind": kind, "weight": weight}
            for (column, kind), weight in zip(encoding.terms, linear, strict=True)
            if weight
        ],
    }


def _column_fields(encoding: Encoding, index: int) -> dict[str, Any]:
    seed = f"{encoding.seeds[index]:016x}"  # as text, since many JSON readers round 64 bits
    column = encoding.columns[index]
    return {"seed": seed} | {field: getattr(column, field) for field in COLUMN_FIELDS}
