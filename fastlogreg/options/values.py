"""Checks of an option's value. Each raises a ValueError that says what was wanted."""

import codecs
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Check = Callable[[Any], Any]  # takes a Python value or a flag's text; returns the plain form


def number(low: float, high: float = math.inf, above: bool = False, whole: bool = False) -> Check:
    """A check for a finite number from `low` (or `above` it) to `high`."""

    def check(value: Any) -> float:
        kind = "a whole number" if whole else "a number"
        lower = f"above {low}" if above else f"of at least {low}"
        wanted = f"{kind} {lower}" + (f" and at most {high}" if high < math.inf else "")
        try:
            parsed = int(value) if whole and not isinstance(value, float) else float(value)
        except (TypeError, ValueError):
            raise ValueError(wanted) from None
        inside = low <= parsed <= high and math.isfinite(parsed) and not (above and parsed == low)
        if not inside or isinstance(value, bool) or (whole and parsed != int(parsed)):
            raise ValueError(wanted)
        return int(parsed) if whole else parsed

    return check


def either(word: str, other: Check) -> Check:
    """A check that takes one word, or else what `other` takes."""

    def check(value: object) -> object:
        try:
            return word if isinstance(value, str) and value == word else other(value)
        except ValueError as error:
            raise ValueError(f"{word!r} or {error}") from None

    return check


def or_none(other: Check) -> Check:
    """A check that takes 'none' for None, or else what `other` takes."""
    check = either("none", other)
    return lambda value: None if (checked := check(value)) == "none" else checked


def one_of(*choices: Any) -> Check:
    """A check that takes only these values."""

    def check(value: object) -> object:
        if value not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return choices[choices.index(value)]

    return check


def names(value: object, separator: str = ",") -> list[str]:
    """A list of column names, from a list or from text."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(separator)]
    return [str(name) for name in value] if isinstance(value, Iterable) else [str(value)]


def by_column(inner: Check) -> Check:
    """A check for a dict from column names to values that `inner` takes."""

    def check(value: object) -> dict[str, object]:
        if isinstance(value, str) and "=" in value:
            value = dict([value.split("=", 1)])
        if not isinstance(value, Mapping):
            raise ValueError("a dict by column (COLUMN=VALUE on the command line)")
        return {str(column): inner(item) for column, item in value.items()}

    return check


def crosses(value: str | Iterable[object]) -> list[str | list[str]]:
    """A list of crosses, each 'all' or a list of column names."""
    items = [value] if isinstance(value, str) else list(value)
    parsed: list[str | list[str]] = ["all" if item == "all" else names(item, ":") for item in items]
    if any(cross != "all" and not 2 <= len(cross) == len(set(cross)) for cross in parsed):
        raise ValueError("'all', or groups of two or more different columns such as A:B")
    return parsed


def class_weights(value: object) -> dict[str, float]:
    """A positive weight for each label."""
    if isinstance(value, str):
        value = dict(item.rpartition("=")[::2] for item in value.split(","))
    if not isinstance(value, Mapping):
        raise ValueError("a weight for each label, such as {1: 10} or 1=10")
    return {str(label): number(0, above=True)(weight) for label, weight in value.items()}


def _character(value: object) -> str:
    r"""One ASCII character as people type it: itself, `tab`, `\t`, `\001`, `\x01` or `^A`."""
    if not isinstance(value, str):
        return ""
    value = {"tab": "\t", "space": " "}.get(value.lower(), value)
    if re.fullmatch(r"\\([tfv\\'\"]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})", value):
        value = codecs.decode(value, "unicode_escape")
    elif re.fullmatch(r"\^[A-Z]", value):
        value = chr(ord(value[1]) - ord("@"))
    return value if len(value) == 1 and value.isascii() and value not in "\r\n" else ""


def separator(value: object) -> str:
    """A character that separates fields, or the members of a list."""
    if (character := _character(value)) in ("", '"'):
        raise ValueError(r"one ASCII character, 'tab', 'space', or a code such as '\001'")
    return character


def quote(value: object) -> str:
    """A character that quotes fields, or 'none'."""
    if isinstance(value, str) and value.lower() in ("none", ""):
        return "none"
    if not (character := _character(value)) or character.isspace() or character.isalnum():
        raise ValueError("one ASCII mark, or 'none'")
    return character


def escape(value: object) -> str:
    """An escape character, or 'none'. Spark names the quote itself where quotes are doubled."""
    return "none" if (character := quote(value)) == '"' else character


def encoding(value: str) -> str:
    """Python's name for a text encoding."""
    try:
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError("the name of a text encoding, such as 'cp1252' or 'utf-16'") from None


def seed(value: object) -> int:
    """A whole number to seed a generator with."""
    # As in scikit-learn, a NumPy RandomState stands for a seed drawn from it.
    return number(0, whole=True)(value.randint(2**31) if hasattr(value, "randint") else value)


def plain(value: object) -> object:
    """A NumPy scalar as Python's own; any other value as it is."""
    return value.item() if hasattr(value, "item") else value


def threads(value: object) -> int | None:
    """A number of threads; None for -1, which means all cores."""
    return None if value in (-1, "-1") else int(number(1, whole=True)(value))


def verbosity(value: object) -> bool:
    """Whether to print. As in scikit-learn, it may be given as a level."""
    return value if isinstance(value, bool) else number(0, whole=True)(value) > 0
