"""The importance of whole columns: how much the loss would rise if each were left out.

The label is regressed by least squares on what the columns gave to rows that the model had not
yet learned. What that regression loses without a column is then put in units of the model's loss.
"""

from typing import TypedDict

import numpy as np

from fastlogreg.features.featurizer import ColumnGroups
from fastlogreg.inspection.margins import NORMAL
from fastlogreg.inspection.ranking import effects, smallest
from fastlogreg.models.losses import Loss
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.importance_sums import ImportanceSums, column_blocks

RIDGE = 1e-6  # on the correlations, so that exact copies of a column can be solved for


class ImportanceRow(TypedDict):
    """A row of `column_importance`."""

    column: str
    importance: float


def column_importance(model: FittedModel) -> list[ImportanceRow]:
    """How much the mean loss would rise without each column, most important first."""
    featurizer = model.spec.featurizer
    if groups := featurizer.column_groups():
        figures = importance_by_title(model)
        titles, rises = groups.titles, np.array([figures.get(each, 0.0) for each in groups.titles])
    else:
        every = featurizer.stats(np.arange(featurizer.n_slots), model.counts, model.log.rows)
        titles = [str(column) for column, _ in every.names(range(featurizer.n_inputs))]
        rises = _from_weights(model)
    order = smallest(-rises, None)
    return [ImportanceRow(column=titles[at], importance=float(rises[at])) for at in order]


def importance_by_title(model: FittedModel) -> dict[str, float]:
    """The figures of a table's columns and crosses; none for a matrix."""
    sums, groups = model.log.importance_sums, model.spec.featurizer.column_groups()
    if not (sums and groups):
        return model.log.importance
    return dict(zip(groups.titles, _from_sums(sums, groups, model.spec.loss).tolist(), strict=True))


def column_factors(model: FittedModel, kept: np.ndarray) -> np.ndarray:
    """What to scale each of a table's columns by, once only those with some numbers are kept.

    It is 1, unless the factor that brings the kept columns nearest to the whole margin is under a
    half. Such a column cancelled against another, and as it stands would do more harm than good.
    """
    sums, featurizer = model.log.importance_sums, model.spec.featurizer.as_table()
    groups, linear = featurizer.column_groups(), model.linear * featurizer.term_moments()[1]
    blocks, factors = column_blocks(groups), np.ones(len(groups.titles))
    for block, products in zip(blocks, sums.matrices(blocks) if sums else [], strict=False):
        weights = np.append(np.ones(len(block.columns)), linear[block.terms])
        by_column = (block.owners[:, None] == block.columns) * weights[:, None]
        products, own = by_column.T @ products[:-1, :-1] @ by_column, np.isin(block.columns, kept)
        changes = _inverse(products[own][:, own]) @ products[own][:, ~own].sum(axis=1)
        factors[np.array(block.columns)[own]] += changes
    return np.where(factors < 0.5, factors, 1)


def _from_sums(sums: ImportanceSums, groups: ColumnGroups, loss: Loss) -> np.ndarray:
    blocks, rises = column_blocks(groups), np.zeros(len(groups.titles))  # of the squared error
    by_chance = sums.gradient_squares / sums.weight  # what any one variable seems to explain
    for block, products in zip(blocks, sums.matrices(blocks), strict=True):
        inverse = _inverse(products[:-1, :-1])
        slopes, varies = inverse @ products[:-1, -1], products.diagonal()[:-1] > 0
        for column in block.columns:
            own = np.flatnonzero((block.owners == column) & varies)
            rise = slopes[own] @ np.linalg.solve(inverse[np.ix_(own, own)], slopes[own])
            rises[column] = rise - by_chance * len(own)
    explained = sums.margin_products / (sums.margin_squares or 1) * sums.margin_products
    # The second is the least that margins save which explain so much, once they are scaled well.
    saved = max(sums.saved_loss, explained / (2 * loss.max_hessian))
    return rises / (max(explained, abs(rises).max()) or 1) * (saved / sums.weight)


def _from_weights(model: FittedModel) -> np.ndarray:
    """A matrix's columns count as independent, and share what the model saves by their variance."""
    spec, log = model.spec, model.log
    parts = np.split(effects(model) ** 2, [len(model.slots)])
    variances = spec.featurizer.coefficients(model.slots, *parts)
    total = variances.sum() if log.margin_variance is None else log.margin_variance
    saved = NORMAL.saved_loss(spec.loss, log.mean_label, total)
    return variances / (variances.sum() or 1) * saved


def _inverse(products: np.ndarray) -> np.ndarray:
    scales = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    scales = np.outer(scales, scales)
    return np.linalg.inv(products / scales + RIDGE * np.eye(len(products))) / scales
