"""The schema of a new model, from the options and the first rows."""

import itertools

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import numbers, roles
from fastlogreg.features.columns import Column
from fastlogreg.features.declaring import declared_roles, resolve_crosses
from fastlogreg.features.encoding import Encoding
from fastlogreg.features.labels import TRUTHS, Classes, distinct_labels, word_of
from fastlogreg.features.samples import sample_rows, take_samples
from fastlogreg.jobs.examples import Data, Examples, Targets, targets_of
from fastlogreg.jobs.training.leaks import is_the_label
from fastlogreg.learning.feed import small_rows
from fastlogreg.learning.losses import LOGISTIC, Loss
from fastlogreg.model.model import Schema
from fastlogreg.options import AUTO, Run, Settings
from fastlogreg.sources.chunk import Chunk, peek
from fastlogreg.sources.frames import cell_text
from fastlogreg.sources.headers import fold, is_index
from fastlogreg.sources.paths import natural
from fastlogreg.sources.request import Request
from fastlogreg.sources.table import Table
from fastlogreg.system.voice import Voice


def new_schema(loss: Loss, settings: Settings, data: Data, classes: np.ndarray | None) -> Schema:
    """All of a schema but its encoding."""
    if loss is not LOGISTIC:
        for name in "positive", "class_weight", "impressions_column":
            if getattr(settings, name) is not None:
                raise OptionError(f"{name} is for logistic loss only")
    label = data.y if isinstance(data.y, str) else None
    schema = Schema(loss, settings, Classes.starting_with(settings.positive), label=label)
    schema.classes.is_sorted = label is None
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
    schema.label = targets.label
    declared = declared_roles(settings, header)
    schema.layout = (
        None if table.has_header else [n for n in header.names if n not in table.partitions]
    )
    if targets.label in declared and declared[targets.label].role != "ignored":
        raise OptionError(f"column {quoted(targets.label)} is the label, so it cannot be a feature")

    reasons = _never_features(table, settings, targets, declared)
    columns = [
        declared.get(name) or Column(name, "") for name in header.names if name not in reasons
    ]
    # By name, so that the order of a file's columns does not reach the last bits of the model.
    columns.sort(key=lambda column: natural(fold(column.name)))
    wanted = [*(column.name for column in columns), *targets.names]
    header.check_distinct(wanted)

    sampled, pieces = peek(table.pieces(wanted), sample_rows(len(columns)))
    if not sampled:
        raise DataError(f"{table.name}: there are no rows, only a header")
    features = _with_roles(columns, sampled, schema, data, voice)
    kept = {column.name for column in features}
    reasons |= {column.name: "label" for column in columns if column.name not in kept}
    if not features:
        raise DataError(f"{table.name}: no column is left to learn from; check --sep and --ignore")
    crosses = resolve_crosses(settings, header, features)
    schema.encoding = Encoding(features, crosses, settings.bits, [])
    schema.unused = reasons
    return Examples(table, schema, data, targets, voice, started=(wanted, pieces))


def _with_roles(
    columns: list[Column], sampled: list[Chunk], schema: Schema, data: Data, voice: Voice
) -> list[Column]:
    """The columns with what their samples show, but for any that turns out to be the label."""
    if not columns:
        return []
    numeric = [index for index, column in enumerate(columns) if column.role == "numeric"]
    modes = dict.fromkeys(numeric, numbers.PADDED_NUMBER)
    samples = take_samples(sampled, [column.name for column in columns], modes)
    features = []
    for column, sample in zip(columns, samples, strict=True):
        is_suspect = not column.role and (len(columns) > 1 or data.y_name == column.name)
        if not (is_suspect and is_the_label(column.name, sample, data, schema, voice)):
            features.append(roles.infer_column(column, sample, not schema.is_logistic, voice))
    return features


def _never_features(
    table: Table, settings: Settings, targets: Targets, declared: dict[str, Column]
) -> dict[str, str]:
    """The columns that are left out, and why."""
    named = (cross for cross in settings.crosses or () if cross != "all")
    crossed = {table.header.spelling(name) for cross in named for name in cross}
    reasons = {name: "index" for name in table.header.names if is_index(name)}
    reasons |= dict.fromkeys(table.partitions, "partition key")
    reasons = {name: reason for name, reason in reasons.items() if name not in crossed}
    reasons |= {name: role for role, name in targets._asdict().items() if name}
    reasons = {name: reason for name, reason in reasons.items() if name not in declared}
    return reasons | {name: "ignored" for name in declared if declared[name].role == "ignored"}


def is_short(examples: Examples) -> bool:
    """Whether only a crowd of crosses keeps a table from being small, and `auto` may choose."""
    settings, encoding = examples.schema.settings, examples.encoding
    is_auto = settings.holds_back_crosses and settings.epochs == settings.shuffle == AUTO
    singles = encoding.singles
    if not is_auto or len(encoding.crosses) <= singles or encoding.lists:
        return False
    most = small_rows(singles + len(encoding.terms) + 1)
    table = examples.walk.table
    if table.can_reopen:  # which spares holding the rows
        with table.reopened() as again:
            counts = (piece().rows for piece in again.pieces(encoding.names[:1]))
            return all(rows <= most for rows in itertools.accumulate(counts))
    first, examples.pieces = peek(examples.pieces, most + 1)
    return sum(chunk.rows for chunk in first) <= most
