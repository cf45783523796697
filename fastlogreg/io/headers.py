"""Matching columns by name, whatever their order, letter case and stray spaces."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from fastlogreg import limits
from fastlogreg.errors import DataError, MissingColumnError, quoted, suggestion

PANDAS_INDEX = re.compile(r"unnamed: 0(\.\d+)?|__index_level_\d+__")


def fold(name: str) -> str:
    """A name without its letter case and surrounding spaces, for comparing."""
    return name.strip(" \t\r\n\ufeff\xa0").casefold()


def is_index(name: str) -> bool:
    """Whether a column is pandas' index or R's row names, which are no feature."""
    return PANDAS_INDEX.fullmatch(fold(name)) is not None


class Header:
    """The column names of one input. Empty ones are named as pandas names them.

    The names of `groups`, which are structs, are not listed in `names` but are found too.
    """

    def __init__(
        self, source: str, names: Iterable[str], groups: Mapping[str, list[str]] | None = None
    ) -> None:
        self.source = source
        self.set_names(names, groups or {})

    def set_names(self, names: Iterable[str], groups: Mapping[str, list[str]]) -> None:
        """Replace the columns."""
        source, self.groups = self.source, groups
        self.names = [name.strip() or f"Unnamed: {index}" for index, name in enumerate(names)]
        if len(self.names) > limits.MAX_COLUMNS:
            raise DataError(
                f"{source} has {len(self.names):,} columns; the limit is {limits.MAX_COLUMNS:,}"
            )
        self.exact = {name: index for index, name in enumerate(self.names)}
        if len(self.exact) < len(self.names):
            [(name, _)] = Counter(self.names).most_common(1)
            raise DataError(f"{source}: duplicate column name {quoted(name)}; rename one of them")
        self.by_position = [*self.names, *reversed(list(groups))]
        for index, name in enumerate(groups):
            self.exact.setdefault(name, -1 - index)
        self.folded: dict[str, list[int]] = {}
        for name, index in self.exact.items():
            self.folded.setdefault(fold(name), []).append(index)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.folded

    def position(self, name: str) -> int:
        """The position of a column or a group, as in `Reader`. An error suggests a near name."""
        if name not in self:
            hint = suggestion(name, self.names)
            message = f"{self.source}: there is no column {quoted(name)}; {hint}"
            raise MissingColumnError(message, name)
        if name in self.exact:
            return self.exact[name]
        matches = self.folded[fold(name)]
        self.check_distinct([self.by_position[index] for index in matches])
        return matches[0]

    def spelling(self, name: str) -> str:
        """A column's or a group's name as this input writes it."""
        position = self.position(name)  # which may replace `by_position`
        return self.by_position[position]

    def leaves(self, name: str) -> list[str]:
        """The columns that a name stands for: those of a group, or else the one so named."""
        name = self.spelling(name)
        return self.groups.get(name, [name])

    def check_distinct(self, names: Sequence[str]) -> None:
        """Raise if two of these names differ only in case."""
        seen: dict[str, str] = {}
        for name in names:
            if seen.setdefault(fold(name), name) != name:
                raise DataError(
                    f"{self.source}: columns {quoted(seen[fold(name)])} and {quoted(name)} differ "
                    "only in case; leave one out with --ignore, or rename one (in delimited "
                    "text, with --header --columns)"
                )


class PartialHeader(Header):
    """The columns in the first rows of an input whose later rows may have more.

    Before it denies a name, it calls `complete`, which reads on and calls `set_names`.
    """

    def __init__(self, first: Header, complete: Callable[[], None]) -> None:
        super().__init__(first.source, first.names, first.groups)
        self.complete = complete

    def __contains__(self, name: str) -> bool:
        if not super().__contains__(name):
            self.complete()
        return super().__contains__(name)
