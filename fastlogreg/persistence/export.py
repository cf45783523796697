"""A model as plain JSON, for scorers in other languages. See docs/encoding.md."""

import contextlib
import gzip
import json
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from fastlogreg.features.cells import columns
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.encoding.fields import MatrixFields
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.headers import fold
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
SPELLINGS_VERSION, PAIRS_VERSION, LATEST_VERSION = 2, 3, 4
ROWS_AT_ONCE = 1024


def export(model: FittedModel, path: Place, tests: Sequence[Json] = ()) -> None:
    """Write the non-zero weights, and how to compute the features that they belong to.

    `tests` are from `worked_rows.worked_rows`. A name that ends in `.gz` is compressed.
    """
    document: dict[str, Json] = {
        "format": "fastlogreg export",
        "version": _version(model),
        "loss": model.spec.loss.name,
        "intercept": np.asarray(model.intercept).tolist(),
    }
    if model.spec.loss.is_multiclass:
        document["classes"] = model.spec.labels.values
    if isinstance(featurizer := model.spec.featurizer, TableFeaturizer):
        document |= _table_fields(featurizer, model.linear)
        slots, weights = model.slots, model.hashed
    else:
        document["width"] = featurizer.n_inputs
        if isinstance(featurizer, MatrixFeaturizer) and featurizer.first_index is not None:
            document["first_index"] = featurizer.first_index
        slots = np.arange(len(weights := model.coefficients()))
    used = (weights != 0).any(axis=tuple(range(1, weights.ndim)))
    document |= {"slots": slots[used], "weights": weights[used]}
    document |= {"pairs": _pair_fields(model.pairs)} if model.pairs else {}
    document |= {"tests": tests} if tests else {}
    with contextlib.ExitStack() as stack:
        file: BinaryIO | gzip.GzipFile = stack.enter_context(replacing(path))
        if str(path).lower().endswith(".gz"):  # with no name or time, so that the bytes repeat
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        file.writelines(map(str.encode, _json_parts(document)))
        file.write(b"\n")


def _json_parts(value: Json) -> Iterator[str]:
    """The text in parts, since an array as Python's floats would take many times its size."""
    if isinstance(value, np.ndarray):
        yield "["
        for start in range(0, len(value), ROWS_AT_ONCE):
            yield ", " * bool(start) + json.dumps(value[start:][:ROWS_AT_ONCE].tolist())[1:-1]
        yield "]"
    elif isinstance(value, dict) and any(isinstance(each, np.ndarray) for each in value.values()):
        for place, (key, each) in enumerate(value.items()):
            yield f"{', ' if place else '{'}{json.dumps(key)}: "
            yield from _json_parts(each)
        yield "}"
    else:
        yield json.dumps(value)


def _version(model: FittedModel) -> int:
    version = PAIRS_VERSION if model.pairs else 1
    if model.spec.loss.is_multiclass:
        return LATEST_VERSION
    if not isinstance(featurizer := model.spec.featurizer, TableFeaturizer):
        return version
    spec = featurizer.feature_spec
    has_new_role = any(spec.columns[index].role in ROLE_FIELDS for index in spec.kept)
    lists = (sum(index in spec.lists for index, _ in feature) for _, feature in spec.ragged)
    if has_new_role or max(lists, default=0) > 1 or featurizer.offset:
        return LATEST_VERSION
    return max(version, SPELLINGS_VERSION if any(each.spelling for each in spec.columns) else 1)


def _pair_fields(pairs: PairWeights) -> dict[str, Json]:
    kind, fields, scale = pairs.term
    own: dict[str, Json] = {"kind": kind.name, "scale": scale, "slots": pairs.codes.slots}
    if isinstance(fields, MatrixFields):
        for key, part, usual in ("centers", fields.center, 0), ("scales", fields.scale, 1):
            by_column = np.broadcast_to(usual if part is None else part, fields.n_slots)
            own[key] = by_column[pairs.codes.slots]
    else:
        count = pairs.term.n_fields
        own |= {"fields": fields.names, "owners": pairs.owners}
        own["field_weights"] = pairs.field_weights[:count, :count].tolist() or None
    return own | {"vectors": pairs.factors()}


def _table_fields(featurizer: TableFeaturizer, linear: np.ndarray) -> dict[str, Json]:
    feature_spec = featurizer.feature_spec
    names = [column.name for column in feature_spec.columns]
    fields: dict[str, Json] = {
        "bits": feature_spec.bits,
        "first_slot": feature_spec.first_slot,
        "columns": {
            names[index]: _column_fields(feature_spec, index) for index in feature_spec.kept
        },
        "features": [
            [[names[column], KINDS[kind]] for column, kind in feature]
            for feature in filter(feature_spec.is_kept, feature_spec.features)
        ],
        "linear": [],
    }
    for term, ((column, kind), weight) in enumerate(zip(feature_spec.terms, linear, strict=True)):
        if weight.any():
            own = {"column": names[column], "kind": kind, "weight": weight.tolist()}
            if kind == columns.ELEMENT:
                own["place"] = term - feature_spec.first_terms[column]
            fields["linear"].append(own)
    if name := featurizer.offset:
        spellings = (own.spelling for own in feature_spec.targets if fold(own.name) == fold(name))
        fields["offset"] = {
            "column": name,
            "optional": name in featurizer.optional_columns,
            "spelling": SPELLING.dump(next(spellings, None) or Spelling()),
        }
    return fields


def _column_fields(feature_spec: FeatureSpec, index: int) -> dict[str, Json]:
    seed = f"{feature_spec.seeds[index]:016x}"  # as text, since many JSON readers round 64 bits
    column = feature_spec.columns[index]
    own = *COLUMN_FIELDS, *ROLE_FIELDS.get(column.role, ())
    fields = {"seed": seed} | {field: getattr(column, field) for field in own}
    if column.spelling:  # version 1 has neither
        fields |= {"spelling": SPELLING.dump(column.spelling), "limit": column.limit}
    return fields
