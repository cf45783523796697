"""What must hold of a model read from a file, since kernels trust every size they are given."""

import numpy as np

from fastlogreg import limits
from fastlogreg.features.encoding.sketch import SketchSnapshot, SlotCounts
from fastlogreg.features.labels.binary_labels import BinaryLabels
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer
from fastlogreg.models.outputs import output_shape
from fastlogreg.optim.learner import LearnerSnapshot
from fastlogreg.optim.step_state import StepState
from fastlogreg.persistence.json_objects import has_type, require
from fastlogreg.persistence.pair_checks import check_pair_state, check_pairs
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.importance_sums import column_blocks
from fastlogreg.state.log import TrainingLog


def check_model(model: FittedModel) -> None:
    """Raise a `ValueError` that names the first part which is not as training leaves it."""
    spec, featurizer = model.spec, model.spec.featurizer
    require(type(spec.labels) is spec.loss.labels_type, "classes")
    if isinstance(labels := spec.labels, BinaryLabels):
        pairs = [*labels.negatives, labels.positive or ["", ""]]
        require(all(len(pair) == 2 for pair in pairs), "classes")
    if spec.loss.is_multiclass:
        require(0 < labels.n_classes <= limits.MAX_CLASSES and not model.pairs, "classes")
    require(len(model.log.class_sums) <= labels.n_classes, "record")
    require(len(model.log.choices.class_weights) in range(2, labels.n_classes + 4), "choices")
    _check_log(model.log)
    if isinstance(featurizer, MatrixFeaturizer):
        _check_matrix(featurizer)
    _check_weights(model)
    _check_importance(model)
    if model.counts:
        _check_counts(
            model.counts, len(model.slots), len(featurizer.as_table().feature_spec.features)
        )
    if model.learner:
        _check_learner(model.learner, len(model.linear))
    if model.sketch:
        _check_sketch(model.sketch)
    if model.pairs:
        check_pairs(model.pairs)
        if model.learner and model.learner.pairs:
            check_pair_state(model.learner.pairs, model.pairs)


def _check_log(log: TrainingLog) -> None:
    require(log.rows >= 0 and log.runs >= 0, "count of rows")
    require(all(0 <= change.rows <= log.rows for change in log.changes), "changes")
    gap = log.margin_gap
    require(not gap or (gap.rows > 0 and np.isfinite(gap.gaps).all()), "record")
    numbers = [*log.choices.as_settings().values(), *log.choices.class_weights]
    require(np.isfinite(np.array(numbers, float)).all(), "choices")
    require(all(0 <= rise < np.inf for rise in log.pair_importance), "record")
    require(np.array(log.curve, float).shape in [(0,), (len(log.curve), 2)], "record")


def _check_importance(model: FittedModel) -> None:
    sums, powers = model.log.importance_sums, np.array(model.log.term_powers, float)
    if len(powers):
        require(powers.shape == (len(model.linear), 3) and (powers[:, 0] > 0).all(), "record")
    if sums:
        blocks = column_blocks(model.spec.featurizer.as_table().column_groups())
        size = sum(block.size**2 for block in blocks)
        require(sums.products.shape == (size,) and sums.is_finite() and sums.weight > 0, "record")


def _check_matrix(featurizer: MatrixFeaturizer) -> None:
    moments = featurizer.moments
    require(has_type(featurizer.width, int) and featurizer.width > 0, "width")
    require(
        moments.columns[-1:].tolist() == [np.inf]
        and len(moments.columns) > featurizer.width - featurizer.n_slots
        and np.isfinite(moments[1:]).all()
        and (abs(moments.density) <= 1).all(),
        "moments",
    )


def _check_weights(model: FittedModel) -> None:
    slots, linear, featurizer = model.slots, model.linear, model.spec.featurizer
    outputs = output_shape(model.spec.labels.n_classes)
    require(model.hashed.shape == (len(slots), *outputs), "weights")
    require(model.hashed.dtype.kind == "f" and np.shape(model.intercept) == outputs, "weights")
    require(not len(slots) or (slots.min() >= 0 and slots.max() < featurizer.n_slots), "slots")
    shape = featurizer.n_terms, *outputs
    require(linear.shape == shape and linear.dtype == np.float64, "linear weights")
    require(
        all(np.isfinite(part).all() for part in (model.hashed, linear, model.intercept)), "weights"
    )


def _check_counts(counts: SlotCounts, slots: int, features: int) -> None:
    names = counts.names
    by_slot = counts.counts, counts.features, counts.shared
    require(all(part.shape == (slots,) and part.dtype.kind in "ub" for part in by_slot), "counts")
    require(counts.features.max(initial=0) < max(features, 1), "features")
    by_name = names.owners, names.keys, names.sizes, counts.votes
    require(all(part.shape == (len(names.owners),) for part in by_name), "names")
    require([part.dtype.str[1:] for part in names] == ["u8", "u8", "u1", "u1"], "names")
    require(names.text.shape == (names.sizes.sum(),), "names")


def _check_learner(learner: LearnerSnapshot, terms: int) -> None:
    config, size = learner.config, learner.config.optimizer.state_size
    shapes = [
        (learner.slot_state.values, (len(learner.slot_state.slots), size, *config.outputs)),
        (learner.term_state, (terms + 1, size, *config.outputs)),
        (config.standardization.scale, (terms + 1,)),
        (config.standardization.slots, (config.n_slots, 2)),
        (learner.step_state, (len(StepState),)),
        (learner.loss_sums, (2,)),
    ]
    for array, shape in shapes:
        require(
            array is None or (array.shape == shape and array.dtype.kind == "f"), "training state"
        )
    require(not learner.step_state[StepState.BATCH_ROWS :].any(), "training state")
    require(learner.hyperparams.learning_rate > 0, "learning rate")


def _check_sketch(sketch: SketchSnapshot) -> None:
    size, slots, values = sketch.records
    require(values.shape[1:] == (4,) and values.dtype.kind == "u", "counts")
    require(slots.max(initial=0) < size, "counts")
