"""Scoring rows: into an array, or streamed into a file."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.data import Source
from fastlogreg.features.encoding.declared_roles import matching
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.table import Table
from fastlogreg.io.writers import check_kept, column_types, writer_for
from fastlogreg.options import RunOptions
from fastlogreg.runtime.outputs import Place, check_outputs, replacing
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.fixed_columns import FixedValueMonitor, check_fixed
from fastlogreg.scoring.score_columns import OutputColumns, score_columns
from fastlogreg.state.fitted import FittedModel

STEP_MARGINS = 1 << 20  # the most that are held at once, where rows have one for each class
FEW_CLASSES = 16  # whose margins are not worth cutting a chunk for


def step_rows(n_classes: int) -> int:
    """How many rows to score at once."""
    return max(STEP_MARGINS // max(n_classes, 1), 1)


def margins(model: FittedModel, source: Source, run: RunOptions, reporter: Reporter) -> np.ndarray:
    """The margin of each row, or those of its classes; NaN for a row that is skipped."""
    found = _map_rows(model, model.weights.margins, source, run, reporter)
    return found.reshape(-1, *model.weights.outputs)


def likeliest(
    model: FittedModel, source: Source, run: RunOptions, reporter: Reporter
) -> np.ndarray:
    """The number of each row's likeliest class, as a float; NaN for a row that is skipped."""
    step = step_rows(model.spec.labels.n_classes)

    def best(batch: Batch) -> np.ndarray:
        parts = (batch[start : start + step] for start in range(0, len(batch), step))
        return np.concatenate([[], *(model.weights.margins(part).argmax(axis=1) for part in parts)])

    return _map_rows(model, best, source, run, reporter)


def _map_rows(
    model: FittedModel,
    function: Callable[[Batch], np.ndarray],
    source: Source,
    run: RunOptions,
    reporter: Reporter,
) -> np.ndarray:
    _check_options(model, run)
    monitor = FixedValueMonitor(model, run)
    return model.spec.featurizer.map_rows(source, function, monitor, run, reporter)


def _check_options(model: FittedModel, run: RunOptions) -> None:
    check_fixed([model], run)
    if model.spec.loss.is_multiclass:
        model.spec.loss.sampling_offset(run.negative_rate)  # which refuses one


def kept_columns(table: Table, columns: OutputColumns) -> list[str]:
    """The columns to copy, as the table spells them. A pattern such as `id_*` may name several."""
    header = table.header
    found = ([header.spelling(n)] if n in header else matching(header, n) for n in columns.keep)
    return [name for names in found for name in names]


def predict_to(
    model: FittedModel,
    source: Source,
    output: Place | None,
    columns: OutputColumns,
    run: RunOptions,
    reporter: Reporter,
    types: list[pa.DataType | None] | None = None,
) -> int:
    """Write the kept columns and the scores of each row. Returns the number of rows.

    `types` are those of the kept columns, where `source` is only a part of the input.
    """
    _check_options(model, run)
    featurizer, scores = model.spec.featurizer, score_columns(model.spec, columns)
    table = featurizer.open(source, run, reporter)
    kept = kept_columns(table, columns)
    names = [*kept, *scores.names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        problem = f"the output would have two columns {quoted(repeated[0])}"
        raise OptionError(f"{problem}; check --keep, or rename the score with --score-column")
    check_kept(table, kept)
    check_outputs({"the output": output}, {"an input": [file.path for file in table.files]})
    writer = writer_for(
        output,
        names,
        lambda: [*(types or column_types(table, kept)), *scores.class_types],
        model.spec.loss.prediction_digits,
        [*range(len(kept)), *(len(kept) + place for place in scores.order)],
    )

    def render(chunk: Chunk, margins: np.ndarray) -> tuple[int, object]:
        end = len(chunk.cells)
        copied = [chunk.column(index) for index in range(end - len(kept), end)]
        classes, numbers = scores.of(margins)
        return chunk.rows, writer.render([*copied, *classes], numbers)

    score, monitor, rows = model.weights.margins, FixedValueMonitor(model, run), 0
    step = step_rows(count) if (count := model.spec.labels.n_classes) > FEW_CLASSES else None
    parts = featurizer.map_chunks(table, kept, score, render, monitor, reporter, step)
    with contextlib.nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        with writer.writing(file) as write, contextlib.closing(parts):
            for count, part in parts:
                write(part)
                rows += count
        file.flush()
    return rows
