import importlib
import io
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rc_context
from sklearn.metrics import roc_auc_score

from fastlogreg import LinearRegression, LogisticRegression, OptionError, plot
from tests.topics import topics


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model(clicks):
    return LogisticRegression(epochs=3).fit(clicks(), "click", validation=clicks(500, seed=1))


def drawn_texts(ax):
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    texts = ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    return [(text.text or "").lstrip("\N{ZERO WIDTH SPACE}") for text in texts]


@pytest.mark.parametrize("name", sorted(set(plot.__all__) - {"decision_boundary"}))
def test_each_draws_on_the_given_axes_or_on_new_ones(name, model, clicks):
    reads = name in ("calibration", "roc", "precision_recall", "size_curve")
    draw, data = getattr(plot, name), [clicks(300, seed=2)] * reads
    own = pyplot.subplots()[1]
    assert draw(model, *data, ax=own) is own
    assert len(pyplot.get_fignums()) == 1
    assert own.has_data()
    assert own.get_xlabel() in drawn_texts(draw(model, *data))
    assert len(pyplot.get_fignums()) == 2


def test_loss_curves_of_several_models(model, clicks):
    other = LogisticRegression(epochs=2).fit(clicks(300), "click")
    lines = plot.loss_curves({"a": model, "b": other}).lines
    assert {line.get_label(): list(line.get_ydata()) for line in lines} == {
        "a": model.history_,
        "a, held out": model.validation_history_,
        "b": other.history_,
    }
    assert lines[0].get_color() == lines[1].get_color() != lines[2].get_color()


def test_a_single_pass_is_drawn_by_rows(clicks):
    once = LogisticRegression(epochs=1).fit(clicks(), "click")
    [line] = plot.loss_curves([once]).lines
    assert line.get_xydata()[-1] == pytest.approx([2000, once.history_[0]])


def test_bars_have_the_tables_numbers_from_the_top(model):
    ax = plot.top_weights(model, 5, "negative")
    assert [bar.get_width() for bar in ax.patches] == list(model.top_features(5, "negative").weight)
    assert ax.yaxis_inverted()
    ax, table = (
        plot.top_weights(model, 5, ranking="weight"),
        model.top_features(5, ranking="weight"),
    )
    assert [bar.get_width() for bar in ax.patches] == list(table.weight)
    ax, table = plot.column_importance(model, 3), model.column_importance()[:3]
    assert [bar.get_width() for bar in ax.patches] == list(table.importance)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table.column)


def test_curves_agree_with_evaluate_and_take_its_options(model, clicks):
    frame = clicks(300, seed=2).assign(w=np.arange(300) % 4)
    options = {"weight_column": "w", "negative_rate": 0.5}
    auc = model.evaluate(frame, **options)["auc"]
    line = plot.roc(model, frame, label="new", **options).lines[0]
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(auc)
    assert line.get_label() == f"new, AUC {auc:.3f}"
    sizes = model.size_curve(frame)[["weights", "log_loss"]]
    np.testing.assert_allclose(plot.size_curve(model, frame).lines[0].get_xydata(), sizes)


@pytest.mark.parametrize("is_table", [False, True])
def test_the_boundary_lies_at_the_threshold(is_table):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X[:, 0] > 2 * X[:, 1]
    shaped = (lambda X: pd.DataFrame(X[:, ::-1], columns=["b", "a"])) if is_table else np.asarray
    model = LogisticRegression(threshold=0.7, numeric=["a", "b"] if is_table else None)
    ax = plot.decision_boundary(model.fit(shaped(X), y), shaped(X), y)
    [boundary] = ax.collections[0].get_paths()
    np.testing.assert_allclose(model.predict_proba(shaped(boundary.vertices))[:, 1], 0.7, atol=1e-4)
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), X[y])


def test_plots_that_do_not_suit_the_model(model, clicks):
    with pytest.raises(OptionError, match="exactly two features"):
        plot.decision_boundary(model, clicks(10))
    pair = clicks(300)[["site", "price", "click"]]
    with pytest.raises(OptionError, match="data frame of the numbers"):
        plot.decision_boundary(LogisticRegression().fit(pair, "click"), pair)
    regression = LinearRegression().fit(pair, "price")
    with pytest.raises(OptionError, match="logistic model"):
        plot.roc(regression, pair)
    assert plot.size_curve(regression, pair).get_ylabel() == "mean squared error"


def test_values_stay_text():
    values = ["$x$", r"$\nothing$", r"\$y\$", "a\x1bb", "long" * 40 + "end"]
    rows = [{"$c$": value, "y": n % 2} for n, value in enumerate(values)] * 30
    model = LogisticRegression().fit(rows, "y")
    texts = drawn_texts(plot.top_weights(model))
    assert {"$c$=$x$", r"$c$=$\nothing$", r"$c$=\$y\$", r"$c$=a\x1bb"} <= set(texts)
    assert max(map(len, texts)) == plot.LONGEST_LABEL
    assert "$c$" in drawn_texts(plot.column_importance(model))
    assert {"$x$", "_b"} <= set(drawn_texts(plot.loss_curves({"$x$": model, "_b": model})))


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "fastlogreg.plot")
    with pytest.raises(ImportError, match=r"pip install 'fastlogreg\[plot\]'"):
        importlib.import_module("fastlogreg.plot")


def test_a_multiclass_model():
    rows = topics(2000)
    model = LogisticRegression(multiclass=True, epochs=2).fit(rows, "topic")
    assert "t0: hint=of-t0" in drawn_texts(plot.top_weights(model))
    assert "hint=of-t1" in drawn_texts(plot.top_weights(model, 3, of_class="t1"))
    assert "importance, in log loss" in drawn_texts(plot.column_importance(model))
    assert plot.loss_curves(model).has_data() and plot.size_curve(model, rows).has_data()
    for draw in plot.roc, plot.calibration, plot.precision_recall:
        assert draw(model, rows, of_class="t2").has_data()
        with pytest.raises(OptionError, match="name it with of_class"):
            draw(model, rows)
    auc = roc_auc_score(rows.topic == "t2", model.predict_proba(rows)[:, 2])
    assert plot.roc(model, rows, of_class="t2").lines[0].get_label() == f"AUC {auc:.3f}"


def test_the_boundaries_of_three_classes_lie_where_two_tie():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = LogisticRegression().fit(X, (X @ [[1, -1, 0], [0, 0, 1]]).argmax(axis=1))
    contours = plot.decision_boundary(model, X).collections
    points = np.vstack([path.vertices for each in contours for path in each.get_paths()])
    margins = np.sort(model.decision_function(points))
    assert len(contours) == 3 and np.median(margins[:, 2] - margins[:, 1]) < 1e-3


def test_a_model_with_an_offset():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["a", "b", "base"])
    y = rows.sum(axis=1) > 0
    model = LogisticRegression(offset_column="base").fit(rows, y)
    assert plot.decision_boundary(model, rows, y).collections
    auc = model.evaluate(rows, y)["auc"]
    assert plot.roc(model, rows, y).lines[0].get_label() == f"AUC {auc:.3f}"
