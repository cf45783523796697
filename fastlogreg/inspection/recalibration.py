"""Moving a model's intercept so that it stays calibrated once weights are dropped, without rows."""

import numpy as np

from fastlogreg.inspection.classes import has_weight
from fastlogreg.inspection.margins import NORMAL, one_hot_shape
from fastlogreg.inspection.naive_bayes import class_intercepts
from fastlogreg.models.outputs import Intercept
from fastlogreg.state.fitted import FittedModel


class Recalibration:
    """Finds the intercept that keeps a model's mean prediction under other weights.

    Dropping weights moves the margins' mean, and also narrows them. The estimates take features as
    independent. What correlation adds comes from pairs of features, and so goes with the fraction
    of pairs that is kept.
    """

    def __init__(self, model: FittedModel, weights: np.ndarray) -> None:
        """`weights` are the model's own."""
        self.model, self.moments = model, model.stats.moments()
        self.variances = self._variances(weights)
        self.apart, measured = float(self.variances.sum()), model.log.margin_variance
        self.variance = self.apart if measured is None else measured
        self.estimate = self._intercept(weights, self.variance)

    def under(self, weights: np.ndarray) -> tuple[Intercept, float | None]:
        """The intercept for some weights, and their margins' variance if a row has one margin."""
        model, kept = self.model, self._variances(weights)
        all_pairs, kept_pairs = (
            float(each.sum() ** 2 - (each**2).sum())
            for each in (self.variances / (self.apart or 1), kept / (self.apart or 1))
        )
        pairs = kept_pairs / all_pairs if all_pairs > 0 else float(kept.any())
        variance = float(kept.sum()) + (self.variance - self.apart) * pairs
        intercept = model.intercept + (self._intercept(weights, variance) - self.estimate)
        # What the estimate misses of the true intercept is owed to correlation too; unless the
        # model follows later rows, whose mean label is not that of them all, or has offsets.
        # With classes, correlation is most of it even then.
        miss, settings = model.intercept - self.estimate, model.spec.settings
        if model.spec.loss.is_multiclass:
            return intercept - miss * (1 - min(pairs, 1)), None
        follows = model.log.runs > 1 or settings.half_life or settings.offset_column
        return intercept - (0 if follows else miss * (1 - pairs)), variance

    def _variances(self, weights: np.ndarray) -> np.ndarray:
        """The variance of each feature's contribution, summed over any classes."""
        used, variances = has_weight(weights), np.zeros(len(weights))
        means, stds = (each[used] for each in self.moments)
        own = self.model.spec.kind.contribution_moments(weights[used], means, stds)[1] ** 2
        variances[used] = own.sum(axis=tuple(range(1, own.ndim)))
        return variances

    def _intercept(self, weights: np.ndarray, variance: float) -> Intercept:
        """An estimate of the intercept at which some weights predict the mean label of training."""
        model, fractions = self.model, self.moments[0]
        if (loss := model.spec.loss).is_multiclass:
            return class_intercepts(model, weights)
        means, stds = model.spec.kind.contribution_moments(weights, *self.moments)
        shape, slots = NORMAL, slice(len(model.slots))
        if model.counts:
            features, apart = model.counts.features, (stds**2).sum()
            shape = one_hot_shape(weights[slots], fractions[slots].clip(0, 1), features, apart)
        margin = shape.mean_margin(loss, model.log.mean_label, variance)
        return margin - float(means.sum()) - loss.sampling_offset(model.log.negative_rate)
