"""What each column is to a model: its role, and the features that the role gives it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastlogreg.features import hashing, numbers

# The kinds of hashed feature. A bin's kind is also what is added to its column's seed.
VALUE = hashing.TEXT
MAGNITUDE, QUANTILE = hashing.MAGNITUDE, hashing.QUANTILE
HOUR, WEEKDAY = hashing.HOUR, hashing.WEEKDAY
# The kinds of linear term.
TREND, RAW, GAP = "trend", "raw", "gap"
TREND_LIMIT = 10.0  # in spreads; one wild value must not swamp a score


class Role(NamedTuple):
    description: str
    mode: int | None  # how its cells are read; None if the role has a reader of its own
    hashed: tuple[int, ...]
    crossed: int  # the feature that stands for the column in a cross
    linear: tuple[str, ...] = ()


ROLES = {
    "text": Role("text", numbers.TEXT, (VALUE,), VALUE),
    "flag": Role("true or false", numbers.FLAG, (VALUE,), VALUE),
    "whole": Role("whole numbers", numbers.NUMBER, (VALUE, MAGNITUDE), VALUE),
    "real": Role("fractions", numbers.NUMBER, (VALUE, MAGNITUDE, QUANTILE), QUANTILE),
    "time": Role("times", None, (HOUR, WEEKDAY), HOUR),
    "list": Role("lists", None, (), VALUE),
    "numeric": Role("linear", numbers.PADDED_NUMBER, (), QUANTILE, (RAW, GAP)),
    "ordinal": Role("ordinal", numbers.TEXT, (), QUANTILE, (RAW, GAP)),
}


@dataclass
class Column:
    """A column's role, and what the sample showed of it."""

    name: str
    role: str
    repeats: bool = True  # most values come more than once
    filled: bool = True  # most cells hold a value
    largest: float = 0.0  # magnitude, rounded down to a power of two
    trend: bool = False  # gets a standardised linear term beside its bins
    center: float = 0.0
    spread: float = 1.0
    edges: list[float] = field(default_factory=list)  # of the quantile bins
    levels: list[str] = field(default_factory=list)  # of an ordinal
    format: str | None = None  # of times that are not ISO; or what separates a list in text

    @property
    def hashed(self) -> tuple[int, ...]:
        kinds = ROLES[self.role].hashed
        return kinds[1:] if self.role == "real" and not self.repeats else kinds

    @property
    def linear(self) -> tuple[str, ...]:
        return (TREND,) if self.trend else ROLES[self.role].linear
