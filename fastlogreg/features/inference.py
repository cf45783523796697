"""The featurizer of a new model, from the options and the first rows."""

from typing import NamedTuple

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import roles
from fastlogreg.features.columns import Column
from fastlogreg.features.data import Data
from fastlogreg.features.declared_roles import declared_roles, resolve_crosses
from fastlogreg.features.examples import TableExamples, Targets
from fastlogreg.features.featurizer import Examples, Featurizer
from fastlogreg.features.labels import Labels
from fastlogreg.features.leaks import Leak, find_leak
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer
from fastlogreg.features.samples import Sample, Sampler
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.formats import is_table
from fastlogreg.io.headers import fold, is_index
from fastlogreg.io.paths import natural
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter


class _Candidates(NamedTuple):
    features: list[tuple[Column, Sample]]
    leaks: dict[str, Leak]


def infer_featurizer(
    data: Data,
    labels: Labels,
    settings: Settings,
    run: RunOptions,
    reporter: Reporter,
    is_regression: bool,
) -> tuple[Featurizer, Examples]:
    """The featurizer that suits some training data, and all of that data's rows.

    In a regression, every number column gets a linear term that follows its whole range.
    """
    if not is_table(data.source):
        return MatrixFeaturizer.fit(data, labels, settings, run)
    targets = Targets.of(data, settings, None)
    table = Table(data.source, ReadRequest(run, targets.names))
    header = table.header
    targets = Targets(*(name and header.spelling(name) for name in targets))
    declared = declared_roles(settings, header)
    if targets.label in declared and declared[targets.label].role != "ignored":
        raise OptionError(f"column {quoted(targets.label)} is the label, so it cannot be a feature")

    unused = _never_features(table, settings, targets, declared)
    columns = [
        declared.get(name) or Column(name, "") for name in header.names if name not in unused
    ]
    # By name, so that the order of a file's columns does not reach the last bits of the model.
    columns.sort(key=lambda column: natural(fold(column.name)))
    wanted = [*(column.name for column in columns), *targets.names]
    header.check_distinct(wanted)

    sampler = Sampler(table.chunk_tasks(wanted), wanted, len(columns))
    if not sampler.first:
        raise DataError(f"{table.name}: there are no rows, only a header")
    sampled, leaks = _without_leaks(columns, sampler.take(range(len(columns))), data, reporter)
    if not sampled:
        raise DataError(f"{table.name}: no column is left to learn from; check --sep and --ignore")
    sampler.past_constant_starts(sampled)
    amounts = targets.amounts(labels)
    amount_samples = sampler.take([len(columns) + place for place in amounts])
    sampled_amounts = list(zip(amounts.values(), amount_samples, strict=True))
    roles.infer_columns(sampled, sampled_amounts, settings.decimal, is_regression, reporter)

    features = [column for column, _ in sampled]
    crosses = resolve_crosses(settings, header, features)
    copies = [name for name, leak in leaks.items() if leak is Leak.COPY]
    copies.sort(key=lambda name: fold(name) != fold(data.y_name or ""))
    featurizer = TableFeaturizer(
        FeatureSpec(features, crosses, settings.bits, [], list(amounts.values())),
        label=targets.label or next(iter(copies), None),
        layout=None if table.has_header else [n for n in header.names if n not in table.partitions],
        unused=unused | dict.fromkeys(leaks, "label"),
    )
    started = wanted, sampler.chunk_tasks
    examples = TableExamples(
        table, featurizer.feature_spec, data, labels, targets, reporter, started=started
    )
    return featurizer, examples


def _without_leaks(
    columns: list[Column], samples: list[Sample], data: Data, reporter: Reporter
) -> _Candidates:
    """The columns with their samples; and apart, any that turns out to be the label."""
    found = _Candidates([], {})
    for column, sample in zip(columns, samples, strict=True):
        is_suspect = not column.role and (len(columns) > 1 or data.y_name == column.name)
        if is_suspect and (leak := find_leak(column.name, sample, data, reporter)):
            found.leaks[column.name] = leak
        else:
            found.features.append((column, sample))
    return found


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
