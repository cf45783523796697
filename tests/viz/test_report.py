import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import sparse

from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.cli.main import main
from fastlogreg.viz.report import page
from tests.topics import topics


class Page(HTMLParser):
    """Checks that a page can fetch and run nothing, and that its drawings have real coordinates."""

    def __init__(self, html):
        super().__init__()
        self.text, self.charts = "", []
        self.feed(html)
        assert not re.search(r"url\(|@import|https?:", html)

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "link", "img", "iframe", "a", "object")
        for name, value in attributes:
            assert not re.match("on|src|href", name)
            assert not re.search(r"\b(nan|inf)\b", value or "")
            self.charts += [value] if name == "aria-label" else []

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path):
    """The page that the command writes."""

    def run(model, validation=None):
        model.save(tmp_path / "m.model")
        command = ["report", f"{tmp_path}/m.model", "-o", f"{tmp_path}/r.html"]
        if validation is not None:
            validation.to_csv(tmp_path / "v.csv", index=False)
            command += ["--validation", f"{tmp_path}/v.csv"]
        assert main(command) == 0
        return Page((tmp_path / "r.html").read_text(encoding="utf-8"))

    return run


def test_a_full_report(report, clicks, tmp_path):
    clicks().to_csv(tmp_path / "monday.csv", index=False)
    model = LogisticRegression(epochs=3, bits=18, crosses=["site:mobile"])
    model.fit(tmp_path / "monday.csv", "click", validation=(held_out := clicks(500, seed=1)))
    found, metrics = report(model, held_out), model.evaluate(held_out)
    assert found.charts == ["Calibration", "ROC curve", "Learning curve", "Loss by epoch"]
    facts = ["2,000 rows", "500 validation rows", "monday.csv", "bits18", "held out", "fractions"]
    facts += [f"{metrics['log_loss']:.4g}", f"{metrics['auc']:.3g}", "mobile:site", "raw values"]
    for row in model.top_features().itertuples():
        facts += [row.value or "(unnamed)", f"{row.weight:+.3f}"]
    assert [fact for fact in facts if fact not in found.text] == []
    assert tmp_path.name not in found.text


def test_squared_loss(report, clicks):
    model = LinearRegression(epochs=1).fit(clicks(), "price")
    found = report(model, held_out := clicks(200, seed=1))
    assert found.charts == ["Learning curve"]
    assert f"Mean squared error{model.evaluate(held_out)['mse']:.4g}" in found.text
    assert "log " not in found.text


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
def test_a_model_of_a_matrix(kind, form, report):
    X = np.random.default_rng(0).normal(size=(100, 3))
    text = report(kind().fit(form(X), (X[:, 1] > 0) * 1)).text
    assert "x1 (linear)" in text
    assert "100 rows of 3 columns" in text


def test_a_selected_model(report, clicks):
    small = LogisticRegression().fit(clicks(), "click").select_features(5, columns=["site"])
    text = report(small, clicks(200, seed=1)[["site", "click"]]).text
    assert "5 non-zero weights" in text
    assert "selected from a larger model" in text


def test_a_model_without_names_shows_no_value(report, clicks):
    text = report(LogisticRegression(names=False).fit(clicks(), "click"), clicks(200, seed=1)).text
    assert "=(unnamed)" in text
    assert ".example" not in text


def test_no_weights_and_validation_of_one_class(report, clicks):
    frame = clicks(200)
    found = report(LogisticRegression(l1=1e9).fit(frame, "click"), frame[frame.click == 0])
    assert "Every weight is zero" in found.text
    assert "AUCundefined" in found.text
    assert "ROC curve" not in found.charts


def test_many_epochs_keep_the_page_small():
    X = np.arange(4.0)[:, None]
    model = LinearRegression(optimizer="sgd", learning_rate=0.01, batch_size="all", epochs=20_000)
    html = page(model.fit(X, 2 * X[:, 0]).model_)
    assert "Loss by epoch" in Page(html).charts
    assert len(html) < 40_000


def test_values_stay_text(report):
    script, name, label = "<script>alert(1)</script>", '"><img src=x>{{ 7*7 }}', "</title><a>"
    rows = [{name: script, label: script}, {name: "שלום\u202eニュース", label: "no"}] * 50
    found = report(LogisticRegression(positive=script, categorical=[name]).fit(rows, label))
    assert f"{name}={script}" in found.text
    assert f"Logistic regression of {label}" in found.text
    assert "שלום\\u202eニュース" in found.text


def test_the_command_imports_no_heavy_library(cli, clicks, tmp_path):
    clicks(300).to_csv(tmp_path / "v.csv", index=False)
    LogisticRegression().fit(clicks(300), "click").save(tmp_path / "m.model")
    command = "report", "m.model", "-o", "r.html", "--validation", "v.csv"
    imports = cli(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "jinja2" in imports
    assert not re.search(r"\| +(matplotlib|pandas|sklearn)$", imports, re.M)


@pytest.mark.parametrize("count", [3, 60])
def test_a_multiclass_model(report, count):
    rows, held_out = topics(3000, count=count), topics(500, 1, count)
    model = LogisticRegression(multiclass=True, epochs=1).fit(rows, "topic")
    text, metrics = report(model, held_out).text, model.evaluate(held_out)
    assert f"Macro F1{metrics['macro_f1']:.3g}" in text and "Confusion matrix" in text
    assert ("(all others)" in text) == (count == 60)
    for row in model.top_features(1, by_class=True).to_dict("records"):
        assert re.search(rf"\n{row['class']}[\d.]+%.*{re.escape(row['value'])}", text)
    alone = report(model).text
    assert "Each class" in alone and "Confusion" not in alone and "positive" not in alone


def test_class_names_stay_text(report):
    names = {"t0": "<script>alert(1)</script>", "t1": '"><img src=x onload=y>', "t2": "a\u202eb"}
    rows = topics(300, count=3).replace({"topic": names})
    text = report(LogisticRegression(multiclass=True).fit(rows, "topic"), rows).text
    assert text.count(names["t0"]) >= 3 and names["t1"] in text and "\u202e" not in text


def test_a_model_with_an_offset(report, clicks):
    rows = clicks(500).assign(base=lambda rows: (rows.price - 50) / 20)
    found = report(LogisticRegression(offset_column="base", epochs=1).fit(rows, "click"), rows)
    assert "base is added to each score" in found.text and "ROC curve" in found.charts


def test_weights_that_are_all_but_zero_are_left_out():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = LogisticRegression().fit(X, X.sum(axis=1) > 0).model_
    html = page(replace(model, linear=model.linear * [1, 1e-12]))
    assert "x0 (linear)" in Page(html).text and "x1 (linear)" not in Page(html).text
