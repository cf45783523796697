"""Smaller, scoring-only models: the largest weights, or the weights of some columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.sketch import SlotCounts
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.inspection.ranking import ranked
from fastlogreg.inspection.shifts import after_dropping
from fastlogreg.io.headers import Header
from fastlogreg.models.model import Model, ModelSpec

CURVE_POINTS = 16  # of the learning curve that a small model keeps


def select(
    model: Model,
    top: int | None = None,
    min_weight: float | None = None,
    columns: Sequence[str] | None = None,
) -> Model:
    """Each criterion that is given narrows the choice."""
    _check_criteria(top, min_weight, columns)
    sizes, spec = abs(model.sized_weights()), model.spec
    kept = (np.append(model.hashed, model.linear) != 0) & (sizes >= (min_weight or 0))
    if columns is not None:
        feature_spec, in_columns = _with_columns(model, columns)
        spec = replace(spec, feature_spec=feature_spec)
        kept = kept & in_columns
    if top is not None:
        best = ranked(np.where(kept, -sizes, np.nan), int(top))
        kept = np.zeros_like(kept)
        kept[best] = True
    return _keeping(model, spec, kept)


def _keeping(model: Model, spec: ModelSpec, kept: np.ndarray) -> Model:
    hashed, linear = np.split(kept, [len(model.slots)])
    intercept, shifts = after_dropping(model, ~hashed, ~linear)
    stride = len(model.record.curve) // CURVE_POINTS + 1
    curve = model.record.curve[::-stride][::-1]  # counted from the last point, which stays
    record = replace(model.record, shifts=shifts, curve=curve, files=[], levels=[], unfinished=None)
    tally = model.tally and _narrowed(model.tally, model, hashed)
    columns_left = np.append(model.slots[hashed], np.arange(len(linear)))
    moments = model.moments and model.moments.narrowed(columns_left)
    slots, weights = model.slots[hashed], model.hashed[hashed]
    linear_weights = np.where(linear, model.linear, 0.0)
    return Model(spec, record, slots, weights, linear_weights, intercept, tally, moments)


def _check_criteria(
    top: int | None, min_weight: float | None, columns: Sequence[str] | None
) -> None:
    if top is None and min_weight is None and columns is None:
        raise OptionError("say what to keep: --top (k), --min-weight or --keep-columns (columns)")
    is_top_valid = top is None or (top >= 1 and top % 1 == 0)
    if not (is_top_valid and (min_weight is None or min_weight >= 0)):
        raise OptionError("--top (k) must be a whole number from 1, and --min-weight at least 0")


def _with_columns(model: Model, names: Sequence[str]) -> tuple[FeatureSpec, np.ndarray]:
    """The encoding that reads only these columns, and which weights are theirs."""
    old, tally = model.spec.feature_spec, model.tally
    if old is None or tally is None:
        raise OptionError("a model of a matrix has no named columns; select by k or min_weight")
    wanted = set(map(Header("the model", old.names).spelling, names))
    if not wanted:
        raise OptionError("name at least one column to keep")
    dropped = [column.name for column in old.columns if column.name not in wanted]
    feature_spec = FeatureSpec(old.columns, old.crosses, old.bits, dropped)
    features = np.array([*map(feature_spec.is_kept, old.features), False])
    terms = [old.columns[column].name in wanted for column, _ in old.terms]
    # A slot that the census never met is some rare value's, of a column that is not known.
    return feature_spec, np.append(features[tally.features] & (tally.counts > 0), terms).astype(
        bool
    )


def _narrowed(tally: SlotCounts, model: Model, kept: np.ndarray) -> SlotCounts:
    assert model.spec.feature_spec is not None
    named = np.isin(model.spec.feature_spec.slots(tally.names.owners), model.slots[kept])
    by_slot = tally.counts[kept], tally.features[kept], tally.shared[kept]
    return SlotCounts(*by_slot, tally.names.select(named), tally.leads[named])
