import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg.cli.parser import parse
from fastlogreg.options import FIELDS, flag_of


@pytest.fixture
def log(clicks, tmp_path):
    frame = clicks(1500)
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_parquet(tmp_path / "log.parquet")
    return frame


def test_the_command_and_the_estimator_give_one_model(cli, log, tmp_path):
    flags = "--l1 0.5 --cross site:mobile --categorical user --ignore visits"
    flags += " --no-names --seed 3 --bits 18"
    trained = cli(
        "train",
        "-",
        "--label",
        "click",
        "-o",
        "m",
        "--json",
        *flags.split(),
        input=log.to_csv(index=False),
    )
    model = fastlogreg.LogisticRegression(
        l1=0.5,
        crosses=[("site", "mobile")],
        categorical=["user"],
        ignore=["visits"],
        names=False,
        random_state=3,
        bits=18,
    ).fit(log, "click")
    assert (fastlogreg.load(tmp_path / "m").coef_ == model.coef_).all()
    assert json.loads(trained.stdout) | {"seconds": 0} == {
        "rows": 1500, "seconds": 0, "progressive_log_loss": model.history_[0],
        "nonzero_weights": np.count_nonzero(model.coef_), "warnings": [],
    }  # fmt: skip
    assert "text (2): site, user" in trained.stderr and "visits (ignored)" in trained.stderr
    scores = pd.read_csv(io.StringIO(cli("predict", "m", "log.parquet").stdout))
    np.testing.assert_allclose(scores.probability, model.predict_proba(log)[:, 1], rtol=1e-8)
    evaluated = json.loads(cli("evaluate", "m", "log.csv", "--json").stdout)
    assert evaluated.pop("warnings") == [] and evaluated == pytest.approx(model.evaluate(log))
    features = json.loads(cli("features", "m", "--json").stdout)
    assert [row["weight"] for row in features] == model.top_features().weight.tolist()
    assert json.loads(
        cli("features", "m", "--by-column", "--json").stdout
    ) == model.column_importance().to_dict("records")
    assert json.loads(cli("info", "m", "--json").stdout) == model.info() | {"warnings": []}


def test_no_command_imports_pandas_or_scikit_learn(cli, log, tmp_path):
    wide = log.assign(
        at=pd.Timestamp("2026-01-01"), text="2026-01-01 10:00", tags=[["a"]] * len(log)
    )
    wide.to_parquet(tmp_path / "wide.parquet")
    log.to_csv(tmp_path / "quoted.csv.gz", index=False, sep=".")
    for command in (
        "train quoted.csv.gz --sep . --label click -o m",
        "train wide.parquet --label click --categorical user,price -o m",
        "predict m wide.parquet --keep price,at -o out.csv",
        "predict m wide.parquet --keep price -o out.parquet",
        "evaluate m wide.parquet --by mobile --by at --by text:hour --group user",
        "compare m m wide.parquet --set price=3",
        "select m --top 5 --refit wide.parquet --validation wide.parquet -o small",
        "tune log.csv --label click --l1 0,1 -o m",
        "report m -o report.html --validation log.csv",
    ):
        imports = cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "numba" in imports and not re.search(r"\| +(pandas|sklearn|distributed)", imports)


def test_help_loads_no_library_and_lists_every_option(cli):
    done = cli("train", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "numpy" not in done.stderr
    assert all(flag_of(name) in done.stdout for name in FIELDS.keys() - {"fixed"})
    assert done.stdout.index("--resume") < done.stdout.index("--cross") < done.stdout.index("--l1")


def test_a_repeated_refit_flag_keeps_every_file():
    assert parse(["select", "m", "-o", "s", "--refit", "a", "--refit", "b", "c"])["refit"] == [
        "a",
        "b",
        "c",
    ]


def test_tune_and_squared_loss(cli, log):
    tuned = cli(
        "tune",
        "log.csv",
        "--label",
        "click",
        "-o",
        "m",
        "--l1",
        "0,4",
        "--learning-rate",
        "0.05,0.2",
        "--json",
    )
    ranking = json.loads(tuned.stdout)
    assert len(ranking) == 4 and ranking == sorted(ranking, key=lambda row: row["log_loss"])
    assert (
        json.loads(cli("info", "m", "--json").stdout)["nonzero_weights"]
        == ranking[0]["nonzero_weights"]
    )
    cli("train", "log.csv", "--label", "price", "--loss", "squared", "-o", "m")
    assert cli("predict", "m", "log.csv").stdout.startswith("prediction\n")
    assert list(json.loads(cli("evaluate", "m", "log.csv", "--json").stdout)) == [
        "rows",
        "mse",
        "mae",
        "r2",
        "warnings",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("log.csv --label clik", 1, "log.csv: there is no column 'clik'; did you mean 'click'?"),
        ("log.csv --label site", 1, "log.csv, line 2: 'site"),
        ("log.csv --label visits --positive 1", 1, "leaves the label missing"),
        ("log.csv --label click --positive 7", 1, "only one class; training needs some with '7'"),
        ("log.csv", 2, "name the label column"),
        ("log.csv --label click --bits 0", 2, "--bits: must be a whole number"),
        ("log.csv --label click --optimizer adam --l1 1", 2, "adam cannot take"),
    ],
)
def test_an_error_is_one_last_line_and_spares_the_output(
    cli, log, tmp_path, arguments, status, message
):
    (tmp_path / "m").write_text("earlier")
    done = cli("train", *arguments.split(), "-o", "m", status=status)
    assert message in done.stderr.splitlines()[-1] and not done.stdout
    assert (tmp_path / "m").read_text() == "earlier"


def test_ranking_by_weight(cli, clicks, tmp_path):
    model = fastlogreg.LogisticRegression().fit(clicks(), "click")
    model.save(tmp_path / "m")
    largest = model.top_features(5, ranking="weight").weight.tolist()
    assert largest != model.top_features(5).weight.tolist()
    cli("select", "m", "--top", 5, "--ranking", "weight", "-o", "small")
    for name in "m", "small":
        printed = cli("features", name, "--top", 5, "--ranking", "weight", "--json").stdout
        assert [row["weight"] for row in json.loads(printed)] == largest
    cli("report", "m", "--ranking", "weight", "-o", "page.html")
    assert "Largest weights" in (tmp_path / "page.html").read_text()
