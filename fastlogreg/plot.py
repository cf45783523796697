"""Plots of fitted estimators. Each function draws on `ax`, or on a new figure, and returns it.

Those that take `X` read it as `evaluate` does, with the same options, in bounded memory. Give each
model a `label` to compare several on one `ax`. With a multiclass model, `of_class` names the class
that a curve sets against the rest.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastlogreg import dispatch
from fastlogreg.errors import OptionError
from fastlogreg.estimators import Estimator, LogisticRegression
from fastlogreg.estimators.arguments import Target
from fastlogreg.features.batches.data import Source
from fastlogreg.inspection.ranking import phrase, top_features
from fastlogreg.models.metrics import BinaryMetrics
from fastlogreg.runtime.reporter import printable
from fastlogreg.viz import charts
from fastlogreg.viz.one_class import one_class_metrics

try:
    from matplotlib import pyplot, rcParams
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError(
        "fastlogreg.plot needs matplotlib; install it with: pip install 'fastlogreg[plot]'"
    ) from error

__all__ = [
    "calibration",
    "column_importance",
    "decision_boundary",
    "loss_curves",
    "precision_recall",
    "roc",
    "size_curve",
    "top_weights",
]

LONGEST_LABEL = 44
POINT_STYLES = ("wo", "k^", "kx", "ws", "kv", "k+", "wD", "k*", "w^", "ko")  # lines get the colours
GRID = 200  # points along each side of a decision boundary's plane


def loss_curves(
    models: Estimator | Sequence[Estimator] | Mapping[Any, Estimator], *, ax: Axes | None = None
) -> Axes:
    """Loss by epoch, dashed if held out; by rows if no model had a second epoch.

    The keys of a dict label the curves.
    """
    if isinstance(models, Estimator):
        models = {"": models}
    elif not isinstance(models, Mapping):
        models = {f"model {number}": model for number, model in enumerate(models, 1)}
    has_epochs = any(len(model.history_) > 1 for model in models.values())
    chart_of = charts.loss_by_epoch if has_epochs else charts.loss_by_rows
    ax = _axes(ax)
    for label, model in models.items():
        _draw(chart_of(model.model_), str(label), ax)
    return ax


def top_weights(
    model: Estimator,
    k: int = 20,
    order: str = "largest",
    min_count: int = 0,
    *,
    ranking: str = "effect",
    of_class: object = None,
    ax: Axes | None = None,
) -> Axes:
    """The weights of `top_features` as bars, in its order."""
    rows = top_features(model.model_, k, order, min_count, ranking, of_class)
    names_classes = model.model_.spec.loss.is_multiclass and of_class is None
    bars = [
        (f"{row['class']}: {phrase(row)}" if names_classes else phrase(row), row["weight"])
        for row in rows
    ]
    return _bars(bars, "weight" if of_class is None else _text(f"weight for {of_class}"), ax)


def column_importance(model: Estimator, k: int = 20, *, ax: Axes | None = None) -> Axes:
    """Bars for the `k` most important columns."""
    bars = list(model.column_importance().itertuples(index=False, name=None))
    return _bars(bars[:k], f"importance, in {model.loss.title}", ax)


def calibration(
    model: Estimator,
    X: Source,
    y: Target = None,
    sample_weight: ArrayLike | None = None,
    *,
    groups: int = 10,
    of_class: object = None,
    label: str = "",
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """Observed against predicted rates, in groups of about equal weight."""
    metrics = _metrics(model, X, y, sample_weight, of_class, options)
    return _draw(charts.calibration(metrics, groups), label, ax)


def roc(
    model: Estimator,
    X: Source,
    y: Target = None,
    sample_weight: ArrayLike | None = None,
    *,
    of_class: object = None,
    label: str = "",
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """True against false positive rates, with the AUC in the legend."""
    metrics = _metrics(model, X, y, sample_weight, of_class, options)
    chart = charts.roc(metrics)
    line = chart.lines[0]._replace(label=f"AUC {metrics.auc():.3f}")
    return _draw(chart._replace(lines=[line]), label, ax)


def precision_recall(
    model: Estimator,
    X: Source,
    y: Target = None,
    sample_weight: ArrayLike | None = None,
    *,
    of_class: object = None,
    label: str = "",
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """Precision against recall, over a line at the share of positives."""
    metrics = _metrics(model, X, y, sample_weight, of_class, options)
    return _draw(charts.precision_recall(metrics), label, ax)


def size_curve(
    model: Estimator,
    X: Source,
    y: Target = None,
    *,
    ranking: str = "effect",
    label: str = "",
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """Loss against the number of weights that `select_features` keeps."""
    sizes = model.size_curve(X, y, ranking=ranking, **options).to_dict("records")
    return _draw(charts.loss_by_size(sizes), label, ax)


def decision_boundary(
    model: LogisticRegression,
    X: Source,
    y: Target = None,
    *,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Where a model of two numbers changes its class, around the points `X`.

    `X` is an array or a data frame. With `y`, the points are drawn too. Any offset is 0.
    """
    spec = model.model_.spec
    if not isinstance(model, LogisticRegression) or spec.featurizer.n_inputs != 2:
        raise OptionError("a decision boundary needs a logistic model of exactly two features")
    columns = list(spec.featurizer.roles())
    names = columns or ["x0", "x1"]
    y = X[y] if isinstance(y, str) else y
    first, second = _coordinates(X, names, is_table=bool(columns))
    across, up = np.meshgrid(_around(first), _around(second))
    grid = np.column_stack([across.ravel(), up.ravel()])
    points = pd.DataFrame(grid, columns=names) if columns else grid
    offset = spec.settings.offset_column
    margins = model._margins(points, {"fixed": {offset: 0}} if offset else {})
    if spec.loss.is_multiclass:  # a class's region is where it leads the best of the others
        second_best, best = np.partition(margins, -2)[:, -2:].T
        winners = margins.argmax(axis=1)
        leads = [
            margins[:, at] - np.where(winners == at, second_best, best) for at in np.unique(winners)
        ]
    else:
        leads = [margins - spec.loss.link(spec.settings.threshold)]

    ax = _axes(ax)
    if y is not None:
        _scatter(first, second, np.asarray(y), ax)
    [key] = ax.plot([], [], label=_text(label))  # a contour has no entry in a legend
    for lead in leads:
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead.reshape(across.shape), [0], colors=[key.get_color()])
    return _labelled(ax, *names)


def _coordinates(X: Source, names: list[str], is_table: bool) -> tuple[np.ndarray, np.ndarray]:
    try:
        columns = pd.DataFrame(X).rename(columns=str)[names] if is_table else X
        first, second = np.asarray(columns, float).T
    except (KeyError, TypeError, ValueError):
        raise OptionError(f"X must be an array or a data frame of the numbers {names}") from None
    return first, second


def _scatter(first: np.ndarray, second: np.ndarray, labels: np.ndarray, ax: Axes) -> None:
    for value, style in zip(np.unique(labels), itertools.cycle(POINT_STYLES)):
        own = labels == value
        ax.plot(first[own], second[own], style, markersize=4, mec="0.2", label=_text(value))


def _around(values: np.ndarray) -> np.ndarray:
    values = values[np.isfinite(values)]
    room = np.ptp(values) / 10 or 1
    return np.linspace(values.min() - room, values.max() + room, GRID)


def _metrics(
    model: Estimator,
    X: Source,
    y: Target,
    weights: ArrayLike | None,
    of_class: object,
    options: dict[str, Any],
) -> BinaryMetrics:
    job = model._scoring_job(X, y, weights, options, distributes=of_class is None)
    if of_class is not None:
        return one_class_metrics(model.model_, job, of_class)
    if model.model_.spec.loss.is_multiclass:
        raise OptionError("this chart sets one class against the rest; name it with of_class")
    metrics = dispatch.evaluate(model.model_, job).metrics
    if not isinstance(metrics, BinaryMetrics):
        raise OptionError("this chart is of probabilities, so it needs a logistic model")
    return metrics


def _axes(ax: Axes | None, height: float = 4.0) -> Axes:
    return ax or pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def _text(value: object) -> str:
    """A label that matplotlib shows as it is, neither as mathematics nor left out of a legend."""
    text = printable(str(value))
    if len(text) > LONGEST_LABEL:  # from the middle, since a feature's value is at the end
        text = f"{text[: LONGEST_LABEL // 2]}…{text[1 - LONGEST_LABEL // 2 :]}"
    if rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def _labelled(ax: Axes, x_label: str, y_label: str) -> Axes:
    ax.set(xlabel=_text(x_label), ylabel=_text(y_label))
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def _draw(chart: charts.Chart, label: str, ax: Axes | None) -> Axes:
    ax, color = _axes(ax), None
    for line in chart.lines:
        # Beside a model's label, its only solid line of losses needs no other.
        own = "" if label and chart.whole_x and not line.dashed else line.label
        style = ("o" if line.dotted else "") + ("--" if line.dashed else "-")
        name = ", ".join(filter(None, [_text(label), own]))
        [drawn] = ax.plot(line.x, line.y, style, markersize=4, color=color, label=name)
        color = drawn.get_color()
    if chart.guide:
        ax.plot(chart.guide.x, chart.guide.y, ":", color="0.5", linewidth=1)
    if chart.log_x:
        ax.set_xscale("log")
    if chart.whole_x:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return _labelled(ax, chart.x_label, chart.y_label)


def _bars(bars: list[tuple[str, float]], x_label: str, ax: Axes | None) -> Axes:
    ax = _axes(ax, 1 + 0.22 * len(bars))
    sizes = [size for _, size in bars]
    ax.barh(range(len(bars)), sizes, color=["C1" if size < 0 else "C0" for size in sizes])
    ax.set_yticks(range(len(bars)), [_text(name) for name, _ in bars], usetex=False)
    ax.set(xlabel=x_label, ylim=(max(len(bars), 1) - 0.4, -0.6))
    ax.axvline(0, color="0.5", linewidth=1)
    return ax
