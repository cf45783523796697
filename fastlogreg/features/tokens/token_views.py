"""Token views: a column of lists or words, described to the tokeniser by its buffers' addresses."""

from typing import NamedTuple

from fastlogreg.features.cells.modes import POINT
from fastlogreg.jit import Lanes, Memory, Value

# How a cell is cut into tokens.
SEPARATOR = 0  # at one byte
BLANKS = 1  # at bytes of 0x20 and below
LETTERS = 2  # into runs of ASCII letters, digits, and bytes past ASCII
NUMERALS = 3  # the same, with signs and points
LITERAL = 4  # as `["a", "b"]` or `{"a": 0.5}`
ITEMS = 5  # not at all, since it is an Arrow list

# What its tokens give.
MEMBERS = 0  # the distinct keys, in rising order
WORDS = 1  # the same in lower case, with values that shrink as there are more
WORD_PAIRS = 2  # the same, of each word with the next
WEIGHTED = 3  # a key and a value each, unless that is zero
NAMESPACE = 4  # the same, by the rules of Vowpal Wabbit
INDEXED = 5  # an integer and a value each
NUMBERS = 6  # a value each

PAIR_SCALE = 0.5  # of a pair of words beside a word, which is less likely to be chance
SCALE_SHIFT = 32  # leaves the half of a key that gives its slot


class TokenView(NamedTuple):
    """One column's buffers and syntax, as integers. A buffer is an address and an element count."""

    cut: Value
    gives: Value
    seed: Value = 0
    data: Value = 0  # at least eight bytes
    data_size: Value = 0
    bounds: Value = 0  # of the cells, or of the items of Arrow lists
    bounds_size: Value = 0
    field: Value = 0  # these four are as in `Spans`
    stride: Value = 1
    gap: Value = 0
    point: Value = POINT
    lists: Value = 0  # each row's first item
    lists_size: Value = 0
    numbers: Value = 0  # the values of an Arrow map
    numbers_size: Value = 0
    separator: Value = 0
    mark: Value = 0  # between a name and its value; 0 if tokens have no values
    missing_words: Value = 0  # whether a cell such as `NULL` is empty
    scaled_keys: Value = 0  # a hash table of the shifted keys that have a scale of their own
    scales: Value = 0  # beside it; an empty place has the scale of all other members
    scales_size: Value = 0
    limit: Value = 0  # of a scaled value

    @classmethod
    def at(cls, table: Memory, row: Lanes) -> "TokenView":
        """In a traced function, from a table of them."""
        return cls(*(table[row * FIELDS + field] for field in range(FIELDS)))


FIELDS = len(TokenView._fields)
AT = TokenView(*range(FIELDS))  # each field's place, for plain kernels
