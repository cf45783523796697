"""Scoring rows: into an array, or streamed into a file."""

import contextlib
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import numpy as np

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features import matrices
from fastlogreg.features.encoder import Encoded
from fastlogreg.jobs.scoring.watch import Watch
from fastlogreg.jobs.scoring.writers import writer_for
from fastlogreg.jobs.walking import Walk, open_table, sized_for
from fastlogreg.model.model import Model
from fastlogreg.options import Run
from fastlogreg.sources.chunk import Chunk
from fastlogreg.sources.table import Table, is_table
from fastlogreg.system.outputs import Place, check_output, replacing
from fastlogreg.system.voice import Voice

T = TypeVar("T")


def scored(
    model: Model,
    table: Table,
    extra: Sequence[str],
    finish: Callable[[Chunk, np.ndarray], T],
    voice: Voice,
) -> Generator[T, None, None]:
    """`finish` gets each chunk, which ends in `extra`, and its margins: NaN for a bad row."""
    encoding = model.schema.encoding
    weights = model.weights
    watch = Watch(model)
    walk = Walk(table, voice)
    assert encoding is not None

    def score(chunk: Chunk) -> T:
        encoded = Encoded(encoding, chunk)
        watch.look(encoded)
        margins = weights.margins(encoded.batch)
        margins[chunk.rejected] = np.nan
        return finish(chunk, margins)

    rows = 0
    voice.restart()
    for chunk, result in walk.map(
        score, sized_for(encoding, table.pieces([*encoding.names, *extra]))
    ):
        voice.progress(rows := rows + chunk.rows, walk.share)
        yield result
    voice.clear()
    watch.report(voice)


def margins(model: Model, source: Any, run: Run, voice: Voice) -> np.ndarray:
    if model.schema.encoding is None and not is_table(source):
        batch = matrices.matrix_batch(source)
        matrices.check_finite(batch)
        return model.weights.margins(batch)
    table = open_table(source, model.schema, run, voice)
    return np.concatenate([np.empty(0), *scored(model, table, [], lambda _, own: own, voice)])


def _output_names(model: Model, table: Table, keep: Sequence[str]) -> list[str]:
    last = "probability" if model.schema.is_logistic else "prediction"
    names = [*map(table.header.spelling, keep), last]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise OptionError(f"the output would have two columns {quoted(repeated[0])}; check --keep")
    return names


def predict_to(
    model: Model,
    source: Any,
    output: Place | None,
    keep: Sequence[str],
    run: Run,
    voice: Voice,
    types: list[Any] | None = None,
) -> int:
    """Write the kept columns and the prediction for each row. Returns the number of rows.

    `types` are those of the kept columns, where `source` is only a part of the input.
    """
    table = open_table(source, model.schema, run, voice)
    names = _output_names(model, table, keep)
    if output is not None:
        check_output(output, [file.path for file in table.files])
    writer = writer_for(
        output, names, lambda: types or table.types(names[:-1]), model.schema.is_logistic
    )
    rows = 0

    def render(chunk: Chunk, margins: np.ndarray) -> tuple[int, Any]:
        end = len(chunk.cells)
        kept = [chunk.column(index) for index in range(end - len(keep), end)]
        return chunk.rows, writer.render(kept, model.schema.loss.prediction(margins))

    with contextlib.nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        with (
            writer.writing(file) as write,
            contextlib.closing(scored(model, table, names[:-1], render, voice)) as parts,
        ):
            for count, part in parts:
                write(part)
                rows += count
        file.flush()
    return rows
