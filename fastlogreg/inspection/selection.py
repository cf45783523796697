"""Feature selection: smaller models that only score, with some of the weights or columns."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.featurizer import FeatureStats
from fastlogreg.inspection.importance import column_factors
from fastlogreg.inspection.main_effects import with_vectors, without_vectors
from fastlogreg.inspection.margins import NORMAL, one_hot_shape
from fastlogreg.inspection.ranking import feature_sizes, shown_weights, smallest
from fastlogreg.state.fitted import FittedModel

CURVE_POINTS = 16  # of the learning curve that a small model keeps


class Criteria(NamedTuple):
    """Which weights a selection keeps: those that meet every criterion that is given."""

    top: int | None = None
    min_weight: float | None = None
    columns: Sequence[str] | None = None
    ranking: str = "effect"  # which the `top` are taken by
    vectors: int | None = None  # how many of the kept features keep their latent vectors


def select(model: FittedModel, criteria: Criteria) -> FittedModel:
    """The model with only some of its weights, and an intercept that keeps it calibrated."""
    _check_criteria(criteria)
    small = _select_linear(without_vectors(model), criteria, feature_sizes(model, criteria.ranking))
    return with_vectors(small, model, criteria.vectors)


def _select_linear(model: FittedModel, criteria: Criteria, sizes: np.ndarray) -> FittedModel:
    (top, min_weight, columns, *_), stats = criteria, model.stats
    factors = (model.stored_weights() != 0) * (abs(shown_weights(model)) >= (min_weight or 0)) * 1.0
    if columns is not None:
        stats, in_columns = stats.of_columns(columns)
        factors *= in_columns * _column_factors(model, in_columns)
    if top is not None:
        best = smallest(np.where(factors != 0, -sizes, np.nan), int(top))
        factors *= np.bincount(best, minlength=len(factors))
    return with_weights(model, stats, model.stored_weights() * factors + 0.0)


def _column_factors(model: FittedModel, kept: np.ndarray) -> np.ndarray:
    """For each stored weight: 1, unless its column cancelled against one that is not kept."""
    groups = model.spec.featurizer.as_table().column_groups()
    assert model.counts
    owners = np.append(groups.of_features[model.counts.features], groups.of_terms)
    return column_factors(model, np.unique(owners[kept]))[owners]


def with_weights(model: FittedModel, stats: FeatureStats, weights: np.ndarray) -> FittedModel:
    """A model that only scores, with other stored weights. Slots whose weight is 0 are dropped."""
    hashed, linear = np.split(weights, [len(model.slots)])
    kept = hashed != 0
    featurizer, counts = stats.subset(kept)
    intercept, variance = _recalibrated(model, weights)
    stride = len(model.log.curve) // CURVE_POINTS + 1
    log = replace(
        model.log,
        curve=model.log.curve[::-stride][::-1],  # counted from the last point, which stays
        files=[],
        levels=[],
        unfinished=None,
        margin_variance=variance,
        importance_sums=None,
        importance=model.log.rises(model.spec),
    )
    return FittedModel(
        replace(model.spec, featurizer=featurizer),
        log,
        model.slots[kept],
        hashed[kept].astype(model.hashed.dtype),
        linear,
        intercept,
        counts,
        is_selected=True,
    )


def _recalibrated(model: FittedModel, weights: np.ndarray) -> tuple[float, float]:
    """The intercept that keeps the mean prediction under new weights, and their margins' variance.

    Dropping weights moves the margins' mean, and also narrows them. What correlation adds to
    their variance comes from pairs of features, and so goes with the fraction of pairs kept.
    """
    spec, log = model.spec, model.log
    stored, moments = model.stored_weights(), model.stats.moments()
    every, kept = (
        spec.kind.contribution_moments(each, *moments)[1] ** 2 for each in (stored, weights)
    )
    apart = float(every.sum())
    all_pairs, kept_pairs = (
        float(each.sum() ** 2 - (each**2).sum())
        for each in (every / (apart or 1), kept / (apart or 1))
    )
    pairs = kept_pairs / all_pairs if all_pairs > 0 else float(kept.any())
    old = apart if log.margin_variance is None else log.margin_variance
    new = float(kept.sum()) + (old - apart) * pairs
    before, after = _intercept(model, stored, old), _intercept(model, weights, new)
    # What the estimate misses of the true intercept is owed to correlation too; unless the model
    # follows later rows, whose mean label is not that of them all, or has offsets.
    follows = log.runs > 1 or spec.settings.half_life or spec.settings.offset_column
    dropped_miss = 0 if follows else (model.intercept - before) * (1 - pairs)
    return model.intercept + (after - before) - dropped_miss, new


def _intercept(model: FittedModel, weights: np.ndarray, variance: float) -> float:
    """An estimate of the intercept at which some weights predict the mean label of training."""
    loss, log, (fractions, stds) = model.spec.loss, model.log, model.stats.moments()
    means, stds = model.spec.kind.contribution_moments(weights, fractions, stds)
    shape, slots = NORMAL, slice(len(model.slots))
    if model.counts:
        features, apart = model.counts.features, (stds**2).sum()
        shape = one_hot_shape(weights[slots], fractions[slots].clip(0, 1), features, apart)
    margin = shape.mean_margin(loss, log.mean_label, variance)
    return margin - float(means.sum()) - loss.sampling_offset(log.negative_rate)


def _check_criteria(criteria: Criteria) -> None:
    top, min_weight, columns, _, vectors = criteria
    if vectors is not None and not (isinstance(vectors, Integral) and vectors >= 0):
        raise OptionError("--vectors must be a whole number from 0")
    if top is None and min_weight is None and columns is None and vectors is None:
        raise OptionError("say what to keep: --top (k), --min-weight or --keep-columns (columns)")
    is_top_valid = top is None or (top >= 1 and top % 1 == 0)
    if not (is_top_valid and (min_weight is None or min_weight >= 0)):
        raise OptionError("--top (k) must be a whole number from 1, and --min-weight at least 0")
