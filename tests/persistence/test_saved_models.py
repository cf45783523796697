"""Models saved by each format version, which every later release must open whole.

Run this file to save the current version's. Never save over those of a released version.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import fastlogreg
from fastlogreg import DataError, LinearRegression, LogisticRegression
from fastlogreg.persistence.model_file import FORMAT_VERSION

STORED = Path(__file__).parents[1] / "model"
SAVED = STORED / "saved"
ROWS = [
    {
        "site": f"site{n % 5}",
        "count": n % 7 or None,
        "price": n % 11 / 4,
        "mobile": n % 3 == 0,
        "time": f"2026-03-0{n % 3 + 1}T0{n % 4}:00",
        "tags": ["a", "b", "c"][: n % 4],
        "size": "SML"[n % 3],
        "cost": n % 13,
    }
    for n in range(120)
]
MATRIX = np.arange(480).reshape(120, 4) ** 2 % 7 * [1, 100, 0.5, 1]
Y = (np.arange(120) % 5 + np.arange(120) % 7 > 5).astype(int)
TEXTS = [
    {
        "query": f"{['red', 'Blue', 'grün'][n % 3]} {['shoe', 'hat'][n % 2]} size {n % 5}",
        "topics": f"sport:0.{n % 7}|news:{n % 3}",
        "vector": [n % 11 / 4, n % 5 / 3],
        "base": n % 4 / 10,
    }
    for n in range(120)
]
INPUTS = {"table": ROWS, "texts": TEXTS, "dense": MATRIX, "sparse": sp.csr_array(MATRIX)}


def models():
    roles = {"ordinal": {"size": list("SML")}, "numeric": "cost", "crosses": ["site:mobile"]}
    for optimizer in "ftrl", "adagrad", "sgd", "adam", "lbfgs":
        yield (
            f"table-{optimizer}",
            LogisticRegression(optimizer=optimizer, bits=12, **roles).fit(ROWS, Y),
        )
    yield "table-squared", LinearRegression(bits=12).fit(ROWS, Y)
    yield (
        "table-selected",
        LogisticRegression()
        .fit(ROWS, Y)
        .select_features(9, columns="site,count", ranking="weight"),
    )
    for name in "dense", "sparse":
        yield f"{name}-ftrl", LogisticRegression().fit(INPUTS[name], Y)
    for name, kind in ("table", "ffm"), ("table", "fwfm"), ("dense", "fm"):
        model = LogisticRegression(interactions=kind, bits=12, factor_l2=0, epochs=5)
        yield f"{name}-{kind}", model.fit(INPUTS[name], Y)
    for name in "table", "dense":
        yield (
            f"{name}-softmax",
            LogisticRegression(bits=12).fit(INPUTS[name], Y + (MATRIX[:, 0] > 1)),
        )
    roles = {"words": "query", "multi_valued": {"topics": "|"}, "weighted": {"topics": ":"}}
    model = LogisticRegression(bits=12, offset_column="base", l2=1, **roles)
    yield "texts-offset", model.fit(TEXTS, Y)
    model = LogisticRegression(bits=12).fit(ROWS, Y)
    yield "table-changed", model.partial_fit(ROWS, Y, drop_columns="cost", add_crosses="site:size")


def behaviour(model, name):
    X = INPUTS[name.split("-")[0]]
    score = getattr(model, "decision_function", model.predict)
    found = {
        "scores": score(X[:8]).ravel().tolist(),
        "names": model.top_features(5, ranking="weight").value.fillna("").tolist(),
    }
    try:
        model.set_params(shuffle=False).partial_fit(X, Y)
    except DataError:
        return found | {"resumed": []}
    return found | {"resumed": score(X[:8]).ravel().tolist()}


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.model")), ids=lambda path: path.stem)
def test_opens_scores_and_resumes(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    found = behaviour(fastlogreg.load(path), path.stem)
    assert found["names"] == expected["names"]
    for part in "scores", "resumed":
        assert found[part] == pytest.approx(expected[part], abs=1e-6)


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("unfinished/*/*.model")), ids=lambda path: path.stem
)
def test_a_checkpoint_resumes_to_the_model_of_its_release(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    model = fastlogreg.load(path)
    assert model.info()["unfinished"]
    scores = model.partial_fit(ROWS, Y).decision_function(ROWS[:8])
    assert scores == pytest.approx(expected, abs=1e-6) and model.info()["rows"] == len(ROWS)


def test_info_gives_the_format_of_the_file():
    for folder in SAVED.iterdir():
        assert fastlogreg.load(min(folder.glob("*.model"))).info()["format"] == int(folder.name)


def test_an_estimator_that_the_first_release_pickled_opens():
    model = pickle.loads((STORED / "pickled" / "0.1.0.pickle").read_bytes())
    expected = json.loads((SAVED / "1" / "expected.json").read_text())["table-ftrl"]
    assert model.get_params()["n_jobs"] == 1 and model.get_params()["quote"] is None
    found = behaviour(model, "table-ftrl")
    for part in "scores", "resumed":
        assert found[part] == pytest.approx(expected[part], abs=1e-6)


def test_the_current_format_has_its_models():
    assert len(list(SAVED.glob(f"{FORMAT_VERSION}/*.model"))) == 16


if __name__ == "__main__":
    (folder := SAVED / str(FORMAT_VERSION)).mkdir(parents=True, exist_ok=True)
    expected = {}
    for name, model in models():
        model.save(path := folder / f"{name}.model")
        expected[name] = behaviour(fastlogreg.load(path), name)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
