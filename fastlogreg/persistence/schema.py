"""The keys and array names of the model file, in its current format. See docs/model-format.md.

Those of the training log are in `log_schema.py`, and those of an interaction in `pair_schema.py`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastlogreg import __version__, limits
from fastlogreg.features.batches.matrices import Moments
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.encoding.names import Names
from fastlogreg.features.encoding.sketch import SketchSnapshot, SlotCounts
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.featurizer import Featurizer
from fastlogreg.features.labels.base import Labels, NumericLabels
from fastlogreg.features.labels.binary_labels import BinaryLabels
from fastlogreg.features.labels.class_labels import ClassLabels
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOSSES
from fastlogreg.models.outputs import as_intercept
from fastlogreg.models.softmax import SOFTMAX
from fastlogreg.optim.config import Hyperparams, Standardization
from fastlogreg.optim.learner import LearnerSnapshot
from fastlogreg.options import Settings
from fastlogreg.persistence.json_objects import Arrays, Json, JsonObject, has_type, require, same
from fastlogreg.persistence.log_schema import dump_log, load_log
from fastlogreg.persistence.pair_schema import dump_pairs, load_pairs
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec

FORMAT_VERSION = 2

SETTINGS = (
    "l1", "l2", "bits", "optimizer", "learning_rate", "decay", "epochs", "batch_size", "shuffle",
    "random_state", "half_life", "categorical", "numeric", "ignore", "ordinal", "multi_valued",
    "time_format", "crosses", "positive", "threshold", "weight_column", "impressions_column",
    "class_weight", "names", "min_name_count", "fit_intercept", "decimal",
    "interactions", "factors", "factor_rate", "factor_l2",
    "words", "weighted", "multiclass", "offset_column",
)  # fmt: skip
CLASSES = JsonObject(
    BinaryLabels,
    same("positive", "negatives", "is_sorted") | {"named": "is_named", "settled": "is_frozen"},
)
MANY_CLASSES = JsonObject(ClassLabels, same("classes") | {"settled": "is_frozen"})
TABLE = JsonObject(TableFeaturizer, same("label", "layout", "unused"))
SPELLING = JsonObject(
    Spelling, same("marks", "date_order", "stray_words", "missing_words", "numerals", "namespace")
)
COLUMN = JsonObject(
    Column,
    same("name", "role", "repeats", "filled", "largest", "trend", "center", "spread")
    | same("limit", "edges", "levels", "format", "spelling", "binned")
    | same("mark", "length", "word_pairs", "member_spreads", "centers", "spreads"),
    nested={"spelling": SPELLING},
)


def dump(model: FittedModel) -> tuple[Json, Arrays]:
    """A model as the header and the arrays of the current format."""
    spec = model.spec
    header = {
        "written_by": __version__,
        "loss": spec.loss.name,
        "settings": {key: getattr(spec.settings, key) for key in SETTINGS},
        "classes": _dump_labels(spec.labels),
        "intercept": np.asarray(model.intercept).tolist(),
    }
    gaps = np.diff(model.slots, prepend=model.slots.dtype.type(0))
    arrays = {"slot_gaps": _smallest(gaps)}
    for name, weights in ("hashed", model.hashed), ("linear", model.linear):
        arrays.update(_dump_weights(name, weights))
    dump_log(model.log, header, arrays)
    _dump_featurizer(spec.featurizer, header, arrays)
    arrays.update(_dump_counts(model.counts) if model.counts else ())
    arrays.update(_dump_learner(model.learner) if model.learner else ())
    if model.pairs:
        state = model.learner.pairs if model.learner else None
        header["pairs"] = dump_pairs(model.pairs, state, arrays)
    if sketch := model.sketch:
        header["record"]["unfinished"]["census"] = [sketch.rows, sketch.named]
        slots = sketch.records.slots.astype(np.uint32)
        arrays["state_census"] = np.column_stack([slots, sketch.records.values])
    return header, arrays


def load(header: Json, arrays: Arrays) -> FittedModel:
    """The model in a header and its arrays. It has yet to pass `checks.check_model`."""
    settings = Settings.of({key: header["settings"][key] for key in SETTINGS})
    loss = SOFTMAX if header["loss"] == SOFTMAX.name else LOSSES[header["loss"]]
    classes = MANY_CLASSES if loss.is_multiclass else CLASSES
    labels = NumericLabels() if header["classes"] is None else classes.load(header["classes"])
    for name in "hashed", "linear":
        arrays[name] = _load_weights(name, arrays)
    featurizer = _load_featurizer(header, arrays, settings)
    spec = ModelSpec(LINEAR, loss, settings, labels, featurizer)
    slots, log = np.cumsum(arrays["slot_gaps"], dtype=np.int64), load_log(header, arrays)
    counts = _load_counts(arrays, len(slots)) if header["encoding"] else None
    learner = _load_learner(arrays, spec, slots) if "state_cells" in arrays else None
    sketch = None
    if counts and log.unfinished:
        stored, (rows, named) = arrays["state_census"], header["record"]["unfinished"]["census"]
        records = SparseRows(featurizer.n_slots, stored[:, 0], stored[:, 1:])
        sketch = SketchSnapshot(records, (counts.names,), int(rows), int(named))
    weights = arrays["hashed"], arrays["linear"], as_intercept(np.array(header["intercept"], float))
    pairs = None
    if "pairs" in header:
        pairs, state = load_pairs(header["pairs"], arrays, featurizer)
        require(bool(state) == bool(learner), "vectors' state")
        if learner and state:
            config = replace(learner.config, pairs=state.config)
            learner = replace(learner, config=config, pairs=state)
    return FittedModel(spec, log, slots, *weights, counts, learner, sketch, learner is None, pairs)


def _dump_weights(name: str, weights: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Weights by feature and class are stored without their zeros, if those are most of them."""
    if weights.ndim == 1 or 2 * np.count_nonzero(weights) >= weights.size:
        yield name, weights
        return
    places = np.flatnonzero(weights)
    yield name, weights.take(places)
    yield f"{name}_gaps", _smallest(np.diff(places, prepend=0))
    yield f"{name}_shape", np.array(weights.shape, np.uint64)


def _load_weights(name: str, arrays: Arrays) -> np.ndarray:
    if f"{name}_shape" not in arrays:
        return arrays[name]
    values, (features, classes) = arrays[name], arrays[f"{name}_shape"].tolist()
    require(features * classes * values.itemsize <= limits.MAX_MODEL_BYTES, "weights")
    weights, places = np.zeros((features, classes), values.dtype), arrays[f"{name}_gaps"]
    require(values.shape == places.shape, "weights")
    weights.put(places.cumsum(dtype=np.int64), values)
    return weights


def _dump_labels(labels: Labels) -> Json:
    if isinstance(labels, ClassLabels):
        return MANY_CLASSES.dump(labels)
    return CLASSES.dump(labels) if isinstance(labels, BinaryLabels) else None


def _dump_featurizer(featurizer: Featurizer, header: Json, arrays: Arrays) -> None:
    if isinstance(featurizer, TableFeaturizer):
        spec = featurizer.feature_spec
        columns = [COLUMN.dump(column) for column in spec.columns]
        encoding: Json = {"columns": columns, "crosses": spec.crosses, "dropped": spec.dropped}
        encoding["targets"] = [COLUMN.dump(column) for column in spec.targets]
        if featurizer.added or spec.first_slot != len(spec.terms):
            encoding |= {"first_slot": spec.first_slot, "added": featurizer.added}
        header |= TABLE.dump(featurizer) | {"encoding": encoding, "width": 0}
    elif isinstance(featurizer, MatrixFeaturizer):
        header |= {"label": None, "layout": None, "unused": {}}
        header |= {"encoding": None, "width": featurizer.width}
        if featurizer.first_index is not None:
            header["first_index"] = featurizer.first_index
        own = featurizer.moments
        arrays["moments"] = np.array(
            [own.columns, own.center, own.spread, own.largest, own.density]
        )


def _load_featurizer(header: Json, arrays: Arrays, settings: Settings) -> Featurizer:
    if not (encoding := header["encoding"]):
        columns, center, spread, largest, density = arrays["moments"]
        moments = Moments(columns, center, spread, largest, density)
        first_index = header.get("first_index")
        require(first_index in (None, 0, 1), "first index")
        return MatrixFeaturizer(header["width"], len(arrays["linear"]) > 0, moments, first_index)
    require(len(encoding["columns"]) <= limits.MAX_COLUMNS, "number of columns")
    columns, targets = (list(map(COLUMN.load, encoding[key])) for key in ("columns", "targets"))
    require(all(column.role in ("whole", "real") for column in targets), "targets")
    first_slot, added = encoding.get("first_slot"), encoding.get("added", {})
    require(has_type(first_slot, int | None) and (first_slot or 0) >= 0, "first slot")
    require(has_type(added, dict[str, int]), "added columns")
    crosses, dropped = encoding["crosses"], encoding["dropped"]
    spec = FeatureSpec(columns, crosses, settings.bits, dropped, targets, first_slot)
    return TABLE.load(header, feature_spec=spec, offset_column=settings.offset_column, added=added)


def _dump_counts(counts: SlotCounts) -> Iterator[tuple[str, np.ndarray]]:
    yield "counts", _smallest(counts.counts)
    yield "features", _smallest(counts.features)
    yield "shared", np.packbits(counts.shared)
    yield "leads", _smallest(counts.votes)
    yield "name_owners", counts.names.owners
    if not np.array_equal(counts.names.keys, counts.names.owners):  # as they are without crosses
        yield "name_keys", counts.names.keys
    yield "name_sizes", counts.names.sizes
    yield "name_text", counts.names.text


def _load_counts(arrays: Arrays, slots: int) -> SlotCounts:
    owners = arrays["name_owners"]
    names = Names(
        owners, arrays.get("name_keys", owners), arrays["name_sizes"], arrays["name_text"]
    )
    shared = np.unpackbits(arrays["shared"])[:slots].view(bool)
    return SlotCounts(arrays["counts"], arrays["features"], shared, names, arrays["leads"])


def _dump_learner(learner: LearnerSnapshot) -> Iterator[tuple[str, np.ndarray]]:
    units, own = learner.config.standardization, learner.hyperparams
    yield "state_cells", learner.slot_state.values
    yield "state_linear", learner.term_state
    yield "state_frame", np.array([units.center, units.scale, units.penalty])
    yield "state_clock", learner.step_state
    yield "state_losses", learner.loss_sums
    yield "state_knobs", np.array([own.learning_rate, own.l1, own.l2, units.gradient_unit], float)
    if units.slots is not None:
        scaled = np.flatnonzero((units.slots != 1).any(axis=1))
        yield "state_scaled_slots", _smallest(scaled)
        yield "state_scales", units.slots[scaled]


def _load_learner(arrays: Arrays, spec: ModelSpec, slots: np.ndarray) -> LearnerSnapshot:
    rate, l1, l2, gradient_unit = arrays["state_knobs"].tolist()
    center, scale, penalty = arrays["state_frame"]
    scales = None
    if "state_scales" in arrays:  # format 1 has those of all the slots
        scales = np.ones((spec.featurizer.n_slots, 2))
        scales[arrays.get("state_scaled_slots", slice(None))] = arrays["state_scales"]
    config = spec.learner_config(Standardization(center, scale, penalty, scales, gradient_unit))
    return LearnerSnapshot(
        replace(config, term_dtype=arrays["state_linear"].dtype),
        Hyperparams(rate, l1, l2),
        SparseRows(config.n_slots, slots, arrays["state_cells"]),
        arrays["state_linear"],
        arrays["state_clock"],
        arrays["state_losses"],
    )


def _smallest(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)), copy=False)
