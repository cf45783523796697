"""The reader of Vowpal Wabbit's text: `label importance base tag|namespace:scale name:value`."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from fastlogreg.errors import DataError, quoted
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse import words
from fastlogreg.io.sparse.layout import BASE, IMPORTANCE, LABEL, TAG, SparseLayout
from fastlogreg.io.sparse.marks import COLON, NEWLINE, SPACE
from fastlogreg.io.sparse.pieces import NAME, add_piece, add_row
from fastlogreg.io.sparse.reader import CONTROL, NamedFieldsReader
from fastlogreg.io.streams import Contents
from fastlogreg.jit import helper, kernel

AT_TAG = 3
NO_BAR, LABEL_TYPE, LONG_HEAD, TWO_VALUES, NO_SCALE = range(CONTROL + 1, CONTROL + 6)
BAR, QUOTE, COMMA = b"|',"
JUDGED_LINES = 100
MULTI_LINE = "multi-line examples"
# What comes before the first bar, in the types of label that are not learned.
LABEL_TYPES = {
    rb"\s*(shared|ccb|slates)\s": MULTI_LINE,
    rb"\s*ca\s|\s*([^\s']\S*\s+)*?[^\s:']+:[^\s:]+:\S+\s": "contextual-bandit labels",
    rb"\s*([^\s']\S*\s+)*?[^\s:']+:\S*\s": "cost-sensitive labels",
    rb"\s*[^\s,']+,\S*\s": "multi-label rows",
}
SIMPLE_LABELS = "which are not learned; give each line one label, then any importance and base"


@helper
def _cut_head(
    data: np.ndarray, at: int, bar: int, pieces: np.ndarray, count: int
) -> tuple[int, int]:
    """The words before the first bar. Returns the new number of pieces, and any fault."""
    column = 0
    while at < bar:
        stop = words.word_end(data, at, bar)
        following = words.word_start(data, stop, bar)
        is_quoted = data[at] == QUOTE
        if stop == bar or (is_quoted and following == bar):
            count = add_piece(pieces, count, AT_TAG, at + is_quoted, stop)
        elif is_quoted:
            return count, LONG_HEAD
        elif words.holds(data, at, stop, COLON) or words.holds(data, at, stop, COMMA):
            return count, LABEL_TYPE
        elif column == AT_TAG:
            return count, LONG_HEAD
        else:
            count = add_piece(pieces, count, column, at, stop)
            column += 1
        at = following
    return count, 0


@helper
def _has_two_values(data: np.ndarray, bar: int, colon: int) -> bool:
    """Whether a number follows an earlier colon of this one's word, and that is the word's first.

    Only a word's second colon is judged, so that a long run of them is not read again and again.
    """
    first = colon - 1
    while first > bar and data[first] > SPACE and data[first] != COLON:
        first -= 1
    if data[first] != COLON or not words.starts_number(data, first + 1):
        return False
    start = first - 1
    while start > bar and data[start] > SPACE and data[start] != COLON:
        start -= 1
    return data[start] != COLON


@kernel
def _cut_lines(
    data: np.ndarray,
    marks: np.ndarray,
    names: np.ndarray,
    other: int,
    rows: np.ndarray,
    pieces: np.ndarray,
) -> int:
    line = begin = n_rows = count = fault = 0
    bar, is_odd = -1, False
    for at in marks:
        byte = data[np.uint64(at)]
        if byte == COLON:
            is_odd = True
            if bar >= 0 and _has_two_values(data, bar, at):
                fault = fault or TWO_VALUES
        elif byte not in (BAR, NEWLINE):
            fault = fault if words.is_white(data, at) else CONTROL
        else:
            if bar >= 0:
                column, start = words.find_column(names, data, bar + 1, at, other)
                if data[np.uint64(start)] == COLON and not words.starts_number(data, start + 1):
                    fault = fault or NO_SCALE
                start = words.word_start(data, start, at)
                count = add_piece(pieces, count, column, start, words.trimmed_end(data, start, at))
                if is_odd or column == other:
                    pieces[count - 1, NAME] = bar + 1
            else:
                begin = words.line_start(data, begin, at)
                if byte == BAR:
                    count, own = _cut_head(data, begin, at, pieces, count)
                    fault = fault or own
                elif begin < at:
                    fault = fault or NO_BAR
            if byte == NEWLINE:
                if bar >= 0 or fault:
                    n_rows = add_row(rows, n_rows, line, begin, count, fault)
                line, begin, fault = line + 1, at + 1, 0
            bar, is_odd = at if byte == BAR else -1, False
    return n_rows


class WabbitReader(NamedFieldsReader):
    """Reads Vowpal Wabbit's text with simple or multiclass labels. Each namespace is a column."""

    sparse_layout = SparseLayout("Vowpal Wabbit's text", (LABEL, IMPORTANCE, BASE, TAG), True)
    separators = b"||"
    cut = staticmethod(_cut_lines)

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        # A whole file of such lines is refused, even where bad rows are skipped.
        lines = self.first_lines.split(b"\n", JUDGED_LINES)[:-1]
        kinds = Counter(_label_type(line) for line in lines if re.match(rb"\s*[^\s|']+\s", line))
        if MULTI_LINE in kinds or kinds[None] < kinds.total() / 2:
            named = " with ".join(kind for kind in LABEL_TYPES.values() if kind in kinds)
            raise DataError(f"these are Vowpal Wabbit's {named}, {SIMPLE_LABELS}")

    def _names_in(self, line: bytes) -> Iterable[bytes]:
        return re.findall(rb"\|([^\0- |:]*)", line)

    def _problem(self, fault: int, line: bytes) -> str:
        head, _, rest = line.partition(b"|")
        if fault == NO_BAR:
            return f"{quoted(line.strip())} has no |, which comes before the features"
        if fault == LABEL_TYPE and (kind := _label_type(line)):
            return f"{quoted(head.strip())} is one of Vowpal Wabbit's {kind}, {SIMPLE_LABELS}"
        if fault in (LABEL_TYPE, LONG_HEAD):
            return f"{quoted(head.strip())} is not a label, an importance, a base and a 'tag"
        if fault == NO_SCALE and (scaled := re.search(rb"\|[^\s|:]*:(?![-+]?\.?\d)\S*", line)):
            return f"the namespace {quoted(scaled[0])} has a scale that is no number"
        twice = re.search(rb"(?<![^\s|])[^\s|:]*:[-+]?\.?\d[^\s|:]*:[^\s|]*", rest)
        return f"{quoted(twice[0] if twice else rest)} has two values; a name may have no colon"


def _label_type(line: bytes) -> str | None:
    head = line.partition(b"|")[0]
    return next((kind for pattern, kind in LABEL_TYPES.items() if re.match(pattern, head)), None)
