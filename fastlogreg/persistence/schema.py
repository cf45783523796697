"""Every key and array name of the model file, and the migrations from its older formats.

docs/model-format.md describes the same for readers of the file.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastlogreg import __version__, limits
from fastlogreg.features.class_labels import ClassLabels
from fastlogreg.features.columns import Column
from fastlogreg.features.featurizer import Featurizer
from fastlogreg.features.labels import BinaryLabels, Labels, NumericLabels
from fastlogreg.features.matrices import Moments
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer
from fastlogreg.features.names import Names
from fastlogreg.features.sketch import SketchSnapshot, SlotCounts
from fastlogreg.features.sparse_rows import SparseRows
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.features.spelling import Spelling
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOSSES
from fastlogreg.models.outputs import as_intercept
from fastlogreg.models.softmax import SOFTMAX
from fastlogreg.optim.config import Hyperparams, Standardization
from fastlogreg.optim.learner import LearnerSnapshot
from fastlogreg.options import Settings
from fastlogreg.persistence.json_objects import Arrays, Json, JsonObject, has_type, require, same
from fastlogreg.persistence.pair_schema import dump_pairs, load_pairs
from fastlogreg.state.change import Change
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.importance_sums import ImportanceSums
from fastlogreg.state.log import Choices, PairChoices, Progress, RunOrigin, TrainingLog
from fastlogreg.state.margin_gap import MarginGap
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
CHOICES = JsonObject(
    Choices,
    same("learning_rate", "l1", "l2", "epochs", "shuffle", "class_weights", "next_rate")
    | {"reorders": "reshuffles"},
)
ORIGIN = JsonObject(RunOrigin, same("job_id", "model_path", "model_fingerprint"))
PROGRESS = JsonObject(
    Progress,
    same("files", "is_partial", "epoch", "rows", "readings", "origin", "checks_features")
    | {"start": "rows_before", "limit": "loss_limit", "best": "best_epoch"}
    | {"improved": "improved_epoch", "held": "constant_slots", "in_stretches": "has_blocks"},
    nested={"origin": ORIGIN},
)
IMPORTANCE_SUMS = JsonObject(
    ImportanceSums,
    same("weight", "saved_loss", "margin_squares", "margin_products", "gradient_squares"),
)
PAIR_CHOICES = JsonObject(
    PairChoices, same("interactions", "factors", "factor_rate", "factor_l2", "epochs")
)
CHANGE = JsonObject(Change, same("time", "rows", "action", "name", "old", "new"))
MARGIN_GAP = JsonObject(MarginGap, same("rows", "gaps"))
RECORD = JsonObject(
    TrainingLog,
    same(
        "rows", "runs", "choices", "history", "validation_history", "passed_over", "margin_variance"
    )
    | same("pair_choices", "pair_importance", "class_sums")
    | same("negative_rate", "weight_sum", "label_sum", "loss_sum", "curve", "files", "levels")
    | same("term_powers", "importance", "unfinished"),
    nested={"choices": CHOICES, "pair_choices": PAIR_CHOICES, "unfinished": PROGRESS},
)


def _from_format_1(header: Json, arrays: Arrays) -> None:
    if header["loss"] == "squared":
        header["classes"] = None
    header["record"] |= {"margin_variance": None, "term_powers": [], "importance_sums": None}
    header["record"]["importance"] = {
        # Format 1 has the loss's negative gradient and hessian in a factor on each column.
        title: grad * abs(grad) / (2 * hess) / (header["record"]["examined"] or 1)
        for title, (grad, hess) in header["record"]["marks"].items()
        if hess > 0
    }
    if progress := header["record"]["unfinished"]:
        progress |= {"is_partial": False, "origin": None, "checks_features": False}
        progress |= {"held": progress["held"] or []}
    header["settings"]["decimal"] = None
    header["record"] |= {"pair_choices": None, "pair_importance": [], "class_sums": []}
    header["settings"] |= {"interactions": None, "factors": "auto"}
    header["settings"] |= {"factor_rate": "auto", "factor_l2": "auto"}
    header["settings"] |= {"words": None, "weighted": None}
    header["settings"] |= {"multiclass": False, "offset_column": None}
    if encoding := header["encoding"]:
        encoding["targets"] = []
        for column in encoding["columns"]:
            column["binned"] = False
            column["spelling"] = None  # so that its cells are read as they were in training
            column["limit"] = 10.0
            column |= {"mark": None, "length": 1.0, "word_pairs": False}
            column |= {"member_spreads": {}, "centers": [], "spreads": []}


# By the format that each starts from. It changes a header and its arrays into the next format's.
MIGRATIONS: dict[int, Callable[[Json, Arrays], None]] = {1: _from_format_1}


def dump(model: FittedModel) -> tuple[Json, Arrays]:
    """A model as the header and the arrays of the current format."""
    spec = model.spec
    header = {
        "written_by": __version__,
        "loss": spec.loss.name,
        "settings": {key: getattr(spec.settings, key) for key in SETTINGS},
        "classes": _dump_labels(spec.labels),
        "intercept": np.asarray(model.intercept).tolist(),
        "record": RECORD.dump(model.log),
    }
    gaps = np.diff(model.slots, prepend=model.slots.dtype.type(0))
    arrays = {"slot_gaps": _smallest(gaps)}
    for name, weights in ("hashed", model.hashed), ("linear", model.linear):
        arrays.update(_dump_weights(name, weights))
    sums = model.log.importance_sums
    header["record"]["importance_sums"] = sums and IMPORTANCE_SUMS.dump(sums)
    arrays.update({"importance_products": sums.products} if sums else {})
    header["record"]["margin_gap"] = (gap := model.log.margin_gap) and MARGIN_GAP.dump(gap)
    if model.log.changes:
        header["changes"] = list(map(CHANGE.dump, model.log.changes))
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


def load(version: int, header: Json, arrays: Arrays) -> FittedModel:
    """The model in a header and its arrays. It has yet to pass `checks.check_model`."""
    for old in range(version, FORMAT_VERSION):
        MIGRATIONS[old](header, arrays)
    settings = Settings.of({key: header["settings"][key] for key in SETTINGS})
    loss = SOFTMAX if header["loss"] == SOFTMAX.name else LOSSES[header["loss"]]
    classes = MANY_CLASSES if loss.is_multiclass else CLASSES
    labels = NumericLabels() if header["classes"] is None else classes.load(header["classes"])
    for name in "hashed", "linear":
        arrays[name] = _load_weights(name, arrays)
    featurizer = _load_featurizer(header, arrays, settings)
    spec = ModelSpec(LINEAR, loss, settings, labels, featurizer)
    slots, log = np.cumsum(arrays["slot_gaps"], dtype=np.int64), RECORD.load(header["record"])
    if sums := header["record"]["importance_sums"]:
        log.importance_sums = IMPORTANCE_SUMS.load(sums, products=arrays["importance_products"])
    log.margin_gap = (gap := header["record"].get("margin_gap")) and MARGIN_GAP.load(gap)
    log.changes = list(map(CHANGE.load, header.get("changes", [])))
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


def load_progress(version: int, header: Json) -> Progress | None:
    """Where a checkpoint's run stands, from its header alone. A finished model has None."""
    for old in range(version, FORMAT_VERSION):
        MIGRATIONS[old](header, {})
    return RECORD.load(header["record"]).unfinished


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
