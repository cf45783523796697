"""Scoring rows: into an array, or streamed into a file."""

import contextlib
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features.data import Source
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.writers import check_kept, column_types, writer_for
from fastlogreg.options import RunOptions
from fastlogreg.runtime.outputs import Place, check_outputs, replacing
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.fixed_columns import check_fixed
from fastlogreg.state.fitted import FittedModel


class OutputColumns(NamedTuple):
    """Which columns `predict` writes."""

    keep: Sequence[str] = ()  # of the input
    score_column: str | None = None  # the name of the prediction, if not the loss's own


def margins(model: FittedModel, source: Source, run: RunOptions, reporter: Reporter) -> np.ndarray:
    """The margin of each row; NaN for one that is skipped."""
    check_fixed([model], run)
    featurizer, monitor = model.spec.featurizer, model.drift_monitor()
    return featurizer.map_rows(source, model.weights.margins, monitor, run, reporter)


def predict_to(
    model: FittedModel,
    source: Source,
    output: Place | None,
    columns: OutputColumns,
    run: RunOptions,
    reporter: Reporter,
    types: list[pa.DataType | None] | None = None,
) -> int:
    """Write the kept columns and the prediction for each row. Returns the number of rows.

    `types` are those of the kept columns, where `source` is only a part of the input.
    """
    check_fixed([model], run)
    featurizer, loss = model.spec.featurizer, model.spec.loss
    table = featurizer.open(source, run, reporter)
    kept = [table.header.spelling(name) for name in columns.keep]
    names = [*kept, columns.score_column or loss.prediction_column]
    if repeated := [name for name in names if names.count(name) > 1]:
        problem = f"the output would have two columns {quoted(repeated[0])}"
        raise OptionError(f"{problem}; check --keep, or rename the score with --score-column")
    check_kept(table, kept)
    check_outputs({"the output": output}, {"an input": [file.path for file in table.files]})
    writer = writer_for(
        output, names, lambda: types or column_types(table, kept), loss.prediction_digits
    )

    def render(chunk: Chunk, margins: np.ndarray) -> tuple[int, object]:
        end = len(chunk.cells)
        copied = [chunk.column(index) for index in range(end - len(kept), end)]
        return chunk.rows, writer.render(copied, loss.prediction(margins))

    score, monitor, rows = model.weights.margins, model.drift_monitor(), 0
    parts = featurizer.map_chunks(table, kept, score, render, monitor, reporter)
    with contextlib.nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        with writer.writing(file) as write, contextlib.closing(parts):
            for count, part in parts:
                write(part)
                rows += count
        file.flush()
    return rows
