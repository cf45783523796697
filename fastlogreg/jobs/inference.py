"""The schema of a new model, from the options and the first rows."""

import itertools
from collections.abc import Iterator

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import numbers, roles
from fastlogreg.features.columns import Column
from fastlogreg.features.encoding import Encoding
from fastlogreg.features.labels import TRUTHS, Classes, distinct_labels, word_of
from fastlogreg.jobs.examples import Data, Examples, Targets, targets_of
from fastlogreg.learning.losses import LOGISTIC, Loss
from fastlogreg.model.model import Schema
from fastlogreg.options import Run, Settings
from fastlogreg.sources.chunk import Chunk, Piece
from fastlogreg.sources.frames import cell_text
from fastlogreg.sources.headers import fold, is_index
from fastlogreg.sources.paths import natural
from fastlogreg.sources.request import Request
from fastlogreg.sources.table import Table
from fastlogreg.voice import Voice

ENOUGH_TO_BE_A_COPY = 20  # rows in which an unnamed y equals a column


def new_schema(loss: Loss, settings: Settings, data: Data, classes: np.ndarray | None) -> Schema:
    """All of a schema but its encoding."""
    if loss is not LOGISTIC:
        for name in "positive", "class_weight", "impressions_column":
            if getattr(settings, name) is not None:
                raise OptionError(f"{name} is for logistic loss only")
    label = data.y if isinstance(data.y, str) else None
    schema = Schema(loss, settings, Classes.starting_with(settings.positive), label=label)
    given = data.y if classes is None else classes
    is_classes = loss is LOGISTIC and not settings.impressions_column
    if is_classes and isinstance(given, np.ndarray) and settings.positive is None:
        values = distinct_labels(given)
        if len(values) > 2:
            raise DataError(
                "Only binary classification is supported. y has more than two labels; name the one "
                "that counts as 1 with positive=, or use LinearRegression for continuous targets"
            )
        if len(values) == 2:
            schema.classes = Classes.of_two(*values)
        elif values and word_of(cell_text(values[0])) not in TRUTHS:
            raise DataError(f"y has only one class, {quoted(values[0])}; pass both as classes=")
    return schema


def first_examples(schema: Schema, data: Data, run: Run, voice: Voice) -> Examples:
    """Open the training table, and give the schema its encoding."""
    settings, targets = schema.settings, targets_of(schema, data)
    table = Table(data.source, Request(run, targets.names))
    header = table.header
    targets = Targets(*(name and header.spelling(name) for name in targets))
    schema.label, declared = targets.label, roles.declared_roles(settings, header)
    schema.layout = (
        None if table.has_header else [n for n in header.names if n not in table.partitions]
    )
    if targets.label in declared and declared[targets.label].role != "ignored":
        raise OptionError(f"column {quoted(targets.label)} is the label, so it cannot be a feature")

    crossed = {
        header.spelling(name)
        for cross in settings.crosses or ()
        if cross != "all"
        for name in cross
    }
    reasons = {name: "index" for name in header.names if is_index(name)}
    reasons |= dict.fromkeys(table.partitions, "partition key")
    reasons = {name: reason for name, reason in reasons.items() if name not in crossed}
    reasons |= {name: role for role, name in targets._asdict().items() if name}
    reasons = {name: reason for name, reason in reasons.items() if name not in declared}
    reasons |= {name: "ignored" for name, column in declared.items() if column.role == "ignored"}
    columns = [
        declared.get(name) or Column(name, "") for name in header.names if name not in reasons
    ]
    # By name, so that the order of a file's columns does not reach the last bits of the model.
    columns.sort(key=lambda column: natural(fold(column.name)))
    wanted = [*(column.name for column in columns), *targets.names]
    header.check_distinct(wanted)

    sampled, pieces = _peek(table.pieces(wanted), roles.sample_rows(len(columns)))
    if not sampled:
        raise DataError(f"{table.name}: there are no rows, only a header")
    modes = {
        i: numbers.PADDED_NUMBER for i, column in enumerate(columns) if column.role == "numeric"
    }
    samples = roles.take_samples(sampled, wanted[: len(columns)], modes) if columns else []
    features = []
    for column, sample in zip(columns, samples, strict=True):
        if not column.role and _is_the_label(column.name, sample, data):
            reasons[column.name], schema.label = "label", column.name
        else:
            features.append(roles.infer_column(column, sample, not schema.is_logistic, voice))
    if not features:
        raise DataError(f"{table.name}: no column is left to learn from; check --sep and --ignore")
    crosses = roles.resolve_crosses(settings, header, features)
    schema.encoding, schema.unused = Encoding(features, crosses, settings.bits, []), reasons
    return Examples(table, schema, data, targets, voice, started=(wanted, pieces))


def _peek(pieces: Iterator[Piece], rows: int) -> tuple[list[Chunk], Iterator[Piece]]:
    """Exactly the first rows; and all the pieces, still to be read."""
    chunks, sampled = [], []
    while rows > 0 and (piece := next(pieces, None)):
        chunks.append(chunk := piece())
        sampled += [chunk.head(rows)] if chunk.rows else []
        rows -= chunk.rows
    again = ([chunks.pop(0)].pop for _ in range(len(chunks)))  # pieces that hold nothing once used
    return sampled, itertools.chain(again, pieces)


def _is_the_label(name: str, sample: roles.Sample, data: Data) -> bool:
    """Whether y was taken from this column, or made from it."""
    if not isinstance(data.y, np.ndarray) or len(data.y) < len(sample.keys):
        return False
    y = data.y[: len(sample.keys)]
    if data.y_name is not None:
        if fold(data.y_name) != fold(name):
            return False
        _, firsts, places = np.unique(sample.keys, return_index=True, return_inverse=True)
        return bool((y[firsts][places] == y).all())
    if len(y) < ENOUGH_TO_BE_A_COPY:
        return False
    if y.dtype.kind in "biuf":
        return bool(np.allclose(sample.numbers, y, rtol=1e-6, atol=0))
    rows = np.arange(len(y))
    return all(sample.texts(part) == y[part].tolist() for part in (rows[:4], rows))
