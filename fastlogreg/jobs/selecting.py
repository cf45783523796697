"""Selection with data: refitting the kept weights, and loss against the number kept."""

import contextlib
from collections.abc import Iterable
from typing import Any

from fastlogreg.features.batch import Batch
from fastlogreg.features.matrices import check_finite
from fastlogreg.jobs import converging
from fastlogreg.jobs.evaluating import evaluate, overridden
from fastlogreg.jobs.examples import Data, Examples, labelled_matrix
from fastlogreg.jobs.resuming import check_negative_rate
from fastlogreg.jobs.training import like_model, negative_offset
from fastlogreg.learning.feed import Feed
from fastlogreg.learning.store import Spill
from fastlogreg.model.model import Model
from fastlogreg.model.selection import select
from fastlogreg.options import Run
from fastlogreg.threads import usable_threads
from fastlogreg.voice import Voice


def refit(model: Model, data: Data, run: Run, voice: Voice) -> Model:
    check_negative_rate(model.record, run)
    schema = overridden(model.schema)
    rows: Iterable[Batch] | Batch
    if schema.encoding:
        rows = (labelled.batch for labelled in Examples.open(schema, data, run, voice))
    else:
        check_finite(
            rows := like_model(labelled_matrix(schema, data), schema, len(model.linear) > 0)
        )
    with contextlib.closing(Spill(run.temp_dir, usable_threads(run.n_jobs))) as spill:
        feed = Feed(rows, spill)
        feed.class_weights = tuple(model.record.choices["class_weights"])  # type: ignore[assignment]
        return converging.refit(model, feed, negative_offset(schema, run.negative_rate))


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
