"""Lists, weighted lists, words and vectors: their roles, and the models that they give."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression as Reference

from fastlogreg import DataError, LogisticRegression
from fastlogreg.features.cells.cell_reader import Cells
from tests.features.member_rows import members
from tests.helpers import FIXED, loss, same

ROLES = {"site": "text", "tags": "list", "likes": "weighted", "query": "words", "emb": "vector"}
MAP, TEXT_MAP = pa.map_(pa.string(), pa.float64()), pa.map_(pa.string(), pa.string())


def roles(model):
    return model.model_.spec.featurizer.roles()


def role_of(cells, **options):
    table = {"x": cells, "y": np.arange(len(cells)) // 7 % 2}
    source = pa.table(table) if isinstance(cells, pa.Array) else pd.DataFrame(table)
    return roles(LogisticRegression(**FIXED, **options).fit(source, "y"))["x"]


def as_arrow(frame, item=None):
    likes = pa.array([list(each.items()) for each in frame.likes], MAP)
    emb = pa.array(frame.emb.tolist(), pa.list_(item or pa.float32(), 4))
    return pa.table({**frame.to_dict("list"), "likes": likes, "emb": emb})


@pytest.fixture(scope="module")
def frame():
    return members(3000)


@pytest.fixture(scope="module")
def model(frame):
    return LogisticRegression(crosses=["query:tags"]).fit(as_arrow(frame), "click")


def test_each_kind_is_inferred_learned_and_named(model, frame):
    assert roles(model) == ROLES
    top = model.top_features(4)
    names = {
        (column, value.split(" (")[0]) for column, value in zip(top.column, top.value, strict=True)
    }
    assert names == {("tags", "t1"), ("likes", "k1"), ("query", "w3"), ("emb", "[2]")}
    important = model.column_importance().query("importance > 0.005").column
    assert set(important) == set(ROLES) - {"site"}
    row = frame.iloc[0].to_dict() | {
        "query": "Red, SHOES",
        "tags": ["a", "b"],
        "likes": {"k1": 0.5},
    }
    parts = model.explain(row)
    assert parts.contribution.sum() == pytest.approx(model.decision_function([row])[0])
    values = parts.groupby("column").value.apply(set)
    assert values["query"] == {"red", "shoes", "red shoes"}
    assert values["query:tags"] == {"red:a", "red:b", "shoes:a", "shoes:b"}


SPELLINGS = {
    "JSON": dict.fromkeys(["tags", "likes", "emb"], json.dumps),
    "Python": dict.fromkeys(["tags", "likes", "emb"], repr),
    "pandas of Parquet": {
        "tags": lambda tags: str(np.array(tags, object)),
        "likes": lambda likes: str(list(likes.items())),
        "emb": lambda emb: np.array2string(np.array(emb), 30, precision=17),
    },
    "SQL": {
        "tags": lambda tags: "{" + ",".join(tags) + "}",
        "likes": lambda likes: "{" + ", ".join(f"{k}={v}" for k, v in likes.items()) + "}",
        "emb": lambda emb: " ".join(map(str, emb)),
    },
    "NumPy 2": {"tags": repr, "likes": repr, "emb": lambda emb: str(list(np.float32(emb)))},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_csv_gives_the_model_that_parquet_does(frame, spelling, tmp_path):
    frame = frame[:400]
    pq.write_table(as_arrow(frame), parquet := tmp_path / "a.parquet")
    written = {name: frame[name].map(spell) for name, spell in SPELLINGS[spelling].items()}
    frame.assign(**written).to_csv(csv := tmp_path / "a.csv", index=False)
    one, other = (LogisticRegression(**FIXED).fit(path, "click") for path in (csv, parquet))
    assert roles(one) == ROLES and same(one, other)
    assert (other.decision_function(csv) == one.decision_function(parquet)).all()


def test_so_do_dicts_json_lines_and_marked_text_on_any_number_of_threads(
    frame, tmp_path, monkeypatch
):
    options = FIXED | {"weighted": {"likes": ":"}, "crosses": ["likes:emb:site"]}
    expected = LogisticRegression(**options).fit(as_arrow(frame, pa.float64()), "click")
    marked = frame.likes.map(lambda likes: ";".join(f"{k}:{v}" for k, v in likes.items()))
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 700)
    lines = "".join(json.dumps(row) + "\n" for row in frame.to_dict("records"))
    (tmp_path / "a.jsonl").write_text(lines)
    for source in frame.to_dict("records"), frame.assign(likes=marked), tmp_path / "a.jsonl":
        assert same(LogisticRegression(**options, n_jobs=3).fit(source, "click"), expected)


def test_a_list_of_structs_may_be_named_weighted(frame):
    frame, options = frame[["likes", "click"]][:300], FIXED | {"weighted": {"likes": ":"}}
    structs = frame.likes.map(lambda likes: [{"score": v, "name": k} for k, v in likes.items()])
    expected, table = LogisticRegression(**options).fit(frame, "click"), frame.assign(likes=structs)
    for source in pa.table(table.to_dict("list")), table:
        assert same(LogisticRegression(**options).fit(source, "click"), expected)


def test_weighted_members_are_the_columns_of_a_matrix(frame):
    options = {"optimizer": "lbfgs", "l1": 0, "l2": 1, "weighted": {"likes": ":"}}
    model = LogisticRegression(**options).fit(frame[["likes", "click"]], "click")
    X = pd.DataFrame(frame.likes.tolist()).fillna(0)
    expected = Reference(tol=1e-10).fit(X, frame.click)
    assert model.decision_function(frame) == pytest.approx(expected.decision_function(X), abs=1e-3)
    effects = model.top_features().set_index("value").effect
    assert effects["k1"] == pytest.approx(
        expected.coef_[0, X.columns.get_loc("k1")] * X.k1.std(), 0.05
    )


def test_members_in_units_of_their_own_are_all_learned():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3))
    y = (x.sum(axis=1) > random.logistic(size=len(x))).astype(int)

    def fitted_loss(units):
        cells = [f"income:{a} age:{b} rate:{c} other" for a, b, c in x * units]
        model = LogisticRegression(**FIXED, weighted={"n": ":"})
        return loss(model.fit(data := pd.DataFrame({"n": cells, "y": y}), "y"), data)

    assert fitted_loss([5e4, 30, 1e-4]) == pytest.approx(fitted_loss([1, 1, 1]), abs=0.003)


def test_a_selection_keeps_the_mean_prediction(model, frame):
    expected = model.predict_proba(frame)[:, 1].mean()
    for kept in ["emb", "tags"], ["q*", "likes"]:
        small = model.select_features(columns=kept)
        assert small.predict_proba(frame)[:, 1].mean() == pytest.approx(expected, abs=0.02)


def test_a_dropped_vector_has_no_inputs(model, frame, monkeypatch):
    small, row = model.select_features(columns=["site"]), frame.iloc[0].to_dict()
    start = Cells.__init__

    def with_dirty_memory(cells, *arguments):
        start(cells, *arguments)
        cells.dense[:] = np.nan

    monkeypatch.setattr(Cells, "__init__", with_dirty_memory)
    assert np.isfinite([*small.decision_function(frame), small.predict_proba_one(row)]).all()


def numbered(form, count=300):
    return [form.format(n=n, few=n % 5, rest=n * 7 % 31) for n in range(count)]


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (numbered("shoes{few} size{n} x{rest}"), "words"),
        ([chr(0x4E00 + n % 17) + chr(0x4F00 + n % 19) for n in range(300)], "words"),
        ([cell for cell in numbered("shoes{few} size{n}", 40) for _ in range(10)], "words"),
        ([*numbered("shoes{n}"), *numbered("red shoes{n}", 200)][::-1], "words"),
        (numbered("cheap new, shoes{n} in size {rest}, today x{n} only"), "words"),
        (numbered("a{few}|b{rest}|c{n}"), "list"),
        (numbered("user:{n};item:{rest}"), "list"),
        (numbered("a{few}|b"), "text"),
        (numbered("a{few}:0.{rest}|b:1"), "weighted"),
        (numbered("a{few}:0.{rest} b:1"), "weighted"),
        (numbered('["a{few}:0.{rest}", "b:1"]'), "weighted"),
        ([*numbered("a{few}"), *numbered('["a{few}", "b{rest}"]')], "list"),
        (pa.array([[("a", "0.5" if n % 3 else "n/a")] for n in range(300)], TEXT_MAP), "weighted"),
        (pa.array([[n % 9 - 5, n % 7] for n in range(300)], pa.list_(pa.int8())), "vector"),
        (pa.array([[n % 3, 1, 1, 2, 2, n % 4] for n in range(300)]), "vector"),
        (pa.array([[n + 1, n % 2 * (n + 2), 0, 0] for n in range(300)]), "list"),
        (pa.array([[n + 0.0, n + 1000.0] for n in range(300)]), "list"),
        (numbered("New York {few}th"), "text"),
        (numbered("https://a{rest}.example/b{n}?c=d"), "text"),
        (numbered("+1 555 {rest} {n}"), "text"),
        (numbered("[site {few}]"), "text"),
        (numbered("({few}, 9]"), "text"),
        (numbered('{{"a": "b{few}", "c": 1}}'), "text"),
        (numbered("40.{few}, -73.9, 1.5"), "text"),
        (numbered("[{few}, {rest}]"), "list"),
        (numbered('["1.{few}"]'), "list"),
        (numbered("(40.{rest}, -73.{n})"), "vector"),
        ([*numbered("[0.{rest}, 1e-3]"), "", "NULL", "[]"], "vector"),
        (pa.array([[n % 5, n % 7] for n in range(300)]), "list"),
        (
            pa.array([[("a", f"b{n % 3}")] for n in range(300)], TEXT_MAP),
            "list",
        ),
    ],
)
def test_roles(cells, role):
    assert role_of(cells) == role


def test_options_overrule_what_is_inferred():
    assert role_of(numbered("shoes{few} size{n} x{rest}"), categorical="x") == "text"
    assert role_of(numbered("New York {few}th"), words="x") == "words"
    assert role_of(numbered("[{few}, {rest}]"), numeric="x") == "vector"
    assert role_of([[n / 2] for n in range(300)], multi_valued={"x": ","}) == "list"
    assert role_of([[n / 2] for n in range(300)], categorical="x") == "list"
    with pytest.raises(DataError, match="'x' has the type"):
        role_of([[n] for n in range(300)], time_format={"x": "%s"})
    with pytest.raises(DataError, match="name a column of single values"):
        LogisticRegression().fit([{"a": n, "y": [n % 2]} for n in range(50)], "y")
    with pytest.warns(UserWarning, match="'x' has lists of fractions, but not all of one length"):
        assert role_of([[n / 2] * (1 + n % 3) for n in range(300)]) == "list"


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("emb", "[1, 2, 3]", "'emb', a vector of 4 numbers, has 3 numbers"),
        ("emb", "[1, 2, ..., 4]", "has an item that is no finite number"),
        ("likes", '{"k1": high}', "high' in 'likes' has no finite number for a value"),
    ],
)
def test_a_bad_cell_is_an_error_with_its_place_or_is_skipped(model, frame, column, cell, problem):
    rows = frame[:70].astype(str)
    expected = model.decision_function(rows)
    rows.loc[65, column], expected[65] = cell, np.nan
    with pytest.raises(DataError, match=f"row 66: .*{problem}"):
        model.decision_function(rows)
    with pytest.warns(UserWarning, match="1 "):
        np.testing.assert_array_equal(model.decision_function(rows, on_bad_rows="skip"), expected)


@pytest.mark.parametrize(
    ("column", "cell", "change"),
    [("emb", None, "missing"), ("likes", None, "missing"), ("query", "all new", "unseen")],
)
def test_drift_is_noticed(model, frame, column, cell, change):
    with pytest.warns(UserWarning, match=f"'{column}' is .*{change}"):
        model.predict(frame[:100].assign(**{column: cell}))


@pytest.mark.filterwarnings("error")
def test_a_column_that_was_seldom_filled_is_not_missed():
    frame = pd.DataFrame(
        {"a": np.arange(12_000) % 5, "rare": None, "y": np.arange(12_000) // 7 % 2}
    )
    frame.loc[40, "rare"] = "x"
    model = LogisticRegression(**FIXED).fit(frame, "y")
    assert len(model.predict(frame[100:200])) == 100


def test_rare_words_and_pairs_are_not_stored(frame, tmp_path):
    frame = frame[:300].copy()
    frame.loc[0, "query"] = "W1 secret W2"
    model = LogisticRegression(**FIXED, weighted={"likes": ":"}).fit(frame, "click")
    text = model.model_.counts.names.text.tobytes()
    assert b"W1" in text and b"secret" not in text


@pytest.mark.parametrize("pair", [("emb", "site"), ("likes", "query")])
def test_they_interact(pair):
    frame, random = members(12_000), np.random.default_rng(1)
    signs = {
        "emb": frame.emb.str[0],
        "site": np.where(frame.site == "s0", 1, -0.5),
        "likes": frame.likes.map(lambda likes: likes.get("k0", 0) - likes.get("k1", 0)),
        "query": frame["query"].map(lambda text: sum(int(w[1:]) % 2 - 0.5 for w in text.split())),
    }
    frame = frame[list(pair)].assign(
        y=4 * signs[pair[0]] * signs[pair[1]] > random.logistic(size=12_000)
    )
    options = {"weighted": {"likes": ":"}} if "likes" in pair else {}
    for own in {"interactions": "fm"}, {"crosses": [pair]}:
        model = LogisticRegression(**options, **own).fit(frame[:10_000], "y")
        assert loss(model, frame[10_000:]) < 0.62
