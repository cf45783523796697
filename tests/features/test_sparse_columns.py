import gzip
import io
import json
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer

from docs import reference_scorer
from fastlogreg import DataError, LinearRegression, LogisticRegression, OptionError, load
from fastlogreg.features.batches.batch import concatenate
from fastlogreg.features.batches.data import Data
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.labels.base import NumericLabels
from fastlogreg.features.sparse_columns import own_features
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse.wabbit import WabbitReader
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter
from tests.helpers import loss, planted_pair, same

pytestmark = pytest.mark.filterwarnings("ignore:the model has learned")
LBFGS = {"optimizer": "lbfgs", "l2": 1, "bits": 18}


@pytest.fixture
def write(tmp_path):
    def written(lines, name="log.vw"):
        (path := tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return path

    return written


def as_vw(frame):
    return [
        f"{2 * row.click - 1} 'r{at} |user {row.user} |item {row.item} |site {row.site}"
        for at, row in enumerate(frame.itertuples())
    ]


def as_libffm(frame):
    codes = frame[["user", "item", "site"]].replace(r"\D", "", regex=True).astype(int)
    return [
        f"{click} "
        + " ".join(f"{field}:{index}:1" for field, index in enumerate(np.add(row, [0, 50, 99])))
        for click, row in zip(frame.click, codes.to_numpy(), strict=True)
    ]


@pytest.mark.parametrize(
    ("lines", "names"), [(as_vw, ["user", "item", "site"]), (as_libffm, ["0", "1", "2"])]
)
def test_namespaces_and_fields_are_columns(write, lines, names):
    frame, test = planted_pair(6000).drop(columns="hour"), planted_pair(2000, seed=1)
    path, unseen = write(lines(frame)), write(lines(test), "test")
    plain, table = LogisticRegression(**LBFGS).fit(path), LogisticRegression(**LBFGS)
    expected = table.fit(frame, "click").decision_function(test)
    np.testing.assert_allclose(plain.decision_function(unseen), expected, atol=1e-3)
    for options in {"crosses": [names[:2]]}, {"crosses": "all"}, {"interactions": "ffm"}:
        assert loss(LogisticRegression(**options).fit(path), unseen) < loss(plain, unseen) - 0.03
    without = LogisticRegression(ignore=names[2], **LBFGS).fit(path)
    expected = table.set_params(ignore="site").fit(frame, "click").decision_function(test)
    np.testing.assert_allclose(without.decision_function(unseen), expected, atol=1e-3)
    assert set(without.top_features(None).column) == set(names[:2])


def test_importance_is_a_weight_and_base_an_offset(write):
    random = np.random.default_rng(0)
    frame = planted_pair(900)[["site", "click"]]
    frame["w"], frame["b"] = random.choice([1, 1, 0.5, 3], 900), random.choice([0, 0, -1.5], 900)
    heads = (f"{w} {b} " if b else f"{w} " if w != 1 else "" for w, b in frame[["w", "b"]].values)
    path = write(map("{} {}|site {}".format, frame.click, heads, frame.site))
    ours = LogisticRegression(**LBFGS).fit(path)
    table = LogisticRegression(weight_column="w", offset_column="b", **LBFGS).fit(frame, "click")
    expected = table.predict_proba(frame)
    np.testing.assert_allclose(ours.predict_proba(path), expected, atol=1e-4)
    assert ours.evaluate(path) == pytest.approx(table.evaluate(frame), abs=1e-4)

    renamed = frame.rename(columns={"b": "base"})
    np.testing.assert_allclose(ours.predict_proba(renamed), expected, atol=1e-4)
    rows = [row if row["base"] else {"site": row["site"]} for row in renamed.to_dict("records")]
    np.testing.assert_allclose(
        [*map(ours.predict_proba_one, rows[:30])], expected[:30, 1], atol=1e-4
    )
    assert (ours.predict_proba(frame[["site"]]) == ours.predict_proba(renamed.assign(base=0))).all()
    with pytest.raises(OptionError, match="importance is its weight"):
        LogisticRegression(weight_column="tag").fit(path)


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ("1 tag |a x", "'tag' in 'importance' is no weight"),
        ("1 -2 |a x", "is no weight"),
        ("1 nan |a x", "is no weight"),
        ("1 1 inf |a x", "is no offset"),
        ("1|a x", "label missing"),
        ("5 |a x", "is not one of"),
        *((f"1 |{name} x:{v}", f"x:{v}") for name in "ab" for v in ("1,5", "nan", "1e999")),
    ],
)
def test_a_bad_cell_is_named_or_skipped(write, bad, problem):
    good = write(["1 |a x", "-1 |a y"] * 5, "1.vw")
    paths = good, write(["1 |a x", bad, "1 |a x"], "2.vw")
    with pytest.raises(DataError, match=f"2.vw, line 2: .*{problem}"):
        LogisticRegression().fit(paths)
    with pytest.warns(UserWarning, match="1 bad row"):
        assert LogisticRegression().fit(paths, on_bad_rows="skip").info()["rows"] == 12


def test_a_late_namespace_is_learned_and_scored_in_any_file(write, monkeypatch, tmp_path):
    monkeypatch.setattr("fastlogreg.io.sparse.reader.SAMPLED_BYTES", 100)
    late = ["1 |a x |b y |d y", "-1 |a x |c y |d y"]
    path = write(["1 |a x", "-1 |a x"] * 3000 + late * 200)
    LogisticRegression(**LBFGS).fit(path).save(tmp_path / "m")
    model = load(tmp_path / "m")
    up, down, neither = model.decision_function(write([*late, "|e y"], "new"))
    assert up > 2 > abs(neither) and down < -2
    assert {"b^y", "c^y"} == set(model.top_features(2).value)
    assert (
        model.partial_fit(write(["1 |e y", "-1 |a x"] * 40, "more")).predict(tmp_path / "new")[2]
        == 1
    )

    with pytest.warns(UserWarning, match="first lines of .* have no '[bd]'"):
        named = LogisticRegression(ignore="d", crosses=["a:b"], **LBFGS).fit(path)
    assert set(named.top_features(None).value) == {"x", "y", "x:y", "c^y"}
    with pytest.raises(DataError, match="no column 'f'"):
        LogisticRegression(ignore="f").fit(write(late))


def test_namespaces_that_differ_in_case_stay_apart(write):
    path = write(["1 |a x", "-1 |A x"] * 50)
    assert LogisticRegression().fit(path).predict(path)[:2].tolist() == [1, -1]
    assert set(LogisticRegression(ignore="A").fit(path).top_features(None).column) == {"a"}


def test_a_model_of_a_table_refuses_such_text(write):
    model = LogisticRegression().fit(planted_pair(50), "click")
    with pytest.raises(DataError, match="no column 'hour'"):
        model.predict(write(as_vw(planted_pair(5))))


def test_values_of_any_size_are_learned(write):
    random = np.random.default_rng(0)
    x = random.random((3000, 3))
    margins = (x - 0.5) @ [4, -4, 4]
    y = np.where(random.logistic(size=3000) < margins, 1, -1)
    lines = map("{} |n age:{:.0f} income:{:.0f} ctr:{:.6f}".format, y, *(x * [90, 2e5, 0.01]).T)
    path, best = write(lines), np.logaddexp(0, -y * margins).mean()
    assert loss(LogisticRegression().fit(path), path) < best + 0.01


def test_explain_and_the_export_agree_with_the_file(write, tmp_path):
    path = write(["1 |u:2 a b:.5 | c", "-1 |u a k:red", "1 | c d"] * 20)
    model = LogisticRegression(crosses="all").fit(path)
    row, expected = {"u": "a:2 b", "(default)": "c"}, model.decision_function(path)[0]
    assert model.explain(row).contribution.sum() == pytest.approx(expected, abs=1e-5)
    model.export(tmp_path / "m.json")
    scorer = reference_scorer.Scorer(tmp_path / "m.json")
    assert scorer.margin(row) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("lines", [as_vw, as_libffm])
def test_the_commands_read_a_compressed_pipe(write, cli, tmp_path, lines):
    path = write(lines(planted_pair(300)))
    cli("train", "-", "-o", "m", input=gzip.compress(path.read_bytes()), text=False)
    model = LogisticRegression().fit(path)
    assert same(load(tmp_path / "m"), model)
    unlabelled = "".join(line.split(" ", 1)[1] for line in path.read_text().splitlines(True))
    keep = ["--keep", "tag"] * (lines is as_vw)
    scores = pd.read_csv(io.StringIO(cli("predict", "m", "-", *keep, input=unlabelled).stdout))
    np.testing.assert_allclose(scores.probability, model.predict_proba(path)[:, 1], atol=1e-5)
    assert not keep or scores.tag.tolist() == [f"r{at}" for at in range(300)]
    assert json.loads(cli("evaluate", "m", path, "--json").stdout)["rows"] == 300


@pytest.fixture(scope="module")
def wabbit():
    module = pytest.importorskip("vowpalwabbit")
    # In a namespace, since hypothesis would take its `setup_example` for a hook.
    return SimpleNamespace(
        own=module.Workspace("--quiet --noconstant -b 30 --strict_parse --hash all")
    )


def their_rows(wabbit, lines):
    """For each line: its label, importance, base and tag, and the value of each feature."""
    for line in lines:
        example, values = wabbit.own.parse(line), Counter()
        for name in (chr(example.namespace(at)) for at in range(example.num_namespaces())):
            for at in range(example.num_features_in(name)):
                values[name, example.feature(name, at)] += example.feature_weight(name, at)
        amounts = example.get_simplelabel_weight(), example.get_simplelabel_initial()
        yield example.get_simplelabel_label(), *amounts, example.get_tag(), values
        wabbit.own.finish_example(example)


def our_rows(path):
    """All of a short file as one batch, with no value scaled or clipped; and its tags."""
    with Table(path, ReadRequest(RunOptions())) as table:
        columns = [replace(each, limit=1e30) for each in own_features(table, Reporter()).values()]
    featurizer = TableFeaturizer(FeatureSpec(columns, [], 28, []))
    labels, options = NumericLabels(), (Settings(), RunOptions(), Reporter())
    parts = list(featurizer.examples(Data(path), labels, *options, extra=["tag"]))
    tags = [tag for part in parts for tag in part.chunk.texts(-1, range(part.chunk.rows))]
    return concatenate([part.batch for part in parts]), tags


def assert_read_alike(wabbit, path):
    """The two programs' hashes differ, so their matrices are compared by products of rows."""
    *heads, theirs = zip(*their_rows(wabbit, path.read_text().splitlines()), strict=True)
    batch, tags = our_rows(path)
    offsets = np.zeros(len(batch)) if batch.offsets is None else batch.offsets
    np.testing.assert_allclose([batch.labels, batch.row_weights(), offsets], heads[:3], rtol=1e-6)
    assert tags == list(heads[3])
    batch, _ = batch.renumbered(1 << 28)
    values = np.ones(len(batch.slots)) if batch.values is None else batch.values.astype(float)
    ours = sparse.csr_array((values, batch.slots, batch.starts))
    other = DictVectorizer().fit_transform({str(k): v for k, v in row.items()} for row in theirs)
    np.testing.assert_allclose(*((X @ X.T).toarray() for X in (ours, other)), rtol=1e-4, atol=1e-4)


def joined(*parts):
    return st.tuples(*(st.sampled_from(p) if isinstance(p, list) else p for p in parts)).map(
        "".join
    )


def features(*values):
    return st.lists(joined([" ", " ", "  ", "\t"], NAMES, list(values)), max_size=4).map("".join)


NAMES = ["x", "y", "X", "NULL", "5.0", "5", "007", "é", "a#b", "a,b", "'q", "one_long_name_" * 6]
VALUES = "", "", ":1", ":0", ":2.5", ":-1e-2", ":.5", ":+3"
# Vowpal Wabbit leaves a feature such as `x:red` unscaled, so those come only without a scale.
GROUP = joined(
    ["|", "|a", "|A", "|ab", "|tag", "|é"], features(*VALUES, ":red ", ":a:2 "), ["", " "]
) | joined(["|a:2 x", "|b:-.5 y"], features(*VALUES))
HEAD = joined(["1 ", "-1 ", "0.25 2 ", "+3 0.5 -1.5 "], ["", "", "'t ", "'u", "v:1,2", "7"])
LINE = joined(HEAD, st.lists(GROUP, min_size=1, max_size=5).map("".join), ["", " ", "\r"])


@given(st.lists(LINE, max_size=8), st.booleans())
def test_lines_are_read_as_vowpal_wabbit_reads_them(wabbit, tmp_path_factory, lines, are_late):
    (path := tmp_path_factory.getbasetemp() / "any.vw").write_text(
        "\n".join(["1 |a x"] * 9 + lines)
    )
    with (
        mock.patch.object(WabbitReader, "_first_columns", lambda _: ["a"])
        if are_late
        else nullcontext()
    ):
        assert_read_alike(wabbit, path)


def test_features_without_names_are_told_apart_by_place(wabbit, write):
    assert_read_alike(wabbit, write(["1 |a :2 x :3", "1 |a:2 :5 |a :7 :11", "1 | :13 |a :17"]))


@pytest.mark.parametrize("name", ["fwumious-example.vw", "vw-0002.dat"])
def test_real_files(wabbit, shared, name):
    assert_read_alike(wabbit, path := shared / "formats" / "sparse-text" / name)
    model, labels = LinearRegression().fit(path), our_rows(path)[0].labels
    assert np.mean((model.predict(path) - labels) ** 2) < labels.var()


def test_labels_from_one_to_k_are_classes(write):
    path = write(f"{1 + at % 3} {1 + at % 2} 'r |a v{at % 3}" for at in range(90))
    model = LogisticRegression(multiclass=True).fit(path)
    assert model.predict(path)[:4].tolist() == [1, 2, 3, 1]
    assert model.evaluate(path)["accuracy"] == 1


def test_a_rare_namespace_is_learned_but_its_name_is_not_stored(write, tmp_path):
    path = write(f"{at % 2} |u a |{at}@mail.example x" for at in range(50))
    model = LogisticRegression(names=False, l2=0.01).fit(path)
    model.export(tmp_path / "m.json")
    assert list(model.info()["columns"]) == ["(other)", "u"]
    assert "mail" not in (tmp_path / "m.json").read_text()
    assert model.evaluate(path)["accuracy"] == 1
    assert "7@mail.example" in LogisticRegression(ignore="7@*").fit(path).info()["not_features"]


def test_the_model_is_the_same_for_any_blocks_threads_and_files(write, monkeypatch):
    lines = [
        f"{line.replace(' ', ' 2 0.5 ', at % 700 == 0)}{' |user:2 x :3 |rare y' * (at % 900 == 0)}"
        for at, line in enumerate(as_vw(planted_pair(4000)))
    ]
    whole = LogisticRegression(crosses=["user:site"], n_jobs=1).fit(path := write(lines))
    monkeypatch.setattr("fastlogreg.io.lines.BLOCK_BYTES", 5000)
    monkeypatch.setattr("fastlogreg.io.sparse.reader.SAMPLED_BYTES", 5000)
    for source in path, [write(lines[:1500], "1"), write(lines[1500:], "2")]:
        assert same(LogisticRegression(crosses=["user:site"], n_jobs=3).fit(source), whole)
