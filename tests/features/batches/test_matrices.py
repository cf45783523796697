import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from fastlogreg import LogisticRegression
from fastlogreg.features.batches import matrices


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


def moments_of(X, threads=1):
    return matrices.moments(matrices.matrix_batch(X), X.shape[1], threads)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("width", [1, 8, 13])
def test_dense_moments_are_numpys_even_far_from_zero(width, dtype):
    X = np.random.default_rng(0).integers(-3, 9, (500, width)).astype(dtype)
    X[:, 0] += 10**6 if dtype == "f4" else 10**12
    found, exact = moments_of(X).at(np.arange(width)), X.astype(float)
    np.testing.assert_allclose(found.center, exact.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(found.spread, exact.std(axis=0), rtol=1e-7)
    np.testing.assert_allclose(found.density, (X != 0).mean(axis=0))


@pytest.mark.parametrize(("width", "density"), [(30, 0.2), (5000, 0.002)])
def test_sparse_moments_are_numpys_for_the_columns_in_use(width, density):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, width)) * (random.random((200, width)) < density)
    X[:, 4] = 0
    found, used = moments_of(sp.csr_array(X)), np.flatnonzero(X.any(axis=0))
    assert found.columns.tolist() == [*used, np.inf]
    expected = np.array([X.mean(axis=0), X.std(axis=0), abs(X).max(axis=0), (X != 0).mean(axis=0)])
    np.testing.assert_allclose(found.at(used)[1:], expected[:, used], rtol=1e-10)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_sample_serves_unless_a_wild_value_lies_outside_it(monkeypatch, threads):
    monkeypatch.setattr(matrices, "SAMPLED_ENTRIES", 4000)
    monkeypatch.setattr(matrices, "FEWEST_SAMPLED_ROWS", 1000)
    X = np.random.default_rng(0).random((10_000, 3))
    for form in np.asarray, sp.csr_array:
        assert 1e-6 < abs(moments_of(form(X), threads).center[:3] - X.mean(axis=0)).max() < 0.03
    X[matrices.RUN, 1] = -1e6
    assert moments_of(sp.csr_array(X), threads).largest[:3].tolist() == abs(X).max(axis=0).tolist()
