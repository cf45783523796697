"""The roles and crosses that the options name."""

import itertools
import math
from collections.abc import Collection, Sequence, Set
from fnmatch import fnmatchcase

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.cells.columns import LIST_ROLES, Column
from fastlogreg.io.headers import Header, fold
from fastlogreg.options import Settings, spelled

ROLE_OPTIONS = {
    "categorical": "text",
    "numeric": "numeric",
    "ordinal": "ordinal",
    "multi_valued": "list",
    "weighted": "weighted",
    "words": "words",
    "time_format": "time",
    "ignore": "ignored",
}
LIST_OPTIONS = {"multi_valued", "weighted"}  # which may name the same column
WILDCARDS = frozenset("*?[")


def matching(header: Header, name: str, spared: Collection[str] = ()) -> list[str]:
    """The columns that a name in an option stands for: its own, or those that match a pattern.

    A struct's name is a pattern for its fields. A column's name is never a pattern, and a pattern
    never matches the `spared` columns.
    """
    if not _is_pattern(header, name):
        return [header.spelling(name)]
    if name in header:
        found = header.leaves(name)
    else:
        found = [own for own in header.names if fnmatchcase(fold(own), fold(name))]
    if not (found := [own for own in found if own not in spared]):
        raise DataError(f"{header.source}: no column matches {quoted(name)}")
    return found


def _is_pattern(header: Header, name: str) -> bool:
    if name in header:
        return header.spelling(name) in header.groups
    return not WILDCARDS.isdisjoint(name)


def crossed_names(settings: Settings) -> list[str]:
    """The names and patterns in the crosses."""
    return [name for cross in settings.crosses or () if cross != "all" for name in cross]


def named_columns(settings: Settings) -> list[str]:
    """The names and patterns that the options use for columns."""
    with_roles = [name for option in ROLE_OPTIONS for name in getattr(settings, option) or []]
    return with_roles + crossed_names(settings)


def declared_roles(
    settings: Settings, header: Header, spared: Collection[str] = ()
) -> dict[str, Column]:
    """The columns that options name, under the header's spelling. Names overrule patterns."""
    claims: dict[str, dict[bool, dict[str, str]]] = {}  # by column, by pattern or not, by option
    for option in ROLE_OPTIONS:
        for name in getattr(settings, option) or []:
            is_whole = name in header and name in (settings.weighted or ())  # a struct too
            for own in [header.spelling(name)] if is_whole else matching(header, name, spared):
                by_kind = claims.setdefault(own, {True: {}, False: {}})
                by_kind[not is_whole and _is_pattern(header, name)][option] = name
    return {own: _column(own, settings, *by_kind.values()) for own, by_kind in claims.items()}


def _column(
    name: str, settings: Settings, patterns: dict[str, str], names: dict[str, str]
) -> Column:
    """A column from the options that claim it, each with what it wrote for the column."""
    claims = patterns | names
    if claims.keys() != LIST_OPTIONS:
        claims = names or patterns
    if len(claims) > 1 and claims.keys() != LIST_OPTIONS:
        both = " and ".join(map(spelled, list(claims)[:2]))
        raise OptionError(f"column {quoted(name)} is named by both {both}")
    column = Column(name, "weighted" if "weighted" in claims else ROLE_OPTIONS[next(iter(claims))])
    for option, written in claims.items():
        given = getattr(settings, option)
        if option == "ordinal":
            column.levels = given[written]
            if len(set(column.levels)) < max(len(column.levels), 2):
                raise OptionError(f"--ordinal {written} needs two or more different levels")
        elif option == "weighted":
            column.mark = given[written]
        elif isinstance(given, dict):
            column.format = given[written]
    if column.mark and column.mark == column.format:
        raise OptionError(f"--weighted and --multi-valued need different marks for {quoted(name)}")
    return column


def _crossable(header: Header, name: str, features: Set[str]) -> list[str]:
    if name in header and header.spelling(name) in features:  # as a weighted struct is, whole
        return [header.spelling(name)]
    return matching(header, name, set(header.names) - features)


def resolve_crosses(settings: Settings, header: Header, columns: list[Column]) -> list[list[str]]:
    """The column names of each cross that the options ask for."""
    roles = {column.name: column.role for column in columns}
    crosses: list[Sequence[str]] = []
    for cross in settings.crosses or []:
        if cross == "all":
            single = sorted(name for name, role in roles.items() if role not in LIST_ROLES)
            if math.comb(len(single), 2) > limits.MAX_FEATURES:
                raise DataError(
                    f"all pairs of {len(single):,} columns pass the limit of "
                    f"{limits.MAX_FEATURES:,} features a row; name the crosses that matter"
                )
            crosses += itertools.combinations(single, 2)
            continue
        choices = [_crossable(header, name, roles.keys()) for name in cross]
        if math.prod(map(len, choices)) > limits.MAX_FEATURES:
            raise DataError(
                f"--cross {':'.join(cross)} passes the limit of {limits.MAX_FEATURES:,} features "
                "a row; name the crosses that matter"
            )
        if unused := [name for names in choices for name in names if name not in roles]:
            raise OptionError(
                f"column {quoted(unused[0])} is not a feature, so it cannot be crossed"
            )
        own = [
            sorted(names) for names in itertools.product(*choices) if len(set(names)) == len(cross)
        ]
        if not own:
            raise OptionError(f"--cross {':'.join(cross)} needs different columns")
        crosses += own
    return [list(cross) for cross in dict.fromkeys(map(tuple, crosses))]
