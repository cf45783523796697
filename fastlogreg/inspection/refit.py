"""Selection with data: refitting the kept weights, and loss against the number kept."""

from typing import Any

from fastlogreg.features.examples import Data
from fastlogreg.inspection.selection import select
from fastlogreg.models.model import Model
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.evaluation import evaluate, overridden
from fastlogreg.training import solver
from fastlogreg.training.pipeline import Intake
from fastlogreg.training.resume import check_negative_rate


def refit(model: Model, data: Data, run: RunOptions, reporter: Reporter) -> Model:
    check_negative_rate(model.record, run)
    with Intake(run, reporter) as intake:
        feed = intake.side_feed(data, overridden(model.spec), model.is_dense)
        feed.class_weights = model.record.choices["class_weights"]
        return solver.refit(model, feed, model.spec.offset(run.negative_rate))


def size_curve(
    model: Model, data: Data, run: RunOptions, reporter: Reporter, chosen: Model | None = None
) -> list[dict[str, Any]]:
    """The metrics of ever smaller selections, `chosen` among them, largest first."""
    total = model.nonzero_weights
    sizes = {size for power in range(1, 10) for size in (10**power, 3 * 10**power) if size < total}
    sizes = set(sorted(sizes)[-10:]) - {chosen and chosen.nonzero_weights}
    models = [model, *(select(model, size) for size in sizes)]
    models += [chosen] if chosen and chosen.nonzero_weights < total else []
    results = evaluate(models, data, run, reporter)
    rows = [
        {"weights": m.nonzero_weights} | r.result() for m, r in zip(models, results, strict=True)
    ]
    return sorted(rows, key=lambda row: -row["weights"])
