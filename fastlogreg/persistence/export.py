"""A model as plain JSON, for scorers in other languages. See docs/encoding.md."""

import json
from collections.abc import Iterator

import numpy as np

from fastlogreg.features import columns
from fastlogreg.features.fields import MatrixFields
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.models.pair_weights import PairWeights
from fastlogreg.persistence.json_objects import Json
from fastlogreg.persistence.schema import SPELLING
from fastlogreg.runtime.outputs import Place, replacing
from fastlogreg.state.fitted import FittedModel

KINDS = {
    columns.VALUE: "value",
    columns.MAGNITUDE: "magnitude",
    columns.QUANTILE: "quantile",
    columns.HOUR: "hour",
    columns.WEEKDAY: "weekday",
    columns.COARSE: "coarse",
    columns.FINE: "fine",
    columns.WORD_PAIR: "word_pair",
}
COLUMN_FIELDS = ("role", "center", "spread", "edges", "levels", "format")
ROLE_FIELDS = {
    "weighted": ("mark", "member_spreads"),
    "words": (),
    "vector": ("centers", "spreads"),
}
# A file has the lowest version that tells all, so that no scorer takes one that it would misread.
SPELLINGS_VERSION, PAIRS_VERSION, MEMBERS_VERSION = 2, 3, 4
VECTORS_AT_ONCE = 1024


def export(model: FittedModel, path: Place) -> None:
    """Write the non-zero weights, and how to compute the features that they belong to."""
    document: dict[str, Json] = {
        "format": "fastlogreg export",
        "version": 1,
        "loss": model.spec.loss.name,
        "intercept": model.intercept,
    }
    if isinstance(featurizer := model.spec.featurizer, TableFeaturizer):
        document |= _table_fields(featurizer.feature_spec, model.linear.tolist())
        slots, weights = model.slots, model.hashed
    else:
        document["width"] = featurizer.n_inputs
        coefficients = model.coefficients()
        slots = np.flatnonzero(coefficients)
        weights = coefficients[slots]
    used = weights != 0
    document |= {"slots": slots[used].tolist(), "weights": weights[used].tolist()}
    with replacing(path) as file:
        parts = _with_pairs(document, model.pairs) if model.pairs else [json.dumps(document)]
        file.writelines(map(str.encode, parts))
        file.write(b"\n")


def _with_pairs(document: dict[str, Json], pairs: PairWeights) -> Iterator[str]:
    """The text in parts, since the vectors as Python's floats would take many times their size."""
    kind, fields, scale = pairs.term
    own: dict[str, Json] = {"kind": kind.name, "scale": scale, "slots": pairs.codes.slots.tolist()}
    if isinstance(fields, MatrixFields):
        for key, part, usual in ("centers", fields.center, 0), ("scales", fields.scale, 1):
            by_column = np.broadcast_to(usual if part is None else part, fields.n_slots)
            own[key] = by_column[pairs.codes.slots].tolist()
    else:
        count = pairs.term.n_fields
        own |= {"fields": fields.names, "owners": pairs.owners.tolist()}
        own["field_weights"] = pairs.field_weights[:count, :count].tolist() or None
    version = max(document["version"], PAIRS_VERSION)
    whole: dict[str, Json] = document | {"version": version, "pairs": own | {"vectors": []}}
    yield json.dumps(whole).removesuffix("]}}")
    vectors = pairs.factors()
    for start in range(0, len(vectors), VECTORS_AT_ONCE):
        yield ", " * bool(start) + json.dumps(vectors[start:][:VECTORS_AT_ONCE].tolist())[1:-1]
    yield "]}}"


def _table_fields(feature_spec: FeatureSpec, linear: list[float]) -> dict[str, Json]:
    names = [column.name for column in feature_spec.columns]
    return {
        "version": _version(feature_spec),
        "bits": feature_spec.bits,
        "first_slot": feature_spec.first_slot,
        "columns": {
            names[index]: _column_fields(feature_spec, index) for index in feature_spec.kept
        },
        "features": [
            [[names[column], KINDS[kind]] for column, kind in feature]
            for feature in filter(feature_spec.is_kept, feature_spec.features)
        ],
        "linear": [
            {"column": names[column], "kind": kind, "weight": weight}
            | (
                {"place": term - feature_spec.first_terms[column]}
                if kind == columns.ELEMENT
                else {}
            )
            for term, ((column, kind), weight) in enumerate(
                zip(feature_spec.terms, linear, strict=True)
            )
            if weight
        ],
    }


def _version(spec: FeatureSpec) -> int:
    has_new_role = any(spec.columns[index].role in ROLE_FIELDS for index in spec.kept)
    lists = (sum(index in spec.lists for index, _ in feature) for _, feature in spec.ragged)
    if has_new_role or max(lists, default=0) > 1:
        return MEMBERS_VERSION
    return SPELLINGS_VERSION if any(column.spelling for column in spec.columns) else 1


def _column_fields(feature_spec: FeatureSpec, index: int) -> dict[str, Json]:
    seed = f"{feature_spec.seeds[index]:016x}"  # as text, since many JSON readers round 64 bits
    column = feature_spec.columns[index]
    own = *COLUMN_FIELDS, *ROLE_FIELDS.get(column.role, ())
    fields = {"seed": seed} | {field: getattr(column, field) for field in own}
    if column.spelling:  # version 1 has neither
        fields |= {"spelling": SPELLING.dump(column.spelling), "limit": column.limit}
    return fields
