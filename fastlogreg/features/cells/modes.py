"""Modes: how kernels are told to read a column's cells, packed into one integer."""

# The kind, in the two lowest bits. Each after TEXT reads more cells as numbers.
TEXT, NUMBER, PADDED_NUMBER, FLAG = range(4)
KIND = 3

# Flags for text.
MISSING_WORDS = 1 << 2  # `NULL`, `NA` and the like are missing
NUMERALS = 1 << 3  # zeros that do not change a numeral's value are dropped

# Flags for numbers.
FORMATTED = 1 << 4  # `$1,234.50` is a number, and `?` is missing
BY_DIALECT = 1 << 5  # the file's dialect gives the thousands mark
WHOLE = 1 << 6  # the column has had whole numbers only

# The higher bits hold the mark, if any, that makes `1.250` or `1,250` a thousand and more.
THOUSANDS_SHIFT = 8
POINT, COMMA = b".,"


def for_dialect(mode: int, point: int) -> int:
    """The mode for a file whose second decimal mark is `point`, with `BY_DIALECT` settled."""
    if not mode & BY_DIALECT:
        return mode
    thousands = COMMA if point == POINT else POINT if mode & WHOLE else 0
    return mode | thousands << THOUSANDS_SHIFT


def for_typed(mode: int) -> int:
    """The mode for text that was made from typed numbers, and so has no thousands marks."""
    return mode & ~BY_DIALECT & (1 << THOUSANDS_SHIFT) - 1
