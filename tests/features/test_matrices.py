import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from fastlogreg import LogisticRegression


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: X.astype("f4"),
        lambda X: X.astype("i1"),
        lambda X: X.astype(">f8"),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.tolist(),
        sp.csc_matrix,
        lambda X: sp.coo_array(X.astype("i4")),
        lambda X: sp.csr_array((X.ravel(), np.tile(np.arange(6), 400), np.arange(401) * 6)),
    ],
)
def test_any_layout_of_a_matrix_fits_and_scores_alike(matrix, form):
    X, y = matrix
    model = LogisticRegression(learning_rate=0.1, epochs=2)
    expected = clone(model).fit(X, y)
    np.testing.assert_allclose(model.fit(form(X), y).coef_, expected.coef_, atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(form(X)), atol=1e-12)
    model.partial_fit(X, y), expected.partial_fit(form(X), y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-12)


def test_repeated_entries_of_a_sparse_matrix_add_up(matrix):
    X, y = matrix
    halves = X.ravel().repeat(2) / 2, np.tile(np.arange(6).repeat(2), 400), np.arange(401) * 12
    repeated, model = sp.csr_array(halves), LogisticRegression(learning_rate=0.1, epochs=1)
    np.testing.assert_allclose(
        clone(model).fit(repeated, y).coef_, model.fit(X, y).coef_, atol=1e-12
    )
    assert repeated.nnz == 4800
