"""A model as plain JSON, for scorers in other languages. See docs/encoding.md."""

import json
from typing import Any

from fastlogreg.features import columns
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
        names = [column.name for column in encoding.columns]
        document |= {
            "bits": encoding.bits,
            "first_slot": len(encoding.terms),
            "columns": {
                # As text, since many JSON readers round an integer of 64 bits.
                names[index]: {"seed": f"{encoding.seeds[index]:016x}"}
                | {field: getattr(encoding.columns[index], field) for field in COLUMN_FIELDS}
                for index in encoding.kept
            },
            "features": [
                [[names[column], KINDS[kind]] for column, kind in feature]
                for feature in filter(encoding.is_kept, encoding.features)
            ],
            "linear": [
                {"column": names[column], "kind": kind, "weight": weight}
                for (column, kind), weight in zip(
                    encoding.terms, model.linear.tolist(), strict=True
                )
                if weight
            ],
        }
        slots, weights = model.slots, model.hashed
    else:
        document["width"] = model.schema.width
        weights = model.coefficients()
        weights = weights[slots := weights.nonzero()[0]]
    document |= {"slots": slots[weights != 0].tolist(), "weights": weights[weights != 0].tolist()}
    with replacing(path) as file:
        file.write(json.dumps(document).encode() + b"\n")
