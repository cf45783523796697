"""A model's definition once a request has changed it, with the roles that the new rows show."""

import copy
from dataclasses import replace

from fastlogreg.errors import OptionError, quoted
from fastlogreg.features.batches.data import Data
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.declared_roles import (
    ROLE_OPTIONS,
    declared_roles,
    matching,
    resolve_crosses,
)
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.features.featurizer import Examples
from fastlogreg.features.inference import ColumnInference, spared_columns
from fastlogreg.features.labels.targets import Targets
from fastlogreg.features.sparse_columns import own_features, with_all_pairs
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.headers import Header, fold
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.changes.change_request import ChangeRequest
from fastlogreg.training.changes.column_request import FEATURE_ROLES, NO_COLUMNS, columns_named

DROPPED = "dropped"  # why a column is no feature


def changed_spec(
    spec: ModelSpec,
    rows: int,
    request: ChangeRequest,
    data: Data,
    run: RunOptions,
    reporter: Reporter,
) -> tuple[ModelSpec, Examples]:
    """The definition of a model that has learned so many rows, and all of the data's rows by it."""
    if not request.changes_features:
        return spec, spec.examples(data, run, reporter)
    old, settings = spec.featurizer.as_table(), request.settings
    kept = [each for each in old.feature_spec.columns if each.name not in request.drop_columns]
    table = old.open(data.source, run, reporter, request.add_columns)
    added: list[Column] = []
    unused, started = old.unused | dict.fromkeys(request.drop_columns, DROPPED), None
    if request.add_columns:
        targets = Targets.of(data, settings, old.label).completed(table, data)
        if columns := _new_columns(old, kept, request, table, targets, reporter):
            inference = ColumnInference(table, data, spec.labels, targets, columns, kept)
            crossed = [name for cross in request.add_crosses if cross != "all" for name in cross]
            names = [column.name for column in columns]
            added, left_out, _ = inference.run(
                settings,
                {name for item in crossed for name in columns_named(item, names)},
                spec.loss.wants_linear_terms,
                reporter,
            )
            _report_left_out(left_out, request, reporter)
            folded = {fold(column.name) for column in added}
            unused = {name: why for name, why in unused.items() if fold(name) not in folded}
            unused, started = unused | left_out, inference.started

    before, columns = old.feature_spec, [*kept, *added]
    if not columns:
        raise OptionError(NO_COLUMNS)
    crosses = _crosses(before, columns, request, table)
    features = FeatureSpec(columns, crosses, before.bits, [], before.targets, before.first_slot)
    for index, column in enumerate(kept):
        if features.seeds[index] != before.seeds[before.index[column.name]]:
            raise OptionError(
                f"{quoted(column.name)} is hashed by whether another name differs from it only in "
                "case, so that one cannot come or go; train a new model"
            )
    layout = [name for name in table.header.names if name not in table.partitions]
    new = replace(old, feature_spec=features, unused=unused)
    new = replace(
        new, added=_first_rows(old, new, rows), layout=None if table.has_header else layout
    )
    examples = new.examples_in(table, data, spec.labels, settings, reporter, started=started)
    return replace(spec, featurizer=new), examples


def _new_columns(
    old: TableFeaturizer,
    kept: list[Column],
    request: ChangeRequest,
    table: Table,
    targets: Targets,
    reporter: Reporter,
) -> list[Column]:
    """The columns to add, with any roles from the options. No pattern brings back an unused one."""
    header, settings = table.header, request.settings
    present = [*header.names, *header.groups]
    options = {
        option: _only(getattr(settings, option), present) if option in FEATURE_ROLES else None
        for option in ROLE_OPTIONS
    }
    spared = spared_columns(table, [header.spelling(name) for name in targets.names])
    declared = own_features(table, reporter) | declared_roles(Settings.of(options), header, spared)
    unwanted = {
        own
        for item in [*old.unused, *(settings.ignore or ())]
        for own in columns_named(item, present)
    }
    known = {header.spelling(column.name) for column in kept}
    found: dict[str, Column] = {}
    for item in request.add_columns:
        own = header.spelling(item) if item in header else None
        for target, name in targets._asdict().items():
            if own and name and fold(name) == fold(own):
                raise OptionError(
                    f"column {quoted(own)} is the {target}, so it cannot be a feature"
                )
        if own in declared or own in header.names:
            names = [str(own)]
        else:
            names = [name for name in matching(header, item, spared) if name not in unwanted]
        found |= {name: declared.get(name) or Column(name, "") for name in names}
    return [copy.copy(column) for name, column in found.items() if name not in known]


def _only(option: list[str] | dict[str, object] | None, columns: list[str]) -> object:
    """A role option with only the items that stand for any of some columns."""
    items = [item for item in option or () if columns_named(item, columns)]
    return ({item: option[item] for item in items} if isinstance(option, dict) else items) or None


def _report_left_out(reasons: dict[str, str], request: ChangeRequest, reporter: Reporter) -> None:
    for name, why in reasons.items():
        said = f"column {quoted(name)} would be left out of a new model ({why})"
        if fold(name) in map(fold, request.add_columns):
            raise OptionError(f"{said}; to add it anyway, give it a role, as with --categorical")
        reporter.note(f"{said}, so it is not added")


def _crosses(
    old: FeatureSpec, columns: list[Column], request: ChangeRequest, table: Table
) -> list[list[str]]:
    """The old crosses that stay, those asked for, and those that patterns give a new column."""
    names = {column.name for column in columns}
    header = Header("the model", [column.name for column in columns])

    def resolved(settings: Settings) -> list[list[str]]:
        crosses = [
            cross if cross == "all" else [_as_pattern(item, header) for item in cross]
            for cross in settings.crosses or ()
        ]
        return resolve_crosses(
            with_all_pairs(replace(settings, crosses=crosses), table), header, columns
        )

    standing = [
        cross
        for cross in request.settings.crosses or ()
        if cross == "all"
        or (
            all(columns_named(item, names) for item in cross)
            and any(own not in old.index for item in cross for own in columns_named(item, names))
        )
    ]
    crosses = [
        *(cross for cross in old.crosses if names.issuperset(cross)),
        *resolved(replace(request.settings, crosses=list(request.add_crosses))),
        *(
            cross
            for cross in resolved(replace(request.settings, crosses=standing))
            if not old.index.keys() >= set(cross)
        ),
    ]
    gone = set(map(tuple, request.drop_crosses))
    return [list(cross) for cross in dict.fromkeys(map(tuple, crosses)) if cross not in gone]


def _as_pattern(item: str, header: Header) -> str:
    """A struct's name as the pattern of its fields, by which alone a model knows it."""
    is_struct = item not in header and any(
        fold(name).startswith(f"{fold(item)}.") for name in header.names
    )
    return f"{item}.*" if is_struct else item


def _first_rows(old: TableFeaturizer, new: TableFeaturizer, rows: int) -> dict[str, int]:
    """`TableFeaturizer.added`, where whatever is new starts after so many rows."""
    before, spec = old.feature_spec, new.feature_spec
    renewed = {column.name for column in spec.columns if column not in before.columns}
    titles = set(old.column_groups().titles)
    for feature in spec.features:
        if any(spec.columns[column].name in renewed for column, _ in feature):
            titles.discard(spec.title(feature))
    titles -= renewed
    firsts = {
        title: old.added.get(title, 0) if title in titles else rows
        for title in new.column_groups().titles
    }
    return {title: first for title, first in firsts.items() if first}
