"""Feature selection: smaller models that only score, with some of the weights or columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.featurizer import FeatureStats
from fastlogreg.inspection.ranking import shown_weights, smallest
from fastlogreg.state.fitted import FittedModel

CURVE_POINTS = 16  # of the learning curve that a small model keeps
POINTS, WEIGHTS = np.polynomial.hermite_e.hermegauss(32)  # of a standard normal distribution


def select(
    model: FittedModel,
    top: int | None = None,
    min_weight: float | None = None,
    columns: Sequence[str] | None = None,
) -> FittedModel:
    """The model with only the weights that meet every criterion that is given."""
    _check_criteria(top, min_weight, columns)
    sizes, stats = abs(shown_weights(model)), model.stats
    kept = (model.stored_weights() != 0) & (sizes >= (min_weight or 0))
    if columns is not None:
        stats, in_columns = stats.of_columns(columns)
        kept &= in_columns
    if top is not None:
        best = smallest(np.where(kept, -sizes, np.nan), int(top))
        kept = np.zeros_like(kept)
        kept[best] = True
    return _with_only(model, stats, kept)


def _with_only(model: FittedModel, stats: FeatureStats, kept: np.ndarray) -> FittedModel:
    slots, terms = np.split(kept, [len(model.slots)])
    featurizer, counts = stats.subset(slots)
    stride = len(model.log.curve) // CURVE_POINTS + 1
    curve = model.log.curve[::-stride][::-1]  # counted from the last point, which stays
    intercept, variance = _recalibrated(model, kept)
    return FittedModel(
        replace(model.spec, featurizer=featurizer),
        replace(
            model.log, curve=curve, files=[], levels=[], unfinished=None, margin_variance=variance
        ),
        model.slots[slots],
        model.hashed[slots],
        np.where(terms, model.linear, 0.0),
        intercept,
        counts,
        is_selected=True,
    )


def _recalibrated(model: FittedModel, kept: np.ndarray) -> tuple[float, float]:
    """The intercept that keeps the mean prediction, and the variance of the new margins.

    Dropping weights moves the margins' mean, and also narrows them. For the second effect the
    margins count as normal. What correlation adds to their variance comes from pairs of features,
    and so shrinks with the square of the fraction that is kept.
    """
    loss, log = model.spec.loss, model.log
    means, stds = model.spec.kind.contribution_moments(
        model.stored_weights(), *model.stats.moments()
    )
    apart, kept_apart = float((stds**2).sum()), float((stds[kept] ** 2).sum())
    old = apart if log.margin_variance is None else log.margin_variance
    new = kept_apart + (old - apart) * (kept_apart / (apart or 1)) ** 2
    before, after = (
        loss.matching_shift(POINTS * max(variance, 0) ** 0.5, log.mean_label, WEIGHTS)
        for variance in (old, new)
    )
    return model.intercept + float(means[~kept].sum()) + (after - before), new


def _check_criteria(
    top: int | None, min_weight: float | None, columns: Sequence[str] | None
) -> None:
    if top is None and min_weight is None and columns is None:
        raise OptionError("say what to keep: --top (k), --min-weight or --keep-columns (columns)")
    is_top_valid = top is None or (top >= 1 and top % 1 == 0)
    if not (is_top_valid and (min_weight is None or min_weight >= 0)):
        raise OptionError("--top (k) must be a whole number from 1, and --min-weight at least 0")
