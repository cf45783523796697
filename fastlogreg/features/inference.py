"""The schema of a new model, from the options and the first rows."""

import itertools

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import numbers, roles
from fastlogreg.features.columns import Column
from fastlogreg.features.declared_roles import declared_roles, resolve_crosses
from fastlogreg.features.examples import Data, Examples, Targets, targets_of
from fastlogreg.features.labels import TRUTHS, Classes, distinct_labels, word_of
from fastlogreg.features.leaks import is_the_label
from fastlogreg.features.samples import sample_rows, take_samples
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.io.chunk import Chunk, peek
from fastlogreg.io.frames import cell_text
from fastlogreg.io.headers import fold, is_index
from fastlogreg.io.paths import natural
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.models.losses import LOGISTIC, Loss
from fastlogreg.models.model import ModelSpec
from fastlogreg.options import AUTO, RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training.loader import small_rows


def new_schema(loss: Loss, settings: Settings, data: Data, classes: np.ndarray | None) -> ModelSpec:
    """All of a schema but its encoding."""
    if loss is not LOGISTIC:
        for name in "positive", "class_weight", "impressions_column":
            if getattr(settings, name) is not None:
                raise OptionError(f"{name} is for logistic loss only")
    label = data.y if isinstance(data.y, str) else None
    spec = ModelSpec(loss, settings, Classes.starting_with(settings.positive), label=label)
    spec.classes.is_sorted = label is None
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
            spec.classes = Classes.of_two(*values)
        elif values and word_of(cell_text(values[0])) not in TRUTHS:
            raise DataError(f"y has only one class, {quoted(values[0])}; pass both as classes=")
    return spec


def first_examples(spec: ModelSpec, data: Data, run: RunOptions, reporter: Reporter) -> Examples:
    """Open the training table, and give the schema its encoding."""
    settings, targets = spec.settings, targets_of(spec, data)
    table = Table(data.source, ReadRequest(run, targets.names))
    header = table.header
    targets = Targets(*(name and header.spelling(name) for name in targets))
    spec.label = targets.label
    declared = declared_roles(settings, header)
    spec.layout = (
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

    sampled, chunk_tasks = peek(table.chunk_tasks(wanted), sample_rows(len(columns)))
    if not sampled:
        raise DataError(f"{table.name}: there are no rows, only a header")
    features = _with_roles(columns, sampled, spec, data, reporter)
    kept = {column.name for column in features}
    reasons |= {column.name: "label" for column in columns if column.name not in kept}
    if not features:
        raise DataError(f"{table.name}: no column is left to learn from; check --sep and --ignore")
    crosses = resolve_crosses(settings, header, features)
    spec.feature_spec = FeatureSpec(features, crosses, settings.bits, [])
    spec.unused = reasons
    return Examples(table, spec, data, targets, reporter, started=(wanted, chunk_tasks))


def _with_roles(
    columns: list[Column], sampled: list[Chunk], spec: ModelSpec, data: Data, reporter: Reporter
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
        if not (is_suspect and is_the_label(column.name, sample, data, spec, reporter)):
            features.append(roles.infer_column(column, sample, not spec.is_logistic, reporter))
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
    settings, feature_spec = examples.spec.settings, examples.feature_spec
    is_auto = settings.holds_back_crosses and settings.epochs == settings.shuffle == AUTO
    singles = feature_spec.singles
    if not is_auto or len(feature_spec.crosses) <= singles or feature_spec.lists:
        return False
    most = small_rows(singles + len(feature_spec.terms) + 1)
    table = examples.scan.table
    if table.can_reopen:  # which spares holding the rows
        with table.reopened() as again:
            counts = (task().rows for task in again.chunk_tasks(feature_spec.names[:1]))
            return all(rows <= most for rows in itertools.accumulate(counts))
    first, examples.chunk_tasks = peek(examples.chunk_tasks, most + 1)
    return sum(chunk.rows for chunk in first) <= most
