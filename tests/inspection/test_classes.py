import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from fastlogreg import LogisticRegression, OptionError
from fastlogreg.cli.main import main
from fastlogreg.inspection.classes import class_number
from fastlogreg.persistence import model_file
from tests.topics import topics


@pytest.fixture(scope="module")
def rows():
    return topics(6000)


@pytest.fixture(scope="module")
def model(rows):
    return LogisticRegression(multiclass=True, epochs=2).fit(rows, "topic")


def test_each_class_has_its_own_features(model):
    best = model.top_features(1, "positive", by_class=True)
    assert list(best) == ["class", "column", "value", "weight", "count", "effect"]
    assert list(best["class"]) == list(model.classes_)
    assert list(best.value) == [f"of-{name}" for name in model.classes_]
    every = model.top_features(None)
    assert every.effect.is_monotonic_decreasing and model.top_features(7).equals(every[:7])
    own = every[every["class"] == "t2"].reset_index(drop=True)
    assert model.top_features(5, of_class="t2").equals(own[:5])
    assert list(model.top_features(0)) == list(best)


@pytest.mark.parametrize("given", [{}, {"by_class": True}, {"of_class": "t3"}, {"k": None}])
def test_ranking_by_blocks_changes_nothing(model, given, monkeypatch):
    whole = model.top_features(**given)
    monkeypatch.setattr("fastlogreg.inspection.ranking.BLOCK_WEIGHTS", 45)
    assert model.top_features(**given).equals(whole)


def test_what_all_classes_get_alike_changes_nothing(model, rows):
    own = model.model_
    shifts = np.random.default_rng(0).normal(0, 3, (len(own.slots), 1))
    shifted = LogisticRegression()._adopt(replace(own, hashed=own.hashed + shifts))
    top = model.top_features(20)
    assert shifted.top_features(20).weight.to_numpy() == pytest.approx(top.weight, abs=1e-5)
    small, other = (each.select_features(20).predict_proba(rows[:50]) for each in (model, shifted))
    assert small == pytest.approx(other, abs=1e-5)
    parts, others = (each.explain(rows[:1]).contribution.to_numpy() for each in (model, shifted))
    assert parts[:-1] == pytest.approx(others[:-1], abs=1e-5)


def test_an_explanation_sums_to_a_class_margin(model, rows):
    for at in range(3):
        row = rows[at : at + 1]
        assert set(model.explain(row)["class"]) == set(model.predict(row))
        sums = [model.explain(row, of_class=name).contribution.sum() for name in model.classes_]
        assert sums == pytest.approx(model.decision_function(row)[0], abs=1e-5)


def test_a_class_is_found_by_value_or_by_text(model, clicks):
    X = np.eye(3).repeat(5, axis=0)
    numbered = LogisticRegression(epochs=1).fit(X, X.argmax(axis=1) * 5).model_
    assert [class_number(numbered, name) for name in (0, "5", "10.0", np.int64(10))] == [0, 1, 2, 2]
    cased = LogisticRegression(epochs=1).fit(X, np.array(["A", "a", "b"]).repeat(5)).model_
    assert [class_number(cased, name) for name in "AaB"] == [0, 1, 2]
    with pytest.raises(OptionError, match=r"no class 't9'; it has 't0', .* and 1 more"):
        model.top_features(of_class="t9")
    binary = LogisticRegression(epochs=1).fit(clicks(200), "click")
    for given in {"of_class": 1}, {"by_class": True}:
        with pytest.raises(OptionError, match="for a multiclass model"):
            binary.top_features(**given)


def test_the_command_lists_a_class_or_each(model, tmp_path, capsys):
    model.save(path := str(tmp_path / "m"))
    assert main(["features", path, "--class", "t1", "--top", "2", "--json"]) == 0
    assert [row["class"] for row in json.loads(capsys.readouterr().out)] == ["t1", "t1"]
    assert main(["features", path, "--by-class", "--top", "1"]) == 0
    firsts = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert firsts == ["class", *model.classes_]


@pytest.mark.parametrize("k", [1, 4, 20, 100])
def test_a_selection_keeps_the_top_weights_and_the_class_shares(model, rows, k):
    small = model.select_features(k)
    kept, top = (
        set(each[["class", "column", "value"]].itertuples(index=False, name=None))
        for each in (small.top_features(None), model.top_features(k))
    )
    assert kept == top and small.model_.nonzero_weights == k
    shares = rows.topic.value_counts(normalize=True).sort_index().to_numpy()
    assert small.predict_proba(rows).mean(axis=0) == pytest.approx(shares, rel=0.12)


def test_other_criteria(model, rows):
    same = model.select_features(10**9).predict_proba(rows)
    assert same == pytest.approx(model.predict_proba(rows), abs=1e-5)
    large = (model.top_features(None).weight.abs() >= 0.5).sum()
    assert model.select_features(min_weight=0.5).model_.nonzero_weights == large > 0
    shares = rows.topic.value_counts(normalize=True).sort_index().to_numpy()
    for small in model.select_features(columns="size"), model.select_features(min_weight=99):
        assert small.predict_proba(rows).mean(axis=0) == pytest.approx(shares, rel=0.1)
    curve = model.size_curve(rows).set_index("weights").log_loss
    assert curve[10] == pytest.approx(model.select_features(10).evaluate(rows)["log_loss"])
    whole, small = (model_file.to_bytes(each.model_) for each in (model, model.select_features(50)))
    assert len(small) < len(whole) / 5


@pytest.mark.parametrize("given", [{"k": 8}, {"k": 8, "ranking": "weight"}, {"k": 400}])
def test_a_refit_has_as_many_weights_and_exact_shares(model, rows, given):
    small, refitted = (model.select_features(**given, X=X) for X in (None, rows))
    assert refitted.model_.nonzero_weights == given["k"]
    test = topics(6000, seed=1)
    assert refitted.evaluate(test)["log_loss"] < small.evaluate(test)["log_loss"] + 0.001
    shares = rows.topic.value_counts(normalize=True).sort_index().to_numpy()
    assert refitted.predict_proba(rows).mean(axis=0) == pytest.approx(shares, rel=0.01)


def test_no_refitted_weight_goes_to_a_copy(rows):
    doubled = rows.assign(copy=rows.hint)
    model = LogisticRegression(multiclass=True, epochs=1).fit(doubled, "topic")
    kept = model.select_features(6, X=doubled).top_features()
    assert len(kept) == 6 and not kept.duplicated(["class", "value"]).any()


def test_column_importance_of_a_table(model):
    rises = model.column_importance().set_index("column").importance
    assert rises["hint"] > rises["size"] > 5 * abs(rises["noise"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix(form):
    random = np.random.default_rng(0)
    y = random.choice(3, 3000, p=[0.7, 0.2, 0.1])
    X = form((random.normal(size=(3000, 4)) + np.eye(3, 4)[y] * [2, 1, 1, 0]) * [1, 100, 1, 1] + 3)
    model = LogisticRegression().fit(X, y)
    rises = model.column_importance()
    assert (rises.column.iloc[0], rises.column.iloc[-1]) == ("x0", "x3")
    saved = -np.log([0.7, 0.2, 0.1]) @ [0.7, 0.2, 0.1] - model.evaluate(X, y)["log_loss"]
    assert rises.importance.sum() == pytest.approx(saved, rel=0.1)
    for given in {}, {"X": X, "y": y}:
        small = model.select_features(2, **given)
        assert np.count_nonzero(small.coef_) == 2
        assert small.predict_proba(X).mean(axis=0) == pytest.approx([0.7, 0.2, 0.1], abs=0.03)
