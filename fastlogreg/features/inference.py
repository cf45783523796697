"""The featurizer of a new model, from the options and the first rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.batches.data import Data
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.declared_roles import (
    crossed_names,
    declared_roles,
    matching,
    named_columns,
    resolve_crosses,
)
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.examples import TableExamples
from fastlogreg.features.featurizer import Examples, Featurizer
from fastlogreg.features.labels.base import Labels
from fastlogreg.features.labels.class_labels import ClassLabels
from fastlogreg.features.labels.targets import Targets
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer, is_libsvm
from fastlogreg.features.roles import roles, scales
from fastlogreg.features.sparse_columns import own_features, with_all_pairs
from fastlogreg.features.survey.leaks import STRONG_EVIDENCE, LabelReader, Leak
from fastlogreg.features.survey.row_sets import Lookahead
from fastlogreg.features.survey.survey import ColumnSurvey, Finding
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.chunk import ChunkTask
from fastlogreg.io.formats import is_table
from fastlogreg.io.headers import fold, is_index
from fastlogreg.io.paths import natural
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter

MOST_PAIRED_CLASSES = 256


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
    if isinstance(labels, ClassLabels) and not settings.multiclass:
        labels.check_not_continuous()
    if not is_table(data.source):
        return MatrixFeaturizer.fit(data, labels, settings, run)
    targets = Targets.of(data, settings, None)
    named, fewest = named_columns(settings), settings.min_name_count
    table = Table(data.source, ReadRequest(run, targets.names, named=named, min_name_count=fewest))
    if is_libsvm(table):
        from fastlogreg.features.libsvm_examples import fit_libsvm

        return fit_libsvm(table, data, labels, settings, reporter)
    table.find_all_columns()
    header, settings = table.header, with_all_pairs(settings, table)
    targets = Targets(*(name and header.spelling(name) for name in targets.completed(table, data)))
    declared = declared_roles(settings, header, spared_columns(table, targets.names))
    for target, name in ("label", targets.label), ("offset", targets.offset):
        if name in declared and declared[name].role != "ignored":
            raise OptionError(f"column {quoted(name)} is the {target}, so it cannot be a feature")

    spared = spared_columns(table, ())
    crossed = {own for name in crossed_names(settings) for own in matching(header, name, spared)}
    unused = _never_features(table, targets, declared, crossed)
    whole = [name for name in header.groups if name in declared and name not in header.names]
    inside = {name for group in whole for name in header.leaves(group) if name not in declared}
    names = [name for name in [*header.names, *whole] if name not in inside and name not in unused]
    declared = own_features(table, reporter) | declared
    columns = [declared.get(name) or Column(name, "") for name in names]
    inference = ColumnInference(table, data, labels, targets, columns)
    features, left_out, amounts = inference.run(settings, crossed, is_regression, reporter)
    if not features:
        raise DataError(f"{table.name}: no column is left to learn from; check --sep and --ignore")
    crosses = resolve_crosses(settings, header, features)
    copies = [name for name, reason in left_out.items() if reason == Leak.COPY.value]
    copies.sort(key=lambda name: fold(name) != fold(data.y_name or ""))
    featurizer = TableFeaturizer(
        FeatureSpec(features, crosses, settings.bits, [], amounts),
        label=targets.label or next(iter(copies), None),
        layout=None if table.has_header else [n for n in header.names if n not in table.partitions],
        unused=unused | left_out,
        offset_column=settings.offset_column,
    )
    examples = TableExamples(
        table, featurizer.feature_spec, data, labels, targets, reporter, started=inference.started
    )
    return featurizer, examples


class ColumnInference:
    """Works out the roles of some columns, from a table's first rows."""

    def __init__(
        self,
        table: Table,
        data: Data,
        labels: Labels,
        targets: Targets,
        columns: list[Column],
        known: Sequence[Column] = (),
    ) -> None:
        """`known` are the columns that a model has already. They are read too, and not changed."""
        self.table, self.data, self.labels, self.targets = table, data, labels, targets
        # By name, so that the order of a file's columns does not reach the last bits of the model.
        self.columns = sorted(columns, key=lambda column: (natural(fold(column.name)), column.name))
        self.known, features = known, [*self.columns, *known]
        self.wanted = [*(column.name for column in features), *targets.names]
        # Namespaces keep their case.
        table.header.check_distinct(() if table.sparse_layout else self.wanted)
        self.ahead = Lookahead(table, self.wanted, features)

    @property
    def started(self) -> tuple[list[str], Iterator[ChunkTask]]:
        """The columns that are being read, and all of the table's rows."""
        return self.wanted, self.ahead.chunk_tasks

    def run(
        self, settings: Settings, crossed: set[str], is_regression: bool, reporter: Reporter
    ) -> tuple[list[Column], dict[str, str], list[Column]]:
        """The feature columns; why each other column is left out; and the numeric targets."""
        table, targets, width = self.table, self.targets, len(self.columns) + len(self.known)
        if not (first := self.ahead.first()).chunks:
            raise DataError(f"{table.name}: there are no rows, only a header")
        label_place = width if targets.label else None
        reader = LabelReader(self.data, self.labels, label_place, bool(targets.impressions))
        survey = ColumnSurvey(self.ahead, first, self.columns, crossed, reader)
        findings = survey.run(table.reopened if table.can_read_again else None)
        left_out = _left_out(findings, width, self.data.y_name)
        sampled = [(f.column, f.sample) for f in findings if f.column.name not in left_out]
        if not sampled:
            return [], left_out, []
        for name in (each.column.name for each in findings if each.evidence >= STRONG_EVIDENCE):
            if name not in left_out and width - len(left_out) > 1:  # in too few rows to be sure
                reporter.warn(
                    f"column {quoted(name)} gives the label away; if it is not known in advance, "
                    "name it in --ignore"
                )
        amounts = {
            width + at: own
            for at, own in targets.amounts(self.labels).items()
            if not at or own.name not in table.optional
        }
        numbers = amounts | {  # all of which may show the table's decimal mark
            at: replace(own)
            for at, own in enumerate(self.known, len(self.columns))
            if own.role in ("whole", "real", "numeric")
        }
        others = list(zip(numbers.values(), first.samples(list(numbers)), strict=True))
        roles.infer_columns(sampled, others, settings.decimal, is_regression, reporter)
        features = [column for column, _ in sampled]
        if isinstance(self.labels, ClassLabels):
            _adapt_to_classes(features, len(np.unique(reader.read(first))))
        for column in features if settings.interactions else ():
            column.binned = column.role in ("numeric", "ordinal", "vector")
        return features, left_out, list(amounts.values())


def _adapt_to_classes(features: list[Column], n_classes: int) -> None:
    """Add trends and drop word pairs, since each feature costs a weight for every class."""
    for column in features:
        column.trend |= column.role == "whole" and scales.has_short_tail(column)
        column.word_pairs &= n_classes <= MOST_PAIRED_CLASSES


def _left_out(findings: list[Finding], n_columns: int, y_name: str | None) -> dict[str, str]:
    """The row ids and then the leaks, and why; but neither kind if nothing else would be left."""
    ids = {each.column.name: "row id" for each in findings if each.is_row_id}
    leaks = {each.column.name: each.leak.value for each in findings if each.leak}
    for reasons in ids | leaks, ids:
        if len(reasons) < n_columns or y_name in reasons.keys() & leaks.keys():
            return reasons
    return {}


def spared_columns(table: Table, targets: Iterable[str]) -> set[str]:
    """The columns that an option must name in full, since no pattern matches them."""
    return {*targets, *table.optional, *table.partitions, *filter(is_index, table.header.names)}


def _never_features(
    table: Table, targets: Targets, declared: dict[str, Column], crossed: set[str]
) -> dict[str, str]:
    """The columns that are left out, and why."""
    reasons = {name: "index" for name in table.header.names if is_index(name)}
    reasons |= dict.fromkeys(table.partitions, "partition key")
    reasons = {name: reason for name, reason in reasons.items() if name not in crossed}
    reasons |= {name: name for name in table.header.names if name in table.optional}
    reasons |= {name: role for role, name in targets._asdict().items() if name}
    reasons = {name: reason for name, reason in reasons.items() if name not in declared}
    return reasons | {name: "ignored" for name in declared if declared[name].role == "ignored"}
