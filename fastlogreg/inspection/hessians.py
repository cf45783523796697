"""The Hessian of the loss in some weights, from a sparse matrix of their inputs by row."""

import math

import numpy as np
from scipy import sparse

DENSE = 0.1  # the fraction of non-zero inputs from which dense products are quicker
BLOCK_ROWS = 2048


def gram(inputs: sparse.csr_array, row_weights: np.ndarray) -> np.ndarray:
    """The weighted sums of products of the columns."""
    weighted = sparse.csr_array(inputs * np.sqrt(row_weights)[:, None])
    if weighted.nnz <= DENSE * math.prod(weighted.shape):
        return (weighted.T @ weighted).toarray()
    weighted = weighted.toarray()
    return weighted.T @ weighted


def softmax_hessian(
    inputs: sparse.csr_array,
    classes: np.ndarray,
    predictions: np.ndarray,
    row_weights: np.ndarray,
    centers: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The softmax loss's Hessian, where each column, less its center, feeds one of `classes`."""
    products = np.zeros((len(classes), len(classes)))
    members = [np.flatnonzero(classes == number) for number in np.unique(classes)]
    for first in range(0, len(predictions), BLOCK_ROWS):
        rows = slice(first, first + BLOCK_ROWS)
        roots = np.sqrt(predictions[rows][:, classes])
        scaled = (inputs[rows].toarray() - centers) * np.sqrt(row_weights[rows, None]) * roots
        for own in members:
            products[np.ix_(own, own)] += (part := scaled[:, own]).T @ part
        scaled *= roots
        products -= scaled.T @ scaled
    return products
