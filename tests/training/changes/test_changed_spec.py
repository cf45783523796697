import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastlogreg import LogisticRegression, OptionError
from tests.helpers import FIXED, loss, same, unlearned


@pytest.fixture
def model(clicks):
    return LogisticRegression(**FIXED).fit(clicks(500).drop(columns="price"), "click")


def test_the_format_the_threads_and_a_stream_make_no_difference(clicks, tmp_path):
    day = clicks(30_000, 1)
    day.to_csv(tmp_path / "day.csv", index=False)
    day.to_parquet(tmp_path / "day.parquet", row_group_size=700)
    day.to_json(tmp_path / "day.jsonl", orient="records", lines=True)
    stream = pa.Table.from_pandas(day).to_reader(999)
    first, *others = (
        LogisticRegression(**FIXED | {"bits": 12})
        .partial_fit(clicks(3000).drop(columns="price"), "click")
        .partial_fit(source, add_crosses="price:mobile", drop_columns="site", n_jobs=at % 3 + 1)
        for at, source in enumerate([day, stream, *tmp_path.iterdir()])
    )
    assert [same(first, other) for other in others] == [True] * 4


def test_ids_and_leaks_are_added_only_with_a_role(model, clicks):
    day = clicks(3000, 1).assign(id=np.arange(3000), clicked=lambda day: day.click * 7)
    for name, why in ("id", "row id"), ("clicked", "restates the label"):
        with pytest.raises(OptionError, match=f"{why}.*give it a role"):
            model.partial_fit(day, add_columns=name)
    facts = model.partial_fit(day, add_columns="*").info()
    assert "price" in facts["columns"] and {"id", "clicked"} < set(facts["not_features"])
    facts = model.set_params(categorical=["id"]).partial_fit(day, add_columns="id").info()
    assert facts["columns"]["id"] == "text" and "id" not in facts["not_features"]


def test_the_model_s_patterns_hold_for_a_new_column(clicks):
    options = {"numeric": ["p*"], "ignore": ["v*"], "crosses": ["site:m*"]}
    model = LogisticRegression(**FIXED | options).fit(clicks(300), "click")
    day = clicks(300, 1).assign(pay=lambda day: day.price / 3, vanity=1, mood="good")
    facts = model.partial_fit(day, add_columns="*").info()
    assert facts["columns"]["pay"] == "linear" and "vanity" not in facts["columns"]
    assert facts["crosses"] == [["mobile", "site"], ["mood", "site"]]


def test_the_other_columns_show_the_decimal_mark(clicks, tmp_path):
    day = clicks(500).assign(views=lambda day: [f"{1 + at % 9}.{at + 101}" for at in day.index])
    day.drop(columns="views").to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    day.to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False)
    model = LogisticRegression(**FIXED).fit(tmp_path / "a.csv", "click")
    model.partial_fit(tmp_path / "b.csv", add_columns="views")
    assert model.info()["columns"]["views"] == "whole numbers"


def test_a_file_without_a_header_gets_its_new_layout(clicks, tmp_path):
    old, new = clicks(300).drop(columns="price"), clicks(300, 1).drop(columns="user")
    for name, rows in ("old", old), ("new", new):
        rows.to_csv(tmp_path / name, header=False, index=False)
    model = LogisticRegression(**FIXED).fit(tmp_path / "old", "click", columns=list(old))
    model.partial_fit(tmp_path / "new", columns=list(new), add_columns="price", drop_columns="user")
    assert (model.predict_proba(tmp_path / "new") == model.predict_proba(new)).all()


def test_a_struct_comes_and_goes_by_its_name(model, clicks, tmp_path):
    day = clicks(300, 1).drop(columns=["visits", "price"])
    day["geo"] = [{"city": f"c{at % 5}", "zip": f"z{at % 9}"} for at in range(300)]
    day["likes"] = [{f"k{at % 4}": 0.5} for at in range(300)]
    day.to_json(path := tmp_path / "day.jsonl", orient="records", lines=True)
    model.set_params(weighted={"likes": ":"})
    for _ in range(2):
        model.partial_fit(path, add_columns="geo,likes", add_crosses="geo:site")
    assert list(model.info()["columns"])[-3:] == ["geo.city", "geo.zip", "likes"]
    assert model.info()["crosses"] == [["geo.city", "site"], ["geo.zip", "site"]]
    model.partial_fit(path, drop_columns="geo")
    assert not model.info()["crosses"] and len(model.info()["changes"]) == 9


def test_a_later_namespace_gets_a_column_of_its_own(clicks, tmp_path):
    def written(name, rows, line):
        lines = (line.format(**row, y=2 * row["click"] - 1) for row in rows.to_dict("records"))
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    first = written("1.vw", clicks(), "{y} |u {user} |m {mobile}")
    second, test = (
        written(f"{seed}.vw", clicks(4000, seed), "{y} |u {user} |m {mobile} |s {site}")
        for seed in (2, 3)
    )
    model = LogisticRegression(**FIXED | {"bits": 22}).fit(first)
    before, scores = loss(model, test), model.decision_function(test)
    unlearned(model, second, add_columns="s", add_crosses="s:m")
    np.testing.assert_allclose(model.decision_function(test), scores, atol=1e-5)
    assert loss(model.partial_fit(second), test) < before - 0.03
    assert "s" in set(model.top_features(5).column)

    model.partial_fit(second, drop_columns="s")
    without = written("4.vw", clicks(4000, 3), "{y} |u {user} |m {mobile}")
    assert (model.decision_function(test) == model.decision_function(without)).all()


def test_the_fields_of_an_ignored_struct_are_no_news(model, clicks, recwarn):
    day = clicks(300, 1).drop(columns="price").assign(geo=[{"city": "a"}] * 300)
    model.set_params(ignore=["geo"]).partial_fit(day)
    assert not recwarn.list


def test_a_dropped_column_can_come_back(model, clicks):
    day = clicks(500, 1).drop(columns="price")
    model.partial_fit(day, drop_columns="site").partial_fit(day, add_columns="*")
    assert "site" not in model.info()["columns"]
    before = model.decision_function(day)
    unlearned(model, day, add_columns="site")
    assert model.info()["not_features"] == {"click": "label"}
    assert (
        pd.Series(model.partial_fit(day).decision_function(day) - before)
        .groupby(day.site)
        .mean()
        .std()
        > 0.05
    )
