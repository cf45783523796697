"""Splitting a model's interaction into main effects and true pair effects, without any rows.

Against the mean vectors of the other fields, a vector acts as a linear weight. That *main effect*
belongs with its feature's weight when features are ranked, and must stay when vectors are dropped.
The means and variances come from the counts, with the fields taken as independent.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.encoding.fields import MatrixFields
from fastlogreg.inspection.margins import NORMAL
from fastlogreg.models.pair_weights import PairWeights
from fastlogreg.state.fitted import FittedModel


class VectorEffects(NamedTuple):
    """What a model's vectors do. The arrays are beside its stored weights."""

    main: np.ndarray  # as weights
    constant: float  # what goes with those into the intercept
    spreads: np.ndarray  # the standard deviation of what is left of each feature's pairs


def vector_effects(model: FittedModel) -> VectorEffects:
    """The main effects of a model's vectors; all zero for a linear model."""
    main, spreads = np.zeros((2, len(model.slots) + len(model.linear)))
    if not model.pairs:
        return VectorEffects(main, 0.0, spreads)
    (kind, fields, scale), weights = model.pairs.term, model.pairs.field_weights.astype(float)
    has_weight, places = _places(model, model.pairs)
    slots, vectors = model.pairs.codes.slots[has_weight], model.pairs.factors()[has_weight]
    means, stds = (each[places] for each in model.stats.moments())
    if isinstance(fields, MatrixFields):
        owners, count = np.arange(len(slots)), len(slots)
        values = np.ones(count) if fields.scale is None else fields.scale[slots]
        means = means if fields.center is None else means * 0
    else:
        owners, count = model.pairs.owners[has_weight], model.pairs.term.n_fields
        assert model.counts
        features = model.counts.features[places]
        values = np.bincount(features, means)[features].clip(1) ** -0.5  # of a list's mean length

    def by_field(factors: np.ndarray, parts: np.ndarray) -> np.ndarray:
        sums = np.zeros((count, *parts.shape[1:]))
        np.add.at(sums, owners, np.einsum("n,n...->n...", factors, parts))
        return sums

    def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left * right).sum(axis=tuple(range(1, left.ndim)))

    centers, squares = by_field(values * means, vectors), vectors**2
    variances = (by_field(values**2 * (means**2 + stds**2), squares) - centers**2).clip(0)
    partners = kind.partners(centers, weights)
    main[places] = scale * values * dots(vectors, partners[owners])
    varying = dots(squares, kind.partners(variances, weights**2)[owners]).clip(0)
    spreads[places] = scale * values * stds * np.sqrt(varying)
    return VectorEffects(main, -scale * float(dots(centers, partners).sum()) / 2, spreads)


def without_vectors(model: FittedModel) -> FittedModel:
    """The linear model that comes nearest, and has the same mean prediction."""
    return replace(_with_effects(model, 1), pairs=None, learner=None) if model.pairs else model


def with_vectors(small: FittedModel, whole: FittedModel, most: int | None) -> FittedModel:
    """A selection from `without_vectors(whole)` with its features' vectors, or the best of them."""
    if not (pairs := whole.pairs):
        return small
    featurizer, fields = small.spec.featurizer, pairs.term.fields
    kept, places = _places(small, pairs)
    kept[kept] = small.stored_weights()[places] != 0
    if fields.names:
        kept &= np.isin(fields.names, list(featurizer.roles()))[pairs.owners]
        fields = featurizer.fields()
    if most is not None:
        sizes, (has_weight, places) = np.zeros(len(kept)), _places(whole, pairs)
        sizes[has_weight] = vector_effects(whole).spreads[places]
        kept[np.argsort(np.where(kept, -sizes, 1), kind="stable")[most:]] = False
    if not kept.any():
        return small
    return _with_effects(replace(small, pairs=pairs.subset(kept, fields)), -1)


def _with_effects(model: FittedModel, sign: int) -> FittedModel:
    """The model with its vectors' main effects added to its weights (1), or taken out (-1)."""
    effects, log = vector_effects(model), model.log
    hashed, linear = np.split(model.stored_weights() + sign * effects.main, [len(model.slots)])
    old = log.margin_variance or 0.0
    new = old - sign * float((effects.spreads**2).sum()) / 2
    before, after = (NORMAL.mean_margin(model.spec.loss, log.mean_label, v) for v in (old, new))
    return replace(
        model,
        log=replace(log, margin_variance=new),
        hashed=hashed.astype(model.hashed.dtype),
        linear=linear,
        intercept=model.intercept + sign * effects.constant + (after - before),
    )


def _places(model: FittedModel, pairs: PairWeights) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the vectors whose features have stored weights, and the places of those."""
    slots = pairs.codes.slots
    if not model.spec.featurizer.n_slots:
        return np.ones(len(slots), bool), slots
    has_weight = np.isin(slots, model.slots)
    return has_weight, np.searchsorted(model.slots, slots[has_weight])
