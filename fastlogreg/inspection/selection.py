"""Feature selection: smaller models that only score, with some of the weights or columns."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.feature_stats import FeatureStats
from fastlogreg.inspection.classes import class_shares, has_weight
from fastlogreg.inspection.importance import column_factors
from fastlogreg.inspection.main_effects import with_vectors, without_vectors
from fastlogreg.inspection.ranking import WeightSizes, smallest
from fastlogreg.inspection.recalibration import Recalibration
from fastlogreg.models.outputs import as_column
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
    return Selector(model).select(criteria)


class Selector:
    """Makes selections from one model, and works out once what they have in common."""

    def __init__(self, model: FittedModel) -> None:
        self.whole, self.sizes = model, WeightSizes.of(model)
        self.model = without_vectors(model)
        self.linear_sizes = WeightSizes.of(self.model) if model.pairs else self.sizes
        self.recalibration = Recalibration(self.model, self.linear_sizes.weights)

    def select(self, criteria: Criteria) -> FittedModel:
        """The model with only the weights and vectors that meet the criteria."""
        return with_vectors(self.with_weights(*self.kept(criteria)), self.whole, criteria.vectors)

    def kept(self, criteria: Criteria) -> tuple[FeatureStats, np.ndarray]:
        """The statistics of the columns that are kept, and the stored weights with the others 0."""
        _check_criteria(criteria)
        (top, min_weight, columns, ranking, _), stats = criteria, self.model.stats
        weights, sizes = self.linear_sizes.weights, self.sizes.under(ranking)
        if columns is not None:
            stats, in_columns = stats.of_columns(columns)
            weights = weights * as_column(in_columns * self._column_factors(in_columns), weights)
        kept = weights != 0
        if min_weight:
            kept &= abs(self.linear_sizes.shown) >= min_weight
        if top is not None and top < np.count_nonzero(kept):
            best = smallest(np.where(kept, -sizes, np.nan).ravel(), int(top))
            kept = np.zeros(kept.shape, bool)
            kept.ravel()[best] = True
        if self.model.spec.loss.is_multiclass:
            return stats, _from_dropped(weights, kept, class_shares(self.model))
        return stats, np.where(kept, weights, 0.0)

    def with_weights(self, stats: FeatureStats, weights: np.ndarray) -> FittedModel:
        """A model that only scores, with other stored weights. Slots without any are dropped."""
        model = self.model
        hashed, linear = np.split(weights, [len(model.slots)])
        kept = has_weight(hashed)
        featurizer, counts = stats.subset(kept)
        intercept, variance = self.recalibration.under(weights)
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
            linear.copy(),  # or it would hold on to all the weights
            intercept,
            counts,
            is_selected=True,
        )

    def _column_factors(self, kept: np.ndarray) -> np.ndarray:
        """For each stored feature: 1, unless its column cancelled against one that is not kept."""
        groups = self.model.spec.featurizer.as_table().column_groups()
        assert self.model.counts
        owners = np.append(groups.of_features[self.model.counts.features], groups.of_terms)
        return column_factors(self.model, np.unique(owners[kept]))[owners]


def _from_dropped(weights: np.ndarray, kept: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The kept weights less the mean of their feature's dropped ones, which zero now stands for."""
    used, result = has_weight(kept), np.zeros(weights.shape)
    own, kept = weights[used], kept[used]
    dropped = ~kept * shares
    means = np.einsum("fc,fc->f", own, dropped) / dropped.sum(axis=1).clip(1e-300)
    result[used] = np.where(kept, own - means[:, None], 0.0)
    return result


def _check_criteria(criteria: Criteria) -> None:
    top, min_weight, columns, _, vectors = criteria
    if vectors is not None and not (isinstance(vectors, Integral) and vectors >= 0):
        raise OptionError("--vectors must be a whole number from 0")
    if top is None and min_weight is None and columns is None and vectors is None:
        raise OptionError("say what to keep: --top (k), --min-weight or --keep-columns (columns)")
    is_top_valid = top is None or (top >= 1 and top % 1 == 0)
    if not (is_top_valid and (min_weight is None or min_weight >= 0)):
        raise OptionError("--top (k) must be a whole number from 1, and --min-weight at least 0")
