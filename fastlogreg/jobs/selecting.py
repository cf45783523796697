"""Selection with data: refitting the kept weights, and loss against the number kept."""

from typing import Any

from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.scoring.evaluating import evaluate, overridden
from fastlogreg.jobs.training import converging
from fastlogreg.jobs.training.intake import Intake
from fastlogreg.jobs.training.resuming import check_negative_rate
from fastlogreg.model.model import Model
from fastlogreg.model.selection import select
from fastlogreg.options import Run
from fastlogreg.system.voice import Voice


def refit(model: Model, data: Data, run: Run, voice: Voice) -> Model:
    check_negative_rate(model.record, run)
    with Intake(run, voice) as intake:
        feed = intake.side_feed(data, overridden(model.schema), model.is_dense)
        feed.class_weights = model.record.choices["class_weights"]
        return converging.refit(model, feed, model.schema.offset(run.negative_rate))


def size_curve(
    model: Model, data: Data, run: Run, voice: Voice, chosen: Model | None = None
) -> list[dict[str, Any]]:
    """The metrics of ever smaller selections, `chosen` among them, largest first."""
    total = model.nonzero_weights
    sizes = {size for power in range(1, 10) for size in (10**power, 3 * 10**power) if size < total}
    sizes = set(sorted(sizes)[-10:]) - {chosen and chosen.nonzero_weights}
    models = [model, *(select(model, size) for size in sizes)]
    models += [chosen] if chosen and chosen.nonzero_weights < total else []
    results = evaluate(models, data, run, voice)
    rows = [
        {"weights": m.nonzero_weights} | r.result() for m, r in zip(models, results, strict=True)
    ]
    return sorted(rows, key=lambda row: -row["weights"])
