import gzip
import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from fastlogreg import DataError, LinearRegression, LogisticRegression, OptionError, load
from tests.helpers import same

pytestmark = pytest.mark.filterwarnings("ignore:the model has learned")


def rows(count=600, width=40, seed=0, scale=None):
    """One-hot rows; or with `scale`, values up to that."""
    random = np.random.default_rng(seed)
    X = (random.random((count, width)) < 0.5 / np.arange(1, width + 1) ** 0.7).astype(float)
    margins = X @ np.sin(np.arange(width) + 1.0) * 2
    X *= (random.random(X.shape) * scale).round(4) if scale else 1
    return sparse.csr_matrix(X), np.where(random.logistic(size=count) < margins, 1, -1)


@pytest.fixture
def write(tmp_path):
    def written(X, y, name="rows.svm", **options):
        dump_svmlight_file(X, y, str(tmp_path / name), **options)
        return tmp_path / name

    return written


@pytest.mark.parametrize(
    "options",
    [{}, {"epochs": 1}, {"optimizer": "lbfgs", "l2": 1}, {"interactions": "fm", "factors": 2}],
    ids=str,
)
@pytest.mark.parametrize(("scale", "zero_based"), [(None, False), (500, True)])
def test_the_fit_is_that_of_the_loaded_matrix(write, options, scale, zero_based):
    X, y = rows(scale=scale)
    path = write(X, y, zero_based=zero_based, comment="a remark", query_id=np.arange(len(y)) // 9)
    X, y = load_svmlight_file(path)
    from_file, from_matrix = LogisticRegression(**options).fit(path), LogisticRegression(**options)
    assert same(from_file, from_matrix.fit(X, y)) and np.count_nonzero(from_file.coef_) > 30
    assert from_file.top_features().equals(from_matrix.top_features())
    for model in from_file, from_matrix:
        np.testing.assert_allclose(model.decision_function(path), from_file.decision_function(X))
        assert model.evaluate(path) == pytest.approx(from_matrix.evaluate(X, y))


@pytest.mark.parametrize("scale", [None, 500])
def test_so_is_that_of_a_file_too_large_to_hold(write, monkeypatch, hold_at_most, scale):
    hold_at_most(500)
    monkeypatch.setattr("fastlogreg.io.lines.BLOCK_BYTES", 3000)
    monkeypatch.setattr("fastlogreg.io.sparse.reader.SAMPLED_BYTES", 100)
    monkeypatch.setattr("fastlogreg.features.batches.matrices.MOST_SAMPLED_ENTRIES", 2000)
    X, y = load_svmlight_file(path := write(*rows(6000, scale=scale), zero_based=False))
    from_file, from_matrix = LogisticRegression().fit(path), LogisticRegression().fit(X, y)
    assert same(from_file, from_matrix)
    assert from_file.top_features().equals(from_matrix.top_features())


def test_labels_are_read_as_an_array_of_them_is(write):
    X, y = rows()
    assert LogisticRegression().fit(write(X, y + 3)).classes_.tolist() == [2, 4]
    amounts = (X @ np.arange(40) / 4 + y).round(2)
    assert same(LinearRegression().fit(write(X, amounts)), LinearRegression().fit(X, amounts))
    weights = np.arange(len(y)) % 3
    given = LogisticRegression().fit(write(X, y * 0), y, weights)
    assert same(given, LogisticRegression().fit(X, y, weights))
    with pytest.raises(DataError, match="line 601: '7' in 'label' is not one of"):
        LogisticRegression().fit(write(sparse.vstack([X, X[0]]), [*y, 7]))


def test_later_files_count_as_training_did(write, tmp_path):
    X, y = rows()
    LogisticRegression().fit(write(X, y)).save(tmp_path / "m")
    model, lacking = load(tmp_path / "m"), X[X.toarray()[:, 0] == 0][:3]
    wider = write(sparse.hstack([lacking, np.ones((3, 5))]), y[:3], "wider")
    np.testing.assert_allclose(model.predict_proba(wider), model.predict_proba(lacking))

    from_one = LogisticRegression().fit(write(X, y, zero_based=False))
    from_one.export(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["first_index"] == 1
    with pytest.warns(UserWarning, match="has the index 0"):
        from_one.predict(path := write(X, y))
    assert (from_one.predict_proba(path, zero_based=True) == model.predict_proba(path)).all()
    assert LogisticRegression(zero_based=True).fit(wider, [0, 1, 0]).n_features_in_ == 45
    with pytest.raises(DataError, match="has the index 0; leave out"):
        LogisticRegression().fit(write(X, y), zero_based=False)


@pytest.mark.parametrize("zero_based", [True, False])
def test_a_matrix_model_tells_where_indices_start(write, zero_based):
    """Neither the first column nor the last is in the file, and scikit-learn would guess 1."""
    X, y = rows(width=80)
    X = sparse.csr_matrix(X.multiply(np.arange(80) % 2))
    model = LogisticRegression().fit(X := X[:, :-1], y)
    path = write(X, y, zero_based=zero_based)
    np.testing.assert_allclose(model.predict_proba(path), model.predict_proba(X))
    path.write_text("1 3:1\n")
    with pytest.raises(DataError, match="count from 0 or 1; give --zero-based"):
        model.predict(path)


def test_a_dense_model_reads_and_learns_a_file(write, matrix):
    X, y = matrix
    path, models = write(X, y), [LogisticRegression().fit(X, y) for _ in range(2)]
    np.testing.assert_allclose(models[0].predict_proba(path), models[0].predict_proba(X))
    assert same(models[0].partial_fit(path), models[1].partial_fit(X, y))


VALUES = st.sampled_from(["1", "0", "-2.5", "1e-3", ".5", "+3.", "0.30000000000000004"])
LINES = st.lists(st.lists(st.tuples(st.integers(0, 12), VALUES), max_size=20), min_size=1)


@pytest.fixture(scope="module")
def scorer():
    X, y = rows(width=10)
    return LogisticRegression(zero_based=True).fit(X, y)


@settings(max_examples=40)
@given(LINES)
def test_pairs_come_in_any_order_and_repeats_add_up(scorer, tmp_path_factory, lines):
    X = np.zeros((len(lines), 13))
    for row, line in zip(X, lines, strict=True):
        np.add.at(row, [index for index, _ in line], [float(value) for _, value in line])
    text = "".join(f"1 {' '.join(f'{i}:{value}' for i, value in line)}\n" for line in lines)
    (path := tmp_path_factory.getbasetemp() / "any.svm").write_text(text)
    found = scorer.decision_function(path, format="libsvm")
    np.testing.assert_allclose(found, scorer.decision_function(X[:, :10]), atol=1e-9)


@pytest.mark.parametrize(
    "bad", ["1 3:x", "1 3", "1 a:1", "1 -3:1", "1 3:nan", "1 3:1e999", "1 3:1:1", "1 9999999999:1"]
)
def test_a_bad_line_is_named_or_skipped_once(write, scorer, bad):
    X, y = rows(width=10)
    clean = LogisticRegression().fit(path := write(X, y))
    path.write_text(path.read_text() + f"{bad} 30:1\n")
    for job in LogisticRegression().fit, scorer.predict, scorer.evaluate:
        with pytest.raises(DataError, match=r"rows.svm, line 601: .*(index:value|past the limit)"):
            job(path)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        skipped = LogisticRegression().fit(path, on_bad_rows="skip")
        assert np.isnan(scorer.decision_function(path, on_bad_rows="skip")[-1])
    assert (
        same(skipped, clean) and ["1 bad row" in str(each.message) for each in said] == [True] * 2
    )


def test_what_needs_columns_or_labels_says_so(write, scorer, tmp_path):
    with pytest.raises(OptionError, match=r"--cross .*not LIBSVM"):
        LogisticRegression(crosses="all").fit(write(*rows()))
    (path := tmp_path / "other").write_text("qid:1 1:1\nqid:1 2:1 3:1\n")
    assert len(scorer.predict(path)) == 2
    with pytest.raises(DataError, match=r"line 1: .*can only be scored"):
        scorer.evaluate(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match="pass a matrix or a LIBSVM file"):
        scorer.predict(path)
    with pytest.raises(DataError, match="other is a table, unlike"):
        LogisticRegression().fit([write(*rows()), path])


def test_the_commands_read_a_compressed_pipe(write, cli, tmp_path):
    X, y = rows()
    path = write(X, y, query_id=np.arange(len(y)) // 300 + 7)
    cli("train", "-", "-o", "m", input=gzip.compress(path.read_bytes()), text=False)
    model = LogisticRegression().fit(X, y)
    assert same(load(tmp_path / "m"), model)
    lines = cli("predict", "m", "-", "--keep", "qid", input=path.read_text()).stdout.splitlines()
    assert lines[0] == "qid,probability" and lines[-1].startswith("8,")
    assert float(lines[-1][2:]) == pytest.approx(model.predict_proba(X)[-1, 1], abs=1e-5)
    figures = json.loads(cli("evaluate", "m", path, "--by", "qid", "--json").stdout)
    assert [each["rows"] for each in figures["slices"]] == [300, 300]


@pytest.mark.parametrize(
    "name", ["formats/sparse-text/agaricus-test.libsvm", "tables/ipinyou.libsvm.gz"]
)
def test_real_files(shared, name):
    X, y = load_svmlight_file(shared / name)
    assert same(LogisticRegression().fit(shared / name), LogisticRegression().fit(X, y))


def test_many_classes_are_those_of_the_loaded_matrix(write):
    X, y = rows()
    path = write(X, np.sort(y + 2 + (X[:, 1].toarray().ravel() > 0)))
    from_file = LogisticRegression(multiclass=True).fit(path)
    from_matrix = LogisticRegression().fit(*load_svmlight_file(path))
    assert from_file.classes_.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(from_file.predict_proba(path), from_matrix.predict_proba(X))
    with pytest.raises(DataError, match="--multiclass"):
        LogisticRegression().fit(path)


def test_a_wide_models_file_holds_only_the_columns_in_use(tmp_path):
    (path := tmp_path / "wide.svm").write_text("1 5:300 1000000:20\n0 5:100 7:900\n" * 20)
    model = LogisticRegression().fit(path)
    model.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 10_000
    assert same(load(tmp_path / "m").partial_fit(path), model.partial_fit(path))


def test_a_row_may_have_more_features_than_a_tables_may(write):
    X = sparse.csr_matrix(np.arange(4 * 70_000).reshape(4, -1) % 7 + 1.0)
    model = LogisticRegression(epochs=1).fit(write(X, [0, 1, 1, 0]))
    assert same(model, LogisticRegression(epochs=1).fit(X, [0, 1, 1, 0]))


def test_two_labels_with_fractions_come_back_as_written(tmp_path):
    (path := tmp_path / "log.svm").write_text("0.1 1:1\n0.7 2:1\n" * 20)
    assert LogisticRegression().fit(path).predict(path).tolist() == [0.1, 0.7] * 20
