"""The errors that users can act on. Each reads as one line: the place, the cause, the fix."""

from collections.abc import Iterable


class FastlogregError(ValueError):
    """The base of every error that fastlogreg raises on purpose."""


class DataError(FastlogregError):
    """An input, a model file or an output is not usable."""


class MissingColumnError(DataError):
    """An input lacks a column that is wanted."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class OptionError(FastlogregError):
    """An option has a value that no data could make right."""


class TrainingError(FastlogregError):
    """Training diverged."""


def no_rows(name: str) -> DataError:
    """The error for an input that has no usable rows."""
    return DataError(f"{name}: there are no rows to use")


def quoted(value: object, limit: int = 60) -> str:
    """A value from the data, short and escaped, for use in a message."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A hint for a column name that was not found: the nearest, or else the first few."""
    import difflib

    choices = list(choices)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return f"did you mean {quoted(nearest[0])}?"
    more = ", ..." if len(choices) > 8 else ""
    return f"the columns are {', '.join(map(quoted, choices[:8]))}{more}"


def listed(names: list[str], most: int = 40) -> str:
    """The first of some names, and how many more there are."""
    first = ", ".join(names[:most])
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first
