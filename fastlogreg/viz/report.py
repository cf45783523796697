"""A model's report: one HTML page, which needs no script and no other file."""

import os

import jinja2
from markupsafe import Markup

from fastlogreg import __version__
from fastlogreg.inspection.importance import column_importance
from fastlogreg.inspection.info import information
from fastlogreg.inspection.pairs import measured_pairs
from fastlogreg.inspection.ranking import phrase, top_features, without_negligible
from fastlogreg.models.class_metrics import ClassMetrics
from fastlogreg.models.metrics import BinaryMetrics, Metrics
from fastlogreg.options import TUNABLE, Settings
from fastlogreg.runtime.outputs import Place, replacing
from fastlogreg.runtime.reporter import printable
from fastlogreg.scoring.evaluation import evaluate
from fastlogreg.scoring.scored_rows import ScoringJob
from fastlogreg.state.fitted import FittedModel
from fastlogreg.viz import charts
from fastlogreg.viz.class_table import class_table
from fastlogreg.viz.heat_map import confusion_map, pair_map
from fastlogreg.viz.svg import drawing

TOP = 20  # weights, and columns
ALWAYS_SHOWN = (*TUNABLE, "optimizer", "epochs")


def write_report(
    model: FittedModel, output: Place, validation: ScoringJob | None, ranking: str = "effect"
) -> None:
    """Write the page, with metrics on validation data if there is any."""
    metrics = evaluate([model], validation)[0].metrics if validation else None
    with replacing(output) as file:
        file.write(page(model, metrics, ranking).encode())


def page(model: FittedModel, metrics: Metrics | None = None, ranking: str = "effect") -> str:
    """The report as HTML."""
    facts = information(model)
    spec = model.spec
    held_out = metrics and metrics.result()
    by_class = metrics if isinstance(metrics, ClassMetrics) else None
    confusion = by_class.confusion if by_class else None
    template = _environment().get_template("report.html")
    return template.render(
        version=__version__,
        facts=facts,
        spec=spec,
        held_out=held_out,
        figures={name: drawing(chart) for name, chart in _charts(model, metrics).items()},
        loss_name=spec.loss.title,
        ranking=ranking,
        weights=without_negligible(top_features(model, TOP, ranking=ranking)),
        columns=column_importance(model)[:TOP],
        pairs=pair_map(measured_pairs(model)),
        classes=class_table(model, by_class) if spec.loss.is_multiclass else [],
        confusion=None if confusion is None else confusion_map(confusion, facts["classes"]),
        roles=spec.featurizer.summary(),
        # Folders and addresses are not for everyone who gets the page.
        files=[os.path.basename(file["name"]) for file in facts["files"]],
        settings={
            name: value
            for name, value in facts["settings"].items()
            if name in ALWAYS_SHOWN or getattr(spec.settings, name) != getattr(Settings, name)
        },
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastlogreg.viz"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "phrase": phrase}
    return environment


def _charts(model: FittedModel, metrics: Metrics | None) -> dict[str, charts.Chart]:
    found = {}
    if model.log.curve:
        found["rows"] = charts.loss_by_rows(model)
    if len(model.log.history) > 1:
        found["epochs"] = charts.loss_by_epoch(model)
    if isinstance(metrics, BinaryMetrics) and metrics.result()["log_loss"] is not None:
        found["calibration"] = charts.calibration(metrics)
        if metrics.auc() is not None:
            found["roc"] = charts.roc(metrics)
    return found


def _visible(value: object) -> object:
    """A value with the characters that hide or reverse text spelled out, as escaping does not."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _number(value: object, digits: int = 4) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "undefined" if value is None else str(value)
    is_whole = isinstance(value, int) or 10**digits <= abs(value) < 1e12
    return f"{value:,.0f}" if is_whole else f"{value:.{digits}g}"
