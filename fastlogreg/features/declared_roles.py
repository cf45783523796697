"""The roles and crosses that the options name."""

import itertools
import math
from collections.abc import Sequence

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.columns import Column
from fastlogreg.io.headers import Header
from fastlogreg.options import Settings, spelled

ROLE_OPTIONS = {
    "categorical": "text",
    "numeric": "numeric",
    "ordinal": "ordinal",
    "multi_valued": "list",
    "time_format": "time",
    "ignore": "ignored",
}


def declared_roles(settings: Settings, header: Header) -> dict[str, Column]:
    """The columns that options name, under the header's spelling."""
    declared: dict[str, Column] = {}
    named_by: dict[str, str] = {}
    for option, role in ROLE_OPTIONS.items():
        given = getattr(settings, option) or []
        for name in given:
            spelling = header.spelling(name)
            if named_by.setdefault(spelling, option) != option:
                both = f"{spelled(named_by[spelling])} and {spelled(option)}"
                raise OptionError(f"column {quoted(name)} is named by both {both}")
            column = declared[spelling] = Column(spelling, role)
            if role == "ordinal":
                column.levels = given[name]
                if len(set(column.levels)) < max(len(column.levels), 2):
                    raise OptionError(f"--ordinal {name} needs two or more different levels")
            elif isinstance(given, dict):
                column.format = given[name]
    return declared


def resolve_crosses(settings: Settings, header: Header, columns: list[Column]) -> list[list[str]]:
    """The column names of each cross that the options ask for."""
    roles = {column.name: column.role for column in columns}
    crosses: list[Sequence[str]] = []
    for cross in settings.crosses or []:
        if cross == "all":
            single = sorted(name for name, role in roles.items() if role != "list")
            if math.comb(len(single), 2) > limits.MAX_FEATURES:
                raise DataError(
                    f"all pairs of {len(single):,} columns pass the limit of "
                    f"{limits.MAX_FEATURES:,} features a row; name the crosses that matter"
                )
            crosses += itertools.combinations(single, 2)
            continue
        names = sorted({header.spelling(name) for name in cross})
        if unused := [name for name in names if name not in roles]:
            raise OptionError(
                f"column {quoted(unused[0])} is not a feature, so it cannot be crossed"
            )
        if len(names) < 2 or sum(roles[name] == "list" for name in names) > 1:
            raise OptionError(f"--cross {':'.join(cross)} needs two columns, and at most one list")
        crosses.append(names)
    return [list(cross) for cross in dict.fromkeys(map(tuple, crosses))]
