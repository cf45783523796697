"""The readers of LIBSVM and libffm, whose lines are a label, perhaps a `qid:`, and features."""

import re
from collections.abc import Iterable

import numpy as np

from fastlogreg.errors import quoted
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.lines import LineBlock
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse import words
from fastlogreg.io.sparse.layout import FEATURES, LABEL, QID, SparseLayout
from fastlogreg.io.sparse.marks import COLON, NEWLINE, SPACE
from fastlogreg.io.sparse.pieces import ONE, add_piece, add_row
from fastlogreg.io.sparse.reader import CONTROL, NamedFieldsReader, SparseReader
from fastlogreg.io.streams import Contents
from fastlogreg.jit import helper, kernel

LEADING = (LABEL, QID)
AT_LABEL, AT_QID, AT_FEATURES = range(3)
MULTI_LABEL, NO_LABEL, NO_TRIPLE = range(CONTROL + 1, CONTROL + 4)
HASH, COMMA, Q, I, D = b"#,qid"  # noqa: E741
IS_MULTI_LABEL = "is a multi-label row's, and those are not learned; give each row one label"
# Nothing tells `label:weight` from the first feature of a line that has no label.
IS_NO_LABEL = "is no label, and label:weight is not read; start each line with a label, such as 0"


@helper
def _cut_leading(
    data: np.ndarray, at: int, end: int, pieces: np.ndarray, count: int
) -> tuple[int, int, int]:
    """Cut the label and `qid`. Returns where the features start, the piece count, and any fault."""
    stop, fault = words.word_end(data, at, end), 0
    if not words.holds(data, at, stop, COLON):  # or it has no label
        fault = MULTI_LABEL * words.holds(data, at, stop, COMMA)
        count = add_piece(pieces, count, AT_LABEL, at, stop)
        at = words.word_start(data, stop, end)
    if end - at >= 4 and (data[at], data[at + 1], data[at + 2], data[at + 3]) == (Q, I, D, COLON):
        stop = words.word_end(data, at, end)
        count = add_piece(pieces, count, AT_QID, at + 4, stop)
        at = words.word_start(data, stop, end)
    return at, count, fault


@helper
def _next_line(data: np.ndarray, marks: np.ndarray, mark: int) -> tuple[int, int, int]:
    """From a line's first mark: its last, where any comment starts, and any fault."""
    end, fault = len(data), 0
    while data[marks[mark]] != NEWLINE:
        at = marks[mark]
        if data[at] == HASH:
            end = min(end, at)
        elif data[at] < SPACE and not words.is_white(data, at):
            fault = CONTROL
        mark += 1
    return mark, min(end, marks[mark]), fault


@helper
def _cut_triples(
    data: np.ndarray,
    at: int,
    end: int,
    names: np.ndarray,
    other: int,
    pieces: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Cut libffm's `field:index:value` words. Returns the new number of pieces, and any fault."""
    while at < end:
        column, first = words.find_column(names, data, at, end, other)
        has_field = data[first] == COLON and at < first == words.digits_end(data, at)
        second = words.digits_end(data, first + has_field)
        stop = words.word_end(data, second, end)
        has_index = has_field and data[second] == COLON and second > first + 1
        has_value = has_index and words.starts_number(data, second + 1)
        if not has_value or words.holds(data, second + 1, stop, COLON):
            return count, NO_TRIPLE
        is_one = stop == second + 2 and data[second + 1] == ONE and column != other
        own = at if column == other else first + 1
        count = add_piece(pieces, count, column, own, second if is_one else stop)
        at = words.word_start(data, stop, end)
    return count, 0


@kernel
def _cut_lines(
    data: np.ndarray,
    marks: np.ndarray,
    names: np.ndarray,
    other: int,
    rows: np.ndarray,
    pieces: np.ndarray,
) -> int:
    mark = begin = n_rows = count = 0
    for line in range(len(rows)):
        mark, end, control = _next_line(data, marks, mark)
        start = words.line_start(data, begin, end)
        if start < end or control:
            at, count, fault = _cut_leading(data, start, end, pieces, count)
            if other < 0:  # LIBSVM, which has no fields
                fault = NO_LABEL if at == start else fault
                count = add_piece(pieces, count, AT_FEATURES, at, words.trimmed_end(data, at, end))
            elif not fault:
                count, fault = _cut_triples(data, at, end, names, other, pieces, count)
            n_rows = add_row(rows, n_rows, line, start, count, control or fault)
        begin = marks[mark] + 1
        mark += 1
    return n_rows


class LibsvmReader(SparseReader):
    """Reads LIBSVM's text, also known as SVMlight's. All of a line's features are one cell."""

    separators = b"##"
    cut = staticmethod(_cut_lines)

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        self.sparse_layout = SparseLayout("LIBSVM", LEADING, matrix_sample=self._first_rows)
        self.names = [*LEADING, FEATURES]

    def _first_rows(self) -> Chunk:
        text = self.first_lines
        chunk = self._parse(LineBlock(self.name, [], text, len(text), None), [AT_FEATURES])
        chunk.skips = True  # bad rows are met again, in their turn
        return chunk

    def _problem(self, fault: int, line: bytes) -> str:
        first = quoted(line.split()[0])
        if fault == NO_LABEL:
            return f"{first} {IS_NO_LABEL}"
        return f"the label {first} {IS_MULTI_LABEL}"


class LibffmReader(NamedFieldsReader):
    """Reads the text of LIBFFM and xLearn. Each field is a column, named by its number."""

    sparse_layout = SparseLayout("libffm", LEADING)
    separators = b"# "  # each feature is a piece, so it needs a mark
    cut = staticmethod(_cut_lines)

    def _names_in(self, line: bytes) -> Iterable[bytes]:
        return re.findall(rb"(?<!\S)(\d+):\d+:", line.partition(b"#")[0])

    def _problem(self, fault: int, line: bytes) -> str:
        first, *rest = line.split()
        if fault == MULTI_LABEL:
            return f"the label {quoted(first)} {IS_MULTI_LABEL}"
        features = [first] * (b":" in first) + rest
        wrong = (each for each in features if not re.match(rb"qid:|\d+:\d+:[-+]?\.?\d[^:]*$", each))
        return f"{quoted(next(wrong, first))} is not field:index:value"
