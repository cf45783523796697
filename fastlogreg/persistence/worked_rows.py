"""An export's test rows: their cells, keys and scores, against which a ported scorer is checked."""

import itertools
import numbers

import numpy as np
import pyarrow as pa

from fastlogreg.errors import OptionError
from fastlogreg.features.batches.data import Source
from fastlogreg.features.tokens.sources import items_of
from fastlogreg.io import arrays, from_pandas
from fastlogreg.io.chunk import peek
from fastlogreg.options import RunOptions
from fastlogreg.persistence.json_objects import Json
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel

USUAL_ROWS, MOST_ROWS = 100, 10_000


def worked_rows(
    model: FittedModel, source: Source, count: int, run: RunOptions, reporter: Reporter
) -> list[Json]:
    """The first rows of a table. Each is scored from its cells as they are written here."""
    if not (isinstance(count, numbers.Integral) and 0 < count <= MOST_ROWS):
        raise OptionError(f"--rows must be a whole number from 1 to {MOST_ROWS:,}, not {count}")
    featurizer = model.spec.featurizer.as_table()
    names, tests = featurizer.scoring_columns, []
    with featurizer.open(source, run, reporter) as table:
        for chunk in peek(table.chunk_tasks(names), count)[0]:
            featurizer.encode(chunk, range(len(names)))  # so that an error has its true place
            columns = [_cells(chunk.column(index)) for index in range(len(names))]
            rows = (dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))
            tests += [_test(model, row) for at, row in enumerate(rows) if at not in chunk.rejected]
    return tests


def _cells(array: pa.Array) -> list[Json]:
    """As text, which no JSON reader rounds; or as lists or objects of text."""
    array = arrays.decoded(from_pandas.with_common_type(array))
    if not pa.types.is_nested(array.type):
        return [cell.decode(errors="replace") for cell in arrays.to_bytes(arrays.as_text(array))]
    lengths, keys, values = items_of(array)
    items = _cells(keys)
    bounds = list(itertools.pairwise([0, *lengths.cumsum().tolist()]))
    if values is None:
        return [items[start:end] for start, end in bounds]
    pairs = list(zip(items, _cells(values), strict=True))
    return [{key: value for key, value in pairs[start:end] if value} for start, end in bounds]


def _test(model: FittedModel, row: dict[str, Json]) -> Json:
    encoded = model.spec.featurizer.as_table().encode_row(row)
    detail, margins = encoded.detail(np.arange(1)), model.weights.margins(encoded.batch)
    keys = detail.keys
    keys = detail.cells.keys[encoded.feature_spec.plan.features, 0] if keys is None else keys
    order, values = np.argsort(keys, kind="stable"), detail.batch.values
    return {
        "row": row,
        "keys": [f"{key:016x}" for key in keys[order].tolist()],
        "slots": detail.batch.slots[order].tolist(),
        "inputs": [1] * len(order) if values is None else values[order].tolist(),
        "margin": margins[0].tolist(),
        "prediction": model.spec.loss.prediction(margins)[0].tolist(),
    }
