import csv
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from docs import reference_scorer
from docs.reference_scorer import Scorer
from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.features.cells import hashing
from fastlogreg.features.cells.columns import ROLES, Column
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions
from fastlogreg.persistence.export import KINDS
from tests.features.member_rows import members
from tests.helpers import FIXED

SPECIFICATION = (Path(__file__).parents[2] / "docs" / "encoding.md").read_text(encoding="utf-8")
VECTORS = re.findall(r"(?m)^\|(.*)\|(.*)\|(.*)\|(.*)\| `(\w{16})` \| (\d+) \|$", SPECIFICATION)
TEXTS = re.findall(r'(?m)^\| `(".*")` \| `(.*)` \|$', SPECIFICATION)
MEMBERS = re.findall(
    r"(?m)^\| (\w+) \| `(.*)` \| (\w+) \| `(\w{16})` \| ([\d.]+) \|$", SPECIFICATION
)
SEEDS = re.findall(r"(?m)^\| ([^|]+) \| `(\w{16})` \|$", SPECIFICATION)

USUAL = {
    "Site": ["news.example", "ニュース", "NA", "5", "007", "exactly8", "a much longer value", ""],
    "flag": ["true", "false", ""],
    "age": ["18", "25", "32", "47", "64", "-1", "0", ""],
    "id": ["9007199254740993", "18446744073709551615", "123456789012345678901", "7"],
    "price": ["0.1", "19.41", "-3.5", "20", "1e-7", "250.75", ""],
    "time": ["2026-03-02T00:00:58", "1969-12-31 23:59:59.5", "2026-03-07T23:30:00-02:00", ""],
    "stamp": ["14102100", "14102517", ""],
    "tags": ["a|b", "b| c |b", "", "|", "5.0|a"],
    "likes": ["a:0.7|b:-2", "a|cost:5200", "cost:310|cost:7|d:0", ""],
    "query": ["Red shoes, red", "cafe\u0301 STRASSE", "東京タワー tour", "?", ""],
    "emb": ["[0.1, -2.5]", "[1e-3, 7]", "[0.4, null]", ""],
    "seen": ['["a", "b, c"]', "['d']", "[]"],
    "bid": ["1.5", "2", "007", "-0.25", "NA", ""],
    "size": ["S", "M", "L", ""],
    "late": ["0", ""],
}
NUMBERS = [" 32 ", "+32", "32.000", "3.2e1", "32.", ".1", "-0", "-0.0", "032", "inf", "-Infinity"]
NUMBERS += ["null", "\\N", "-nan", "Yes", "t", "1e999", "1e", "-", "abc", "31.9999999", "5.e-300"]
NUMBERS += ["$1,234.50", "(32)", "19,41 %", "1,250", "1.250", "?"]
ODD = {  # spellings that turn up only after the roles are settled
    "Site": [" news.example\t", "5.0", "5.00", "-.0", "unseen", "NEWS.example"],
    "flag": ["TRUE", "1", "0.0", "t", "N", "no", "maybe", "NA"],
    "age": NUMBERS,
    "price": [*NUMBERS, "19.410000001", "1e30", "16777217.5"],
    "time": [
        "2026-03-02",
        "2026-03-02 10:00:00 UTC",
        "2026-03-02T10:00:00Z",
        "NA",
        "2 Mar 2026 1:00",
    ],
    "likes": ["cost:1e9", " a : .5 |e:NA", "NULL"],
    "query": ["café Straße ＴＯＵＲ 😀", "null"],  # noqa: RUF001
    "emb": ["0.3 1e9"],
    "stamp": ["14102100.0", "null"],
    "size": [" M "],
    "late": [*NUMBERS, "$1,250", "2026-03-02 10:00", "3/26/26 1:00 PM"],
}
OPTIONS = {
    "numeric": ["bid"],
    "ordinal": {"size": ["S", "M", "L"]},
    "multi_valued": {"tags": "|"},
    "weighted": {"likes": ":"},
    "words": "query",
    "time_format": {"stamp": "%y%m%d%H"},
    "crosses": [
        "all",
        "tags:Site",
        "age:tags:price",
        "time:size:bid",
        "query:tags",
        "emb:flag:likes:seen",
    ],
    "l1": 0,
    "l2": 1,
    "epochs": 1,
    "learning_rate": 0.1,
}


def rows_of(cells, count, seed):
    random = np.random.default_rng(seed)
    return [
        {name: str(random.choice(choices)) for name, choices in cells.items()}
        | {"amount": repr(random.normal(50, 10)), "y": str(random.integers(2))}
        for _ in range(count)
    ]


def written(rows, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def predictions(model, X):
    is_logistic = isinstance(model, LogisticRegression)
    return model.predict_proba(X)[:, 1] if is_logistic else model.predict(X)


def assert_export_agrees(model, X, rows, tmp_path):
    model.export(tmp_path / "weights.json")
    scorer, expected = Scorer(tmp_path / "weights.json"), predictions(model, X)
    assert expected.std() > 0.005
    np.testing.assert_allclose([scorer.predict(row) for row in rows], expected, rtol=0, atol=1e-6)
    return scorer.model


@pytest.mark.filterwarnings("ignore:collisions", "ignore:column")  # 7 bits are meant to collide
@pytest.mark.parametrize(
    ("kind", "bits"), [(LogisticRegression, 22), (LogisticRegression, 7), (LinearRegression, 18)]
)
def test_the_reference_scorer_agrees_on_every_role_and_cross(kind, bits, tmp_path):
    model = kind(bits=bits, **OPTIONS).fit(written(rows_of(USUAL, 600, 0), tmp_path / "a.csv"), "y")
    rows = rows_of({name: USUAL[name] + ODD.get(name, []) for name in USUAL}, 300, 1)
    path = written(rows, tmp_path / "b.csv")
    model.partial_fit(path, "y")  # so that the odd spellings have weights to find
    document = assert_export_agrees(model, path, rows, tmp_path)
    assert {column["role"] for column in document["columns"].values()} == set(ROLES)
    assert {term["kind"] for term in document["linear"]} == {"trend", "raw", "gap", "element"}
    assert len(document["weights"]) + len(document["linear"]) == model.info()["nonzero_weights"]


@pytest.mark.parametrize("interactions", ["fm", "fwfm", "ffm"])
def test_the_reference_scorer_agrees_on_interactions(interactions, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.persistence.export.ROWS_AT_ONCE", 7)
    options = OPTIONS | {
        "interactions": interactions,
        "factor_rate": 0.1,
        "factor_l2": 0,
        "epochs": 4,
    }
    path = written(rows := rows_of(USUAL, 300, 0), tmp_path / "a.csv")
    model = LogisticRegression(bits=13, **options).fit(path, "y")
    document = assert_export_agrees(model, path, rows, tmp_path)
    assert document["version"] == 4 and document["pairs"]["fields"] == list(document["columns"])
    scorer = reference_scorer.Scorer(tmp_path / "weights.json")
    assert np.std([scorer.pair_margin(row) for row in rows[:20]]) > 0.01
    assert_export_agrees(
        model.select_features(columns=["Site", "tags", "bid"]), path, rows, tmp_path
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_interactions_of_a_matrix(form, tmp_path):
    X = np.random.default_rng(0).normal(1, size=(600, 4)) * [1, 0, 500, 1]
    model = LogisticRegression(interactions="fm").fit(form(X), X[:, 0] * X[:, 3] > 0)
    assert assert_export_agrees(model, form(X), X, tmp_path)["pairs"]["slots"] == [0, 2, 3]


def test_a_selected_model_exports_only_what_it_needs(tmp_path):
    path = written(rows := rows_of(USUAL, 300, 0), tmp_path / "a.csv")
    kept = ["Site", "tags", "bid"]
    small = LogisticRegression(**OPTIONS).fit(path, "y").select_features(30, columns=kept)
    narrow = [{name: row[name] for name in kept} for row in rows]
    document = assert_export_agrees(small, path, narrow, tmp_path)
    assert set(document["columns"]) == set(kept)
    assert len(document["weights"]) + len(document["linear"]) == 30


def test_typed_cells_and_sampled_negatives(clicks, tmp_path):
    frame = clicks(400).assign(tags=[["a", "b"][: n % 3] for n in range(400)])
    model = LogisticRegression(negative_rate=0.1).fit(frame, "click")
    rows = frame.map(lambda cell: cell if isinstance(cell, list) else str(cell)).to_dict("records")
    assert_export_agrees(model, frame, rows, tmp_path)
    assert "site1.example" not in (tmp_path / "weights.json").read_text()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_model_of_a_matrix(form, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 4)) * [1, 0, 5, 1]
    model = LogisticRegression().fit(form(X), X[:, 0] > X[:, 3])
    assert assert_export_agrees(model, form(X), X, tmp_path)["slots"] == [0, 2, 3]


def test_the_command_writes_the_same_strict_json(cli, clicks, tmp_path):
    model = LogisticRegression().fit(clicks(300), "click")
    model.save(tmp_path / "m.model")
    model.export(tmp_path / "python.json")
    cli("export", "m.model", "-o", "command.json")
    text = (tmp_path / "command.json").read_text()
    assert text == (tmp_path / "python.json").read_text()
    assert json.loads(text, parse_constant=pytest.fail)["version"] == 2
    clicks(9).to_csv(tmp_path / "a.csv", index=False)
    cli("export", "m.model", "a.csv", "--rows", "5", "-o", "tested.json")
    scorer = Scorer(tmp_path / "tested.json")
    assert not scorer.failures()
    found = [test["prediction"] for test in scorer.model["tests"]]
    assert found == pytest.approx(model.predict_proba(tmp_path / "a.csv")[:5, 1])


@pytest.mark.parametrize(
    "options",
    [{}, {"multiclass": True, "l1": 0.1}, {"offset_column": "base"}, {"interactions": "fm"}],
)
def test_test_rows_have_the_keys_and_scores_of_the_data(options, tmp_path):
    frame = members(300).assign(base=np.linspace(-1, 1, 300))
    frame["click"] += (frame.site == "s1") * ("multiclass" in options)
    model = LogisticRegression(**FIXED, weighted={"likes": ":"}, **options).fit(frame, "click")
    model.export(path := tmp_path / "w.json.gz", frame, rows=30)
    scorer = Scorer(path)
    tests, margins = scorer.model["tests"], model.model_.weights.margins
    assert scorer.model["version"] == 4 and len(tests) == 30 and not scorer.failures()
    encode = model.model_.spec.featurizer.encode_row
    for test, row in zip(tests, frame.to_dict("records"), strict=False):
        assert test["margin"] == pytest.approx(margins(encode(row).batch)[0].tolist())
        assert test["prediction"] == pytest.approx(scorer.predict(test["row"]), abs=1e-6)
        _, slots, inputs = zip(*sorted(scorer.entries(test["row"])), strict=True)
        assert (test["slots"], test["inputs"]) == (list(slots), pytest.approx(inputs, rel=1e-6))
    run = subprocess.run([sys.executable, reference_scorer.__file__, path], capture_output=True)
    assert b"30 of 30 test rows agree" in run.stdout
    tests[3]["row"]["site"] = "another"
    assert scorer.failures() == [tests[3]]


def test_gzip_holds_the_same_text_and_repeats(clicks, tmp_path):
    model = LogisticRegression(**FIXED).fit(clicks(300), "click")
    for name in "a.json", "a.json.gz", "b.json.gz":
        model.export(tmp_path / name)
    packed = (tmp_path / "a.json.gz").read_bytes()
    assert gzip.decompress(packed) == (tmp_path / "a.json").read_bytes()
    assert packed == (tmp_path / "b.json.gz").read_bytes()


def test_classes_of_a_matrix(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 4)) * [1, 0, 5, 1]
    model = LogisticRegression().fit(X, X[:, [0, 2, 3]].argmax(axis=1))
    model.export(tmp_path / "w.json")
    scorer = Scorer(tmp_path / "w.json")
    assert (scorer.model["classes"], scorer.model["slots"]) == ([0, 1, 2], [0, 2, 3])
    expected = X @ model.model_.coefficients() + model.model_.intercept
    np.testing.assert_allclose(list(map(scorer.margin, X.tolist())), expected)


def test_the_reference_scorer_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-I", "-S", reference_scorer.__file__], check=True)


def test_the_docs_have_vectors():
    assert (len(VECTORS), len(SEEDS), len(TEXTS), len(MEMBERS)) == (20, 4, 11, 7)


@pytest.mark.parametrize("vector", VECTORS)
def test_the_documented_keys_and_slots(vector):
    names, roles, cells, kinds = (field.strip().split(" + ") for field in vector[:4])
    key, slot, row = int(vector[4], 16), int(vector[5]), dict(zip(names, cells, strict=True))
    columns = [Column(*each, edges=[10, 20, 30]) for each in zip(names, roles, strict=True)]
    exported = {
        c.name: vars(c) | {"seed": f"{reference_scorer.seed_of(c.name):x}"} for c in columns
    }
    assert reference_scorer.feature_entries(row, exported, zip(names, kinds, strict=True)) == [
        (key, 1)
    ]
    assert reference_scorer.slot_of(key, 22, 0) == slot

    [piece] = Table([row], ReadRequest(RunOptions(), names)).chunk_tasks(names)
    encoded = EncodedChunk(FeatureSpec(columns, [names] if names[1:] else [], 22, []), piece())
    assert key in encoded.detail(np.arange(1)).cells.keys[:, 0].tolist()
    assert slot in encoded.batch.slots


def encoded_members(role, cell):
    """The kind, the key and the input of each feature of a cell in the column `q`."""
    column = Column(
        "q", role, format="|", mark=":", spelling=Spelling(), word_pairs=role == "words"
    )
    spec = FeatureSpec([column], [], 22, [])
    [task] = Table([{"q": cell}], ReadRequest(RunOptions(), ["q"])).chunk_tasks(["q"])
    detail = EncodedChunk(spec, task()).detail(np.arange(1))
    kinds = [KINDS[spec.features[number][0][1]] for number in detail.batch.origins]
    return zip(kinds, detail.keys.tolist(), detail.batch.values.tolist(), strict=True)


@pytest.mark.parametrize(("text", "words"), TEXTS)
def test_the_documented_words(text, words):
    text = json.loads(text)
    assert reference_scorer.words_of(text) == words.split()
    seed = reference_scorer.seed_of("q")
    keys = {key for kind, key, _ in encoded_members("words", text) if kind == "value"}
    assert keys == {reference_scorer.murmur(word.encode(), seed) for word in words.split()}


@pytest.mark.parametrize(("role", "cell", "kind", "key", "value"), MEMBERS)
def test_the_documented_members(role, cell, kind, key, value):
    expected = kind, int(key, 16), pytest.approx(float(value), abs=1e-6)
    assert expected in encoded_members(role, json.loads(cell))


@pytest.mark.parametrize(("name", "seed"), SEEDS)
def test_the_documented_seeds(name, seed):
    assert reference_scorer.seed_of(name) == hashing.column_seeds([name])[0] == int(seed, 16)
