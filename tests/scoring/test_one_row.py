from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from fastlogreg import DataError, LinearRegression, LogisticRegression
from fastlogreg.scoring import one_row
from tests.features.member_rows import members
from tests.helpers import FIXED


@pytest.fixture(scope="module")
def frame(clicks):
    times = pd.date_range("2026-03-01", periods=600, freq="47min").astype(str)
    return clicks(600).assign(time=times, size=["S", "M", None] * 200, cost=np.arange(600) / 7)


@pytest.fixture(scope="module")
def model(frame):
    options = {"ordinal": {"size": ["S", "M"]}, "numeric": "cost", "crosses": "all"}
    return LogisticRegression(learning_rate=0.1, epochs=1, **options).fit(frame, "click")


def test_agrees_with_a_batch_from_many_threads(model, frame):
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(model.predict_proba_one, frame.to_dict("records") * 5))
    np.testing.assert_allclose(scores, np.tile(model.predict_proba(frame)[:, 1], 5), rtol=1e-12)


@pytest.mark.parametrize("column", ["site", "visits", "price", "mobile"])
def test_agrees_on_odd_values(model, frame, column):
    row = frame.iloc[0].to_dict()
    values = [
        None,
        np.nan,
        pd.NA,
        "",
        " 5 ",
        "nan",
        True,
        5.0,
        -0.0,
        1e-7,
        np.inf,
        "a\0b",
        "é",
        b"5",
        10**30,
    ]
    for value in [*values, np.float32(0.1), np.int8(3), np.bool_(False), np.float64(2.5)]:
        odd = row | {column: value}
        assert model.predict_proba_one(odd) == pytest.approx(
            model.predict_proba([odd])[0, 1], rel=1e-12
        )


def test_names_match_and_errors_read_as_in_a_batch(model, frame):
    row = frame.iloc[0].to_dict()
    shouted = {name.upper(): value for name, value in row.items()}
    assert model.predict_proba_one(shouted) == pytest.approx(model.predict_proba_one(row))
    for change in {"cost": "dear"}, {"size": "XL"}, {"time": "noon"}, {"user": 1e17}:
        with pytest.raises(DataError, match=next(iter(change))):
            model.predict_proba_one(row | change)
    with pytest.raises(DataError, match="no column 'cost'"):
        model.predict_proba_one({"another": 1})


def test_an_absent_key_is_a_missing_value(frame):
    records = frame.to_dict("records")
    rows = [dict(list(row.items())[n % 6 :]) for n, row in enumerate(records)] + [{"click": 1}]
    model = LogisticRegression(epochs=1).fit(rows, "click")
    expected = model.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(list(map(model.predict_proba_one, rows)), expected, rtol=1e-12)
    assert model.predict_proba(rows[-1:])[0, 1] == expected[-1]
    assert model.explain(rows[-1]).contribution.sum() == pytest.approx(
        model.decision_function(rows)[-1]
    )


def test_calls_that_overlap_share_no_scratch_arrays(model, frame):
    """As they do without the interpreter's lock: here one starts while another is in the kernel."""
    first, second = frame[:2].to_dict("records")
    scorer = one_row.RowScorer(model.model_)
    score, keys = scorer.score, []

    def interrupted(text, *arguments):
        keys.append({id(each) for each in arguments[-7:-3]})
        if len(keys) == 1:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(scorer.margin, second).result()
        return score(text, *arguments)

    scorer.score = interrupted
    scorer.margin(first)
    assert len(keys) == 2 and keys[0].isdisjoint(keys[1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"multi_valued": {"tags": "|", "likes": " "}, "crosses": ["tags:query", "likes:site"]},
        {"interactions": "fm", "ignore": "emb"},
        {"multiclass": True},
    ],
)
def test_members_agree_with_a_batch_and_need_no_table(options, monkeypatch):
    frame = members(300)
    model = LogisticRegression(**FIXED, weighted={"likes": ":"}, **options).fit(frame, "click")
    scorer, rows = one_row.RowScorer(model.model_), frame[:20].to_dict("records")
    rows += [{"site": "s1"}, rows[0] | {"query": "Café 東京", "tags": [], "emb": np.ones(4)}]
    odd = [["a|b", 'say "t1"', "t2"], ["NA"], "t1|t2", [1.0, None]]
    odd_rows = [rows[0] | {"tags": tags, "likes": {"a b": 1, "k1": 2}} for tags in odd]

    def check(rows):
        batches = (scorer.featurizer.encode_row(row).batch for row in rows)
        return [model.model_.weights.margins(batch)[0] for batch in batches]

    np.testing.assert_allclose(list(map(scorer.margin, odd_rows)), check(odd_rows), rtol=1e-12)
    expected = check(rows)
    monkeypatch.setattr(type(scorer.featurizer), "encode_row", pytest.fail)
    np.testing.assert_allclose(list(map(scorer.margin, rows)), expected, rtol=1e-12)


def test_bad_members_are_errors():
    frame = members(300)
    model = LogisticRegression(**FIXED, weighted={"likes": ":"}).fit(frame, "click")
    row = frame.iloc[0].to_dict()
    for change in {"emb": [1.0]}, {"emb": [np.inf] * 4}, {"likes": {"a": np.inf}}:
        with pytest.raises(DataError, match=next(iter(change))):
            model.predict_proba_one(row | change)


def test_nested_dicts_are_flattened(monkeypatch):
    rows = [{"user": {"land": "ab"[n % 2], "age": n % 7}, "y": n % 3 % 2} for n in range(200)]
    model = LogisticRegression(**FIXED).fit(rows, "y")
    rows = [*rows[:2], {"user": {"land": "a"}}, {"user.land": "b", "user": None}]
    expected = model.predict_proba(rows)[:, 1]
    assert set(model.explain(rows[0]).column) == {"(intercept)", "user.land", "user.age"}
    monkeypatch.setattr(type(model.model_.spec.featurizer), "encode_row", pytest.fail)
    np.testing.assert_allclose(list(map(model.predict_proba_one, rows)), expected, rtol=1e-12)


def test_follows_further_training_and_serves_lists(frame):
    tagged = frame.assign(tags=[["a"], ["b", "c"]] * 300)
    model, row = LinearRegression().fit(tagged, "price"), tagged.iloc[1].to_dict()
    before = model.predict_one(row)
    assert before != model.partial_fit(tagged).predict_one(row) == model.predict(tagged)[1]
