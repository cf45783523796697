"""How a column writes its values: worked out once with its role, and stored in the model."""

from dataclasses import dataclass

from fastlogreg.features.cells import modes

# The marks of numbers, each named by an example, and the mark in it that parts thousands.
COMMA_THOUSANDS, POINT_THOUSANDS, DECIMAL_COMMA = "1,234.5", "1.234,5", "1234,5"
THOUSANDS_MARKS = {COMMA_THOUSANDS: modes.COMMA, POINT_THOUSANDS: modes.POINT, DECIMAL_COMMA: 0}
# The orders of a date's fields. With the last, only the hour of a time is used.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST, UNKNOWN_ORDER = "dmy", "mdy", "ymd", "unknown"
DATE_ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)


@dataclass(frozen=True)
class Spelling:
    """What a column's cells leave open when read one by one. docs/encoding.md has the rules."""

    marks: str | None = None  # what settles `1.250` and `1,250`; if None, the file's dialect does
    date_order: str | None = None  # what settles `03/07/2026`
    stray_words: bool = False  # among times, other text is missing rather than an error
    missing_words: bool = False  # in text, `NULL` and `NA` are missing rather than values
    numerals: bool = False  # in text, `007`, `7` and `7.00` are one value
    namespace: bool = False  # a weighted list follows the rules of Vowpal Wabbit

    def __post_init__(self) -> None:
        orders = None, *DATE_ORDERS, UNKNOWN_ORDER
        if self.marks not in (None, *THOUSANDS_MARKS) or self.date_order not in orders:
            raise ValueError("bad spelling")

    def mode(self, kind: int, is_whole: bool = False) -> int:
        """The kernels' mode for cells of this spelling, given the kind that their role asks for."""
        if kind == modes.TEXT:
            return self.missing_words * modes.MISSING_WORDS | self.numerals * modes.NUMERALS
        mode = (modes.PADDED_NUMBER if kind == modes.NUMBER else kind) | modes.FORMATTED
        if self.marks is None:
            return mode | modes.BY_DIALECT | is_whole * modes.WHOLE
        return mode | THOUSANDS_MARKS[self.marks] << modes.THOUSANDS_SHIFT
