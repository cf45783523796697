"""What each column is to a model: its role, and the features that the role gives it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastlogreg.features.cells import hashing, modes
from fastlogreg.features.cells.spelling import UNKNOWN_ORDER, Spelling

# The kinds of hashed feature. A bin's kind is also what is added to its column's seed.
VALUE = hashing.TEXT
MAGNITUDE, QUANTILE = hashing.MAGNITUDE, hashing.QUANTILE
HOUR, WEEKDAY = hashing.HOUR, hashing.WEEKDAY
COARSE, FINE = hashing.COARSE, hashing.FINE
WORD_PAIR = hashing.WORD_PAIR
# The kinds of linear term.
TREND, RAW, GAP, ELEMENT = "trend", "raw", "gap", "element"
TREND_LIMIT = 10.0  # in spreads; one wild value must not swamp a score


class Role(NamedTuple):
    """How one kind of column is read, and the features that it gets."""

    description: str
    mode: int | None  # how its cells are read; None if the role has a reader of its own
    hashed: tuple[int, ...]
    crossed: int  # the feature that stands for the column in a cross
    linear: tuple[str, ...] = ()


ROLES = {
    "text": Role("text", modes.TEXT, (VALUE,), VALUE),
    "flag": Role("true or false", modes.FLAG, (VALUE,), VALUE),
    "whole": Role("whole numbers", modes.NUMBER, (VALUE, MAGNITUDE), VALUE),
    "real": Role("fractions", modes.NUMBER, (VALUE, MAGNITUDE, QUANTILE), QUANTILE),
    "open": Role("constant or empty so far", modes.NUMBER, (VALUE, COARSE, FINE), VALUE),
    "time": Role("times", None, (HOUR, WEEKDAY), HOUR),
    "list": Role("lists", None, (VALUE,), VALUE),
    "weighted": Role("lists with values", None, (VALUE,), VALUE),
    "words": Role("words", None, (VALUE,), VALUE),
    "vector": Role("vectors", None, (), VALUE),
    "numeric": Role("linear", modes.PADDED_NUMBER, (), QUANTILE, (RAW, GAP)),
    "ordinal": Role("ordinal", modes.TEXT, (), QUANTILE, (RAW, GAP)),
}
LIST_ROLES = frozenset(["list", "weighted", "words", "vector"])  # whose cells have several members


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
    # In spreads from the centre. Beyond it a trend is flat, and a `numeric` value is not learned.
    limit: float = TREND_LIMIT
    edges: list[float] = field(default_factory=list)  # of the quantile bins
    levels: list[str] = field(default_factory=list)  # of an ordinal
    format: str | None = None  # strptime's, for times; or what separates a list in text
    spelling: Spelling | None = None  # None in a model of format 1, which keeps its own rules
    binned: bool = False  # its role has only linear terms, but it needs hashed ones to interact
    mark: str | None = None  # what precedes the value of a weighted list's member
    length: float = 1.0  # the mean number of a cell's members or words
    word_pairs: bool = False  # each word with the next is a feature too
    # What divides the values of a weighted list's frequent members, by the high half of their keys.
    member_spreads: dict[str, float] = field(default_factory=dict)
    # Of a vector's elements. Or of those members' inputs, and last of all other members'.
    centers: list[float] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)

    @property
    def mode(self) -> int | None:
        """How kernels read the column's cells; None if its role has a reader of its own."""
        kind = ROLES[self.role].mode
        if kind is None or self.spelling is None:
            return kind
        return self.spelling.mode(kind, is_whole=self.role == "whole")

    @property
    def hashed(self) -> tuple[int, ...]:
        """The kinds of hashed feature that the column gives."""
        kinds = ROLES[self.role].hashed
        if self.spelling and self.spelling.date_order == UNKNOWN_ORDER:
            return (HOUR,)
        if self.binned:
            return (ROLES[self.role].crossed,)
        if self.word_pairs:
            return VALUE, WORD_PAIR
        return kinds[1:] if self.role == "real" and not self.repeats else kinds

    @property
    def linear(self) -> tuple[str, ...]:
        """The kinds of linear term that the column gives."""
        if self.role == "vector":
            return (ELEMENT,) * len(self.centers)
        return (TREND,) if self.trend else ROLES[self.role].linear
