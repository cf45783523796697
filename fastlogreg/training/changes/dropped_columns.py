"""Keeping a model calibrated when it loses columns, whose values can no longer be had.

What they added to a row's margin has three parts. Its mean goes into the intercept. What the other
columns can tell of it goes into their weights. The rest is lost, which narrows the margins, so the
intercept moves again, until the new rows have the model's `MarginGap`. Where they are few, it moves
by what normal noise of the lost variance would do.
"""

import math

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.losses import Loss, averaging_weights
from fastlogreg.models.outputs import Intercept, as_column
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.importance_sums import column_blocks, inverse_of
from fastlogreg.state.margin_gap import MOST_MARGINS
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.changes import changed_pairs

DRAWS = 1 << 16  # of the lost part, over all rows and classes
SHIFT_ERROR = 0.1  # squared, of the shift that normal noise suggests, for each unit of variance


def weights_without(
    model: FittedModel, is_dropped: np.ndarray, features: np.ndarray, sample: Batch
) -> tuple[np.ndarray, Intercept, np.ndarray]:
    """The stored weights once those under a mask are zero, their intercept, and the lost variance.

    `features` is a mask of the sparse features that go.
    """
    stored, (means, stds) = model.stored_weights().astype(float), model.stats.moments()
    weights = stored * as_column(~is_dropped, stored)
    groups = model.spec.featurizer.as_table().column_groups()
    is_gone = np.zeros(len(groups.titles), bool)
    is_gone[groups.of_features[features[: len(groups.of_features)]]] = True
    is_gone[groups.of_terms[is_dropped[len(model.slots) :]]] = True
    if model.log.importance_sums and is_gone.any():
        variance = _transfer_weights(model, is_gone, weights)
    else:  # the features count as independent
        variance = np.einsum("n,n...->...", stds**2, (stored - weights) ** 2)
    intercept = model.intercept + np.einsum("n,n...->...", means, stored - weights)
    if model.pairs and is_gone.any():
        gone = {title for title, goes in zip(groups.titles, is_gone, strict=True) if goes}
        intercept += _transfer_vectors(model, gone, means, weights)
        # A pair's importance is half its variance, times the loss's hessian.
        rises = (rise for pair, rise in changed_pairs.by_pair(model).items() if gone & set(pair))
        hessian = float(np.mean(model.spec.loss.hessian(np.array([model.log.mean_label]))))
        variance += 2 * sum(rises) / (hessian or 1)
    return weights, intercept, variance


def keep_mean(state: TrainState, model: FittedModel, sample: Batch, variance: np.ndarray) -> None:
    """Shift the margins, which have lost some variance, until the mean prediction is as it was.

    `model` has the state's weights. Without an intercept, a column's values take the shift.
    """
    learner, spec, shift = state.learner, model.spec, 0.0
    missed = model.intercept - learner.linear_weights()[1]
    if np.any(variance):
        rows = sample[: MOST_MARGINS // np.size(missed)]
        margins = learner.margins(rows)[:, 0] + missed
        shift = _shift_for_noise(spec.loss, margins, variance)
        if (gap := state.log.margin_gap) and len(gap.gaps) == np.size(missed):
            weights = averaging_weights(rows)
            level = np.average(margins, 0, weights) + np.reshape(gap.gaps, np.shape(missed))
            measured = spec.loss.matching_shift(margins, spec.loss.prediction(level), weights)
            model_error = SHIFT_ERROR * np.mean(variance)
            sampling_error = (1 / gap.rows + 1 / len(rows)) * max(margins.std(axis=0).mean(), 1)
            shift += (measured - shift) * model_error / (model_error + sampling_error)
    if spec.settings.fit_intercept:
        learner.shift_intercept(shift)
    elif model.counts and np.any(shift + missed):
        owners = np.where(model.counts.counts > 0, model.counts.features, spec.featurizer.n_fixed)
        sizes = np.bincount(owners)[: spec.featurizer.n_fixed]
        if sizes.any():
            own = owners == np.where(sizes > 0, sizes, np.inf).argmin()
            learner.set_slot_weights(model.slots[own], model.hashed[own] + shift + missed)


def _shift_for_noise(loss: Loss, margins: np.ndarray, variance: np.ndarray) -> Intercept:
    """The shift that does to the mean prediction what normal noise in the margins would."""
    margins = np.concatenate([margins] * math.ceil(DRAWS / margins.size))
    noise = np.random.default_rng(0).normal(size=margins.shape) * np.sqrt(variance)
    mean = sum(loss.prediction(margins + sign * noise).mean(axis=0) for sign in (1, -1))
    return loss.matching_shift(margins, mean / 2)


def _transfer_weights(model: FittedModel, is_gone: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the other columns' weights their regression on what goes. Returns its residual variance.

    The sums that measure importance have the covariances, on rows that the model had not seen.
    """
    featurizer, sums = model.spec.featurizer.as_table(), model.log.importance_sums
    assert sums and model.counts
    groups, spreads = featurizer.column_groups(), featurizer.term_moments()[1]
    n_classes = model.spec.labels.n_classes
    linear = np.zeros(len(spreads)) if n_classes else model.linear * spreads
    by_column, by_term, squares = np.zeros(len(groups.titles)), np.zeros(len(spreads)), 0.0
    blocks = column_blocks(groups)
    for block, products in zip(blocks, sums.matrices(blocks), strict=True):
        goes, products = is_gone[block.owners], products[:-1, :-1]
        lost = np.append(np.ones(len(block.columns)), linear[block.terms]) * goes
        slopes = np.zeros(len(goes))
        slopes[~goes] = inverse_of(products[~goes][:, ~goes]) @ (products @ lost)[~goes]
        own = slopes[: len(block.columns)]
        own.clip(-1, 1, out=own)  # as for a copy; weights that need more are mostly noise
        by_column[block.columns], by_term[block.terms] = own, slopes[len(own) :]
        squares += (lost - slopes) @ products @ (lost - slopes)
    hashed, terms = np.split(weights, [len(model.slots)])
    factors = by_column[groups.of_features[model.counts.features]] * (model.counts.counts > 0)
    hashed *= as_column(1 + factors, hashed)
    if n_classes:  # whose terms are measured with their columns
        terms *= 1 + by_column[groups.of_terms, None]
    else:
        terms += by_term / spreads
    return np.array(max(squares, 0) / sums.weight / max(n_classes - 1, 1))


def _transfer_vectors(
    model: FittedModel, gone: set[str], means: np.ndarray, weights: np.ndarray
) -> float:
    """Add to the weights what their vectors give against the mean vectors of the fields that go.

    Returns what those mean vectors give among themselves.
    """
    assert model.pairs
    pairs, spec = model.pairs, model.spec.featurizer.as_table().feature_spec
    (kind, _, scale), names = pairs.term, pairs.term.fields.names or []
    has_weight = np.isin(pairs.codes.slots, model.slots)
    places = np.searchsorted(model.slots, pairs.codes.slots[has_weight])
    owners, vectors = pairs.owners[has_weight], pairs.factors()[has_weight]
    columns = [spec.columns[spec.index[name]] for name in names]
    values = np.array([c.length**-0.5 if c.role in ("list", "weighted") else 1 for c in columns])
    goes = np.isin(names, list(gone))[owners]
    centers = np.zeros((len(names), *vectors.shape[1:]))
    shares = (means[places] * values[owners])[goes]
    np.add.at(centers, owners[goes], np.einsum("n,n...->n...", shares, vectors[goes]))
    partners = kind.partners(centers, pairs.field_weights.astype(float))
    for field in np.unique(owners[~goes]):
        own = owners == field
        dots = np.einsum("nk,k->n", vectors[own].reshape(own.sum(), -1), partners[field].ravel())
        weights[places[own]] += scale * values[field] * dots
    return scale * float((centers * partners).sum()) / 2
