"""Scoring rows: into an array, or streamed into a file."""

import contextlib
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import numpy as np

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features import matrices
from fastlogreg.features.encoder import EncodedChunk
from fastlogreg.features.table_featurizer import open_table, sized_for
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.formats import is_table
from fastlogreg.io.scan import TableScan
from fastlogreg.io.table import Table
from fastlogreg.io.writers import column_types, writer_for
from fastlogreg.models.model import Model
from fastlogreg.options import RunOptions
from fastlogreg.runtime.outputs import Place, check_output, replacing
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.drift import DriftMonitor

T = TypeVar("T")


def scored(
    model: Model,
    table: Table,
    extra: Sequence[str],
    finish: Callable[[Chunk, np.ndarray], T],
    reporter: Reporter,
) -> Generator[T, None, None]:
    """`finish` gets each chunk, which ends in `extra`, and its margins: NaN for a bad row."""
    feature_spec = model.spec.feature_spec
    weights = model.weights
    watch = DriftMonitor(model)
    scan = TableScan(table, reporter)
    assert feature_spec is not None

    def score(chunk: Chunk) -> T:
        encoded = EncodedChunk(feature_spec, chunk)
        watch.look(encoded)
        margins = weights.margins(encoded.batch)
        margins[chunk.rejected] = np.nan
        return finish(chunk, margins)

    rows = 0
    reporter.restart()
    for chunk, result in scan.map(
        score, sized_for(feature_spec, table.chunk_tasks([*feature_spec.names, *extra]))
    ):
        reporter.progress(rows := rows + chunk.rows, scan.progress)
        yield result
    reporter.clear()
    watch.report(reporter)


def margins(model: Model, source: Any, run: RunOptions, reporter: Reporter) -> np.ndarray:
    if model.spec.feature_spec is None and not is_table(source):
        batch = matrices.matrix_batch(source)
        matrices.check_finite(batch)
        return model.weights.margins(batch)
    table = open_table(source, model.spec, run, reporter)
    return np.concatenate([np.empty(0), *scored(model, table, [], lambda _, own: own, reporter)])


def _output_names(model: Model, table: Table, keep: Sequence[str]) -> list[str]:
    last = "probability" if model.spec.is_logistic else "prediction"
    names = [*map(table.header.spelling, keep), last]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise OptionError(f"the output would have two columns {quoted(repeated[0])}; check --keep")
    return names


def predict_to(
    model: Model,
    source: Any,
    output: Place | None,
    keep: Sequence[str],
    run: RunOptions,
    reporter: Reporter,
    types: list[Any] | None = None,
) -> int:
    """Write the kept columns and the prediction for each row. Returns the number of rows.

    `types` are those of the kept columns, where `source` is only a part of the input.
    """
    table = open_table(source, model.spec, run, reporter)
    names = _output_names(model, table, keep)
    if output is not None:
        check_output(output, [file.path for file in table.files])
    writer = writer_for(
        output, names, lambda: types or column_types(table, names[:-1]), model.spec.is_logistic
    )
    rows = 0

    def render(chunk: Chunk, margins: np.ndarray) -> tuple[int, Any]:
        end = len(chunk.cells)
        kept = [chunk.column(index) for index in range(end - len(keep), end)]
        return chunk.rows, writer.render(kept, model.spec.loss.prediction(margins))

    with contextlib.nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        with (
            writer.writing(file) as write,
            contextlib.closing(scored(model, table, names[:-1], render, reporter)) as parts,
        ):
            for count, part in parts:
                write(part)
                rows += count
        file.flush()
    return rows
