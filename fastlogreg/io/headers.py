"""Matching columns by name, whatever their order, letter case and stray spaces."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from fastlogreg import limits
from fastlogreg.errors import DataError, quoted, suggestion

PANDAS_INDEX = re.compile(r"unnamed: 0(\.\d+)?|__index_level_\d+__")


def fold(name: str) -> str:
    """A name without its letter case and surrounding spaces, for comparing."""
    return name.strip(" \t\r\n\ufeff\xa0").casefold()


def is_index(name: str) -> bool:
    """Whether a column is pandas' index or R's row names, which are no feature."""
    return PANDAS_INDEX.fullmatch(fold(name)) is not None


class Header:
    """The column names of one input. Empty ones are named as pandas names them."""

    def __init__(self, source: str, names: Iterable[str]) -> None:
        self.source = source
        self.names = [name.strip() or f"Unnamed: {index}" for index, name in enumerate(names)]
        if len(self.names) > limits.MAX_COLUMNS:
            raise DataError(
                f"{source} has {len(self.names):,} columns; the limit is {limits.MAX_COLUMNS:,}"
            )
        self.exact = {name: index for index, name in enumerate(self.names)}
        if len(self.exact) < len(self.names):
            [(name, _)] = Counter(self.names).most_common(1)
            raise DataError(f"{source}: duplicate column name {quoted(name)}; rename one of them")
        self.folded: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self.folded.setdefault(fold(name), []).append(index)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.folded

    def position(self, name: str) -> int:
        """The index of a column; an error suggests the nearest name."""
        if name in self.exact:
            return self.exact[name]
        matches = self.folded.get(fold(name), [])
        if not matches:
            hint = suggestion(name, self.names)
            raise DataError(f"{self.source}: there is no column {quoted(name)}; {hint}")
        self.check_distinct([self.names[index] for index in matches])
        return matches[0]

    def spelling(self, name: str) -> str:
        """A column's name as this input writes it."""
        return self.names[self.position(name)]

    def check_distinct(self, names: Sequence[str]) -> None:
        """Raise if two of these names differ only in case."""
        seen: dict[str, str] = {}
        for name in names:
            if seen.setdefault(fold(name), name) != name:
                raise DataError(
                    f"{self.source}: columns {quoted(seen[fold(name)])} and {quoted(name)} differ "
                    "only in case; leave one out with --ignore, or rename with --header --columns"
                )
