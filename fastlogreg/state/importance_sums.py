"""The sums over sampled training rows from which the columns' importance is worked out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlogreg.features.featurizer import ColumnGroups
from fastlogreg.models.losses import Loss

BLOCK_COLUMNS = 64  # are compared with each other, so that the sums grow only linearly with width
COLUMN_TERMS = 8  # the most that one column has as variables, since the sums grow with their square
RIDGE = 1e-6  # on the correlations, so that exact copies of a column can be solved for


class ColumnBlock(NamedTuple):
    """Neighbouring columns, as the variables of one regression of the label.

    Each column has a variable for its sparse features' contribution to the margin. The columns'
    standardized linear terms come next, and the label last.
    """

    columns: range
    terms: np.ndarray
    owners: np.ndarray  # the column of each variable but the label

    @property
    def size(self) -> int:
        return len(self.owners) + 1


def pooled_terms(groups: ColumnGroups) -> np.ndarray:
    """A mask of the terms of long vectors, which count only through their column's contribution."""
    _, columns, counts = np.unique(groups.of_terms, return_inverse=True, return_counts=True)
    return (counts[columns] > COLUMN_TERMS) & (groups.of_terms >= 0)


def column_blocks(groups: ColumnGroups) -> list[ColumnBlock]:
    """All the columns and crosses, in blocks."""
    blocks, every = [], range(len(groups.titles))
    is_pooled = pooled_terms(groups)
    for first in every[::BLOCK_COLUMNS]:
        columns = every[first : first + BLOCK_COLUMNS]
        is_own = (groups.of_terms >= first) & (groups.of_terms < columns.stop)
        terms = np.flatnonzero(is_own & ~is_pooled)
        blocks.append(ColumnBlock(columns, terms, np.append(columns, groups.of_terms[terms])))
    return blocks


@dataclass(frozen=True)
class ImportanceSums:
    """Weighted sums over rows that were scored just before they were learned.

    Products are of deviations from the mean of each batch of such rows, so that no column gets
    credit for following a drift of the label.
    """

    weight: float
    saved_loss: float  # beside a constant prediction
    margin_squares: float
    margin_products: float  # with the label
    gradient_squares: float  # of the weighted gradients in the margin
    products: np.ndarray  # each block's matrix of its variables' products, flat and end to end

    def plus(self, other: "ImportanceSums", factor: float) -> "ImportanceSums":
        """With the rows of other sums, whose weights are multiplied by a factor."""
        return ImportanceSums(
            self.weight + other.weight * factor,
            self.saved_loss + other.saved_loss * factor,
            self.margin_squares + other.margin_squares * factor,
            self.margin_products + other.margin_products * factor,
            self.gradient_squares + other.gradient_squares * factor**2,
            self.products + other.products * factor,
        )

    def is_finite(self) -> bool:
        """Whether no sum has overflowed."""
        return all(np.isfinite(each).all() for each in vars(self).values())

    def matrices(self, blocks: list[ColumnBlock]) -> list[np.ndarray]:
        """The products as a matrix for each block."""
        parts = np.split(self.products, np.cumsum([block.size**2 for block in blocks]))
        return [part.reshape(block.size, -1) for block, part in zip(blocks, parts, strict=False)]

    def rises(self, groups: ColumnGroups, loss: Loss, others_adapt: bool) -> np.ndarray:
        """The rise in mean loss without each column, whether or not the others make up for it."""
        blocks, rises = column_blocks(groups), np.zeros(len(groups.titles))  # of the squared error
        by_chance = self.gradient_squares / self.weight  # what any one variable seems to explain
        for block, products in zip(blocks, self.matrices(blocks), strict=True):
            inverse = inverse_of(products[:-1, :-1])
            slopes, varies = inverse @ products[:-1, -1], products.diagonal()[:-1] > 0
            for column in block.columns:
                own = np.flatnonzero((block.owners == column) & varies)
                square = np.ix_(own, own)
                spread = np.linalg.pinv(inverse[square]) if others_adapt else products[square]
                chance = by_chance * np.trace(spread @ inverse[square])
                rises[column] = slopes[own] @ spread @ slopes[own] - chance
        explained = self.margin_products / (self.margin_squares or 1) * self.margin_products
        # The second is the least that margins save which explain so much, once scaled well.
        saved = max(self.saved_loss, explained / (2 * loss.max_hessian))
        if others_adapt:
            explained = max(explained, abs(rises).max())
        return np.minimum(rises / (explained or 1), 1) * (saved / self.weight)


def inverse_of(products: np.ndarray) -> np.ndarray:
    """The inverse of a matrix of products, in which some variables may be constant or copies."""
    scales = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    scales = np.outer(scales, scales)
    return np.linalg.inv(products / scales + RIDGE * np.eye(len(products))) / scales


NO_ROWS = ImportanceSums(0.0, 0.0, 0.0, 0.0, 0.0, np.zeros(1))
