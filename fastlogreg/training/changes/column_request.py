"""Which columns and crosses the options of a resumed run add and drop."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from fastlogreg.errors import OptionError, listed, quoted, suggestion
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.declared_roles import ROLE_OPTIONS
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.headers import fold
from fastlogreg.io.sparse.layout import OTHER
from fastlogreg.options import RunOptions, flag_of, spelled
from fastlogreg.state.change import DROP_CROSS
from fastlogreg.state.log import TrainingLog

COLUMN_OPTIONS = *ROLE_OPTIONS, "crosses"
FEATURE_ROLES = [option for option in ROLE_OPTIONS if option != "ignore"]
NO_COLUMNS = "no column would be left to learn from; train a new model"
CHANGE_HINT = "leave it out, or apply it with --change (change=True)"

Cross = str | list[str]  # 'all', or a name or pattern for each column
# An option for columns: each name, pattern or cross, with its value if the option has values.
Items = dict[str | tuple[str, ...], object]


def columns_named(item: str, names: Iterable[str]) -> list[str]:
    """Those of some columns that a name, a struct's name or a pattern stands for."""
    names, key = list(names), fold(item)
    if item in names:
        return [item]
    return [name for name in names if fold(name) == key] or [
        name for name in names if fold(name).startswith(f"{key}.") or fnmatchcase(fold(name), key)
    ]


class ColumnRequest:
    """Works out which columns and crosses come and go, and the options that then describe them.

    Asking for what is already so changes nothing, so a job can be retried or keep its flags.
    """

    def __init__(
        self,
        featurizer: TableFeaturizer,
        log: TrainingLog,
        stored: Mapping[str, object],
        asked: Mapping[str, object],
        run: RunOptions,
    ) -> None:
        self.featurizer, self.log, self.run = featurizer, log, run
        self.columns = {column.name: column for column in featurizer.feature_spec.columns}
        self.crosses = featurizer.feature_spec.crosses
        self.items = {option: _items(stored[option]) for option in COLUMN_OPTIONS}
        self.new = {
            option: {
                item: value
                for item, value in _items(asked[option]).items()
                if (item, value) not in self.items[option].items()
            }
            for option in COLUMN_OPTIONS
        }
        self.add_columns = list(run.add_columns or ())
        self.drop_columns: list[str] = []
        self.add_crosses: list[Cross] = []
        self.drop_crosses: list[list[str]] = []
        gone = self._drop()
        self._drop_crosses()
        if self.items["crosses"] and not asked["crosses"]:
            raise OptionError(
                f"{spelled('crosses')} None conflicts with the model, which has "
                f"{stored['crosses']!r}; to drop one, give {spelled('drop_crosses')}"
            )
        self._add_crosses()
        crossed = (name for cross in self.add_crosses if cross != "all" for name in cross)
        if both := {*map(fold, gone)} & {*map(fold, [*self.add_columns, *crossed])}:
            raise OptionError(f"column {quoted(min(both))} is both added and dropped")
        self._add_roles()

    def changes(self) -> dict[str, Sequence]:
        """The four lists of a `ChangeRequest`."""
        # A checkpoint's run has found what its patterns stand for.
        known = [name for name in self.columns if name not in self.drop_columns]
        add_columns = [
            item
            for item in dict.fromkeys(self.add_columns)
            if item not in known and not (self.log.unfinished and columns_named(item, known))
        ]
        if not known and not add_columns:
            raise OptionError(NO_COLUMNS)
        return {
            "add_columns": add_columns,
            "drop_columns": list(dict.fromkeys(self.drop_columns)),
            "add_crosses": self.add_crosses,
            "drop_crosses": self.drop_crosses,
        }

    def options(self) -> dict[str, object]:
        """The model's options for columns, once it is changed."""
        return {option: _option(items) for option, items in self.items.items()}

    def _drop(self) -> list[str]:
        """Work out the columns to drop. Returns their names, and those dropped earlier."""
        run, gone = self.run, list(self.run.drop_columns or ())
        for item in gone:
            self._check_droppable(item)
        self._forget(["ignore"], self.add_columns)
        for item in map(str, self.new["ignore"]):
            own = columns_named(item, self.columns)
            if OTHER in self.columns:  # which would go on learning it
                self._check_droppable(item)
            kept = [name for name in own if not any(columns_named(each, [name]) for each in gone)]
            if kept:
                problem = f"conflicts with the model, which learns {quoted(kept[0])}"
                require_change(run, f"--ignore {item} {problem}", f"--drop-column {item}")
            gone += own
        self.items["ignore"] |= self.new["ignore"]
        self.drop_columns += [name for item in gone for name in columns_named(item, self.columns)]
        gone += [name for item in gone for name in columns_named(item, self.featurizer.unused)]
        self._forget([*FEATURE_ROLES, "crosses"], gone + self.drop_columns)
        return gone + self.drop_columns

    def _drop_crosses(self) -> None:
        earlier = [each.name.split(":") for each in self.log.changes if each.action == DROP_CROSS]
        for cross in self.run.drop_crosses or ():
            own_crosses = _crosses_named(cross, self.crosses)
            if not (own_crosses or _crosses_named(cross, earlier) or cross == "all"):
                titles = listed([":".join(each) for each in self.crosses], 8) or "none"
                raise OptionError(f"the model has no cross {':'.join(cross)}; it has {titles}")
            self.drop_crosses += own_crosses
            for items in self.items["crosses"], self.new["crosses"]:
                for key in [each for each in items if _crosses_named(cross, [list(each)])]:
                    del items[key]

    def _check_droppable(self, item: str) -> None:
        if columns_named(item, self.columns):
            return
        unused = self.featurizer.unused
        if not (found := columns_named(item, unused)):
            if OTHER in self.columns:
                hint = f"if it is learned in {OTHER}, give it one with --add-column first"
            elif ":" in item:
                hint = "a cross goes with --drop-cross"
            else:
                hint = suggestion(item, self.columns)
            raise OptionError(f"the model has no column {quoted(item)}; {hint}")
        if (why := unused[found[0]]) in ("label", "weight", "impressions", "offset"):
            raise OptionError(f"column {quoted(item)} is the model's {why}, which it cannot drop")

    def _add_crosses(self) -> None:
        own = _items(self.run.add_crosses)
        for item in self.new["crosses"] | own:
            cross = list(item) if isinstance(item, tuple) else item
            if item in self.items["crosses"] or self._has_cross(cross):
                continue
            if item not in own:
                title = cross if cross == "all" else ":".join(cross)
                problem = f"--cross (crosses) {title} conflicts with the model, which lacks it"
                require_change(self.run, problem, f"--add-cross {title}")
            self.add_crosses.append(cross)
            self.items["crosses"][item] = None
            if cross != "all":
                lacking = [name for name in cross if not columns_named(name, self.columns)]
                self.add_columns += lacking

    def _has_cross(self, cross: Cross) -> bool:
        """Whether a cross stands for exactly one, and the model has that."""
        choices = [] if cross == "all" else [columns_named(name, self.columns) for name in cross]
        return all(len(own) == 1 for own in choices) and any(
            sorted(each) == sorted(own[0] for own in choices) for each in self.crosses
        )

    def _add_roles(self) -> None:
        new = {option: self.new[option].copy() for option in FEATURE_ROLES}
        taken: dict[str, Items] = {option: {} for option in new}
        for option, items in new.items():
            for item, value in items.items():
                own, said = columns_named(str(item), self.columns), f"{spelled(option)} {item}"
                others = [name for name in own if not _has_role(self.columns[name], option, value)]
                if others:
                    role = self.featurizer.role_descriptions()[others[0]]
                    problem = f"{said} conflicts with the model, which reads {quoted(others[0])}"
                    require_change(self.run, f"{problem} as {role}")
                    self._forget(FEATURE_ROLES, others)
                    self.drop_columns += others
                    self.add_columns += others
                elif not own and not _overlaps(str(item), self.add_columns):
                    problem = f"{said} conflicts with the model, which lacks that column"
                    require_change(self.run, problem, f"{flag_of(option)} with --add-column {item}")
                    self.add_columns.append(str(item))
                if others or self.add_columns:
                    taken[option][item] = value
        for option, items in taken.items():
            self.items[option] |= items
        self._forget(["ignore"], self.add_columns)

    def _forget(self, options: Iterable[str], names: Collection[str]) -> None:
        """Take the mentions of some columns out of some options, stored and given alike."""
        folded = set(map(fold, names))
        for option in options:
            for items in self.items[option], self.new[option]:
                for item in list(items):
                    if folded & set(map(fold, item if isinstance(item, tuple) else [item])):
                        del items[item]


def require_change(run: RunOptions, problem: str, other_way: str = "") -> None:
    """Refuse a conflict with the model unless the run has --change."""
    if not run.change:
        raise OptionError(f"{problem}; {CHANGE_HINT}" + f", or use {other_way}" * bool(other_way))


def _has_role(column: Column, option: str, value: object) -> bool:
    """Whether a column is read as an option would have it, with this value for it."""
    also = {"categorical": "flag", "multi_valued": "weighted"}.get(option)
    own = {"ordinal": column.levels, "weighted": column.mark}.get(option, column.format)
    return column.role in (ROLE_OPTIONS[option], also) and value in (None, own)


def _overlaps(item: str, others: Sequence[str]) -> bool:
    """Whether a name or pattern may stand for the same column as one of some others."""
    return any(columns_named(item, [other]) or columns_named(other, [item]) for other in others)


def _crosses_named(cross: Cross, crosses: Iterable[list[str]]) -> list[list[str]]:
    def matches(own: Sequence[str]) -> bool:
        return all(columns_named(item, [name]) for item, name in zip(cross, own, strict=True))

    return [
        own
        for own in crosses
        if cross == "all"
        or (len(own) == len(cross) and any(map(matches, itertools.permutations(own))))
    ]


def _items(value: object) -> Items:
    if isinstance(value, dict):
        return dict(value)
    listed = value if isinstance(value, list) else []
    return dict.fromkeys(tuple(item) if isinstance(item, list) else item for item in listed)


def _option(items: Items) -> object:
    """The inverse of `_items`."""
    if any(value is not None for value in items.values()):
        return items
    return [list(item) if isinstance(item, tuple) else item for item in items] or None
