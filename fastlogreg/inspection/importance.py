"""The importance of whole columns: how much the loss would rise if each were left out.

The label is regressed by least squares on what the columns gave to rows that the model had not
yet learned. What that regression loses without a column is then put in units of the model's loss.
"""

from typing import TypedDict

import numpy as np

from fastlogreg.inspection.classes import class_shares, class_variances
from fastlogreg.inspection.margins import NORMAL
from fastlogreg.inspection.pairs import measured_pairs
from fastlogreg.inspection.ranking import WeightSizes, smallest
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.importance_sums import column_blocks, inverse_of


class ImportanceRow(TypedDict):
    """A row of `column_importance`."""

    column: str
    importance: float


def column_importance(model: FittedModel) -> list[ImportanceRow]:
    """How much the mean loss would rise without each column, most important first."""
    featurizer = model.spec.featurizer
    if groups := featurizer.column_groups():
        figures = model.log.rises(model.spec)
        titles, rises = groups.titles, np.array([figures.get(each, 0.0) for each in groups.titles])
        for pair in measured_pairs(model):
            rises[[titles.index(pair["column"]), titles.index(pair["other"])]] += pair["importance"]
    else:
        every = featurizer.stats(np.arange(featurizer.n_slots), model.counts, model.log.rows)
        titles = [str(column) for column, _ in every.names(range(featurizer.n_inputs))]
        rises = _from_weights(model)
    order = smallest(-rises, None)
    return [ImportanceRow(column=titles[at], importance=float(rises[at])) for at in order]


def column_factors(model: FittedModel, kept: np.ndarray) -> np.ndarray:
    """What to scale each of a table's columns by, once only those with some numbers are kept.

    It is 1, unless the factor that brings the kept columns nearest to the whole margin is under a
    half. Such a column cancelled against another, and as it stands would do more harm than good.
    """
    sums, featurizer = model.log.importance_sums, model.spec.featurizer.as_table()
    groups, spreads = featurizer.column_groups(), featurizer.term_moments()[1]
    # With classes, the sums have a term's contribution within its column's.
    linear = spreads * (0 if model.spec.loss.is_multiclass else model.linear)
    blocks, factors = column_blocks(groups), np.ones(len(groups.titles))
    for block, products in zip(blocks, sums.matrices(blocks) if sums else [], strict=False):
        weights = np.append(np.ones(len(block.columns)), linear[block.terms])
        by_column = (block.owners[:, None] == block.columns) * weights[:, None]
        products, own = by_column.T @ products[:-1, :-1] @ by_column, np.isin(block.columns, kept)
        changes = inverse_of(products[own][:, own]) @ products[own][:, ~own].sum(axis=1)
        factors[np.array(block.columns)[own]] += changes
    return np.where(factors < 0.5, factors, 1)


def _from_weights(model: FittedModel) -> np.ndarray:
    """The importance of a matrix's columns: the loss that is saved, shared by their variance."""
    spec, log, sizes = model.spec, model.log, WeightSizes.of(model)
    if not spec.loss.is_multiclass:
        variances = _by_column(model, sizes.effects**2)
        total = variances.sum() if log.margin_variance is None else log.margin_variance
        saved = NORMAL.saved_loss(spec.loss, log.mean_label, total)
    else:
        shares, stds = class_shares(model), model.stats.moments()[1]
        variances = _by_column(model, class_variances(sizes.weights, shares) * stds**2)
        loss = log.history[-1] if log.history and log.runs <= 1 else log.mean_loss
        saved = max(-float(shares @ np.log(shares)) - loss, 0)
    return variances / (variances.sum() or 1) * saved


def _by_column(model: FittedModel, by_weight: np.ndarray) -> np.ndarray:
    hashed, linear = np.split(by_weight, [len(model.slots)])
    return model.spec.featurizer.coefficients(model.slots, hashed, linear)
