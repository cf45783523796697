"""Opening a table for a model, and working through its chunks on several threads."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fastlogreg.errors import DataError
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.io.chunk import ChunkTask, ready_task
from fastlogreg.io.formats import is_table
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.models.model import ModelSpec
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter

CROSSED_ENTRIES = 1 << 21


def request_for(spec: ModelSpec, run: RunOptions) -> ReadRequest:
    """To read a table as the model's training data was read."""
    if spec.feature_spec is None:
        raise DataError(
            "this model was trained on a matrix, so it cannot read a table; pass a matrix"
        )
    if spec.layout and not run.header and not run.columns:
        run = replace(run, header=False, columns=spec.layout)
    return ReadRequest(run, spec.feature_spec.names, spec.label)


def open_table(source: Any, spec: ModelSpec, run: RunOptions, reporter: Reporter) -> Table:
    request = request_for(spec, run)
    if not is_table(source):
        raise DataError("this model was trained on a table; pass paths, a data frame or dicts")
    table = Table(source, request)
    columns = request.run.columns or ()
    if spec.label and spec.label in columns and spec.label not in table.header:
        reporter.note(f"{table.name} is one column short, so it is read as lacking the label")
    return table


def sized_for(feature_spec: FeatureSpec, chunk_tasks: Iterable[ChunkTask]) -> Iterable[ChunkTask]:
    """The pieces; cut smaller if crosses would make their batches too large."""
    if not feature_spec.is_crowded:
        return chunk_tasks
    rows = CROSSED_ENTRIES // len(feature_spec.features)
    return (ready_task(part) for task in chunk_tasks for part in task().split(rows))
