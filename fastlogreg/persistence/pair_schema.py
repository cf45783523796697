"""The keys and array names of the model file that hold an interaction."""

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.encoding.fields import MatrixFields
from fastlogreg.features.featurizer import Featurizer
from fastlogreg.models.pair_weights import INTERACTIONS, PairTerm, PairWeights
from fastlogreg.optim.pair_config import PairConfig
from fastlogreg.optim.pair_learner import PairSnapshot
from fastlogreg.persistence.json_objects import Arrays, Json, JsonObject, has_type, require, same

CONFIG = JsonObject(PairConfig, same("rate", "l2", "grad_scale", "mean_weight", "seed"))
# By array of the file, the part of the pending rows that it holds, and its dtype in memory.
PENDING = {
    "state_pending_starts": ("starts", np.int64),
    "state_pending_vectors": ("slots", np.int32),
    "state_pending_values": ("values", np.float32),
    "state_pending_features": ("origins", np.int32),
    "state_pending_grads": ("labels", np.float32),
    "state_pending_weights": ("weights", np.float32),
}


def dump_pairs(pairs: PairWeights, state: PairSnapshot | None, arrays: Arrays) -> Json:
    """Add an interaction's arrays, and return its part of the header."""
    kind, fields, scale = pairs.term
    arrays["vector_codes"] = np.array([pairs.codes.slots, pairs.codes.values], np.uint32)
    arrays["vectors"], arrays["field_weights"] = pairs.vectors, pairs.field_weights
    if isinstance(fields, MatrixFields):
        parts = {"input_centers": fields.center, "input_scales": fields.scale}
        arrays |= {name: part for name, part in parts.items() if part is not None}
    header = {"kind": kind.name, "factors": kind.factors, "scale": scale, "fields": fields.per_row}
    return header | {"state": state and _dump_state(state, arrays)}


def load_pairs(
    header: Json, arrays: Arrays, featurizer: Featurizer
) -> tuple[PairWeights, PairSnapshot | None]:
    """The inverse of `dump_pairs`. The result has yet to pass `pair_checks`."""
    require(has_type(header["factors"], int), "interaction")
    if isinstance(fields := featurizer.fields(), MatrixFields):  # selection drops some moments
        center, scale = arrays.get("input_centers"), arrays.get("input_scales")
        fields = MatrixFields(fields.n_slots, float(header["fields"]), center, scale)
    term = PairTerm(INTERACTIONS[header["kind"]](header["factors"]), fields, float(header["scale"]))
    slots, codes = arrays["vector_codes"].astype(np.int32)
    pairs = PairWeights(
        term, SparseRows(fields.n_slots, slots, codes), arrays["vectors"], arrays["field_weights"]
    )
    return pairs, header["state"] and _load_state(header["state"], arrays, pairs)


def _dump_state(state: PairSnapshot, arrays: Arrays) -> Json:
    _, slots, codes = state.codes
    arrays["state_occurrences"] = np.array([slots[codes < 0], -codes[codes < 0]], np.uint32)
    arrays["state_vectors"], arrays["state_field_weights"] = state.squares, state.field_state[1]
    for name, (attribute, _) in PENDING.items():
        if (part := getattr(state.pending, attribute, None)) is not None:
            arrays[name] = part if part.dtype.kind == "f" else part.astype(np.uint32)
    return CONFIG.dump(state.config) | {"is_admitting": state.is_admitting}


def _load_state(header: Json, arrays: Arrays, pairs: PairWeights) -> PairSnapshot:
    size, slots, codes = pairs.codes
    counted, counts = arrays["state_occurrences"].astype(np.int32)
    parts: Json = {
        attribute: arrays[name].astype(dtype)
        for name, (attribute, dtype) in PENDING.items()
        if name in arrays
    }
    return PairSnapshot(
        CONFIG.load(header, term=pairs.term),
        SparseRows(size, np.append(slots, counted), np.append(codes, -counts)),
        slice(len(pairs.vectors)),
        pairs.vectors,
        arrays["state_vectors"],
        np.array([pairs.field_weights, arrays["state_field_weights"]]),
        len(pairs.vectors) - 1,
        Batch(dense=np.empty((len(parts["labels"]), 0), np.float32), **parts) if parts else None,
        bool(header["is_admitting"]),
    )
