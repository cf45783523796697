"""Pieces: the runs of a line's bytes that belong to one column each, and the cells that they make.

A cell is nearly always one piece, and stays where it is. A block in which some column has several
in a row, or a piece must be respelled, is copied.
"""

import numpy as np

from fastlogreg.io.arrays import frozen
from fastlogreg.io.chunk import Spans
from fastlogreg.io.sparse.marks import COLON, SPACE
from fastlogreg.jit import helper, kernel

# A piece's fields. `NAME` is where its namespace's name starts, or else `AS_IT_IS`.
COLUMN, START, END, NAME = range(4)
AS_IT_IS = -1
# A row's fields: its line, its first byte, the end of its pieces, and what is wrong with it.
LINE, FIRST_BYTE, END_PIECE, FAULT = range(4)
ZERO, ONE, CARET = b"01^"
MOST_BYTES = 1 << 28  # of one block's cells
U64 = np.uint64


@helper
def add_piece(pieces: np.ndarray, count: int, column: int, start: int, end: int) -> int:
    """Append a piece that needs no respelling. Returns their new number."""
    piece = pieces[U64(count)]
    piece[COLUMN], piece[START], piece[END], piece[NAME] = column, start, end, AS_IT_IS
    return count + 1


@helper
def add_row(rows: np.ndarray, count: int, line: int, first: int, pieces: int, fault: int) -> int:
    """Append a row. Returns their new number."""
    row = rows[U64(count)]
    row[LINE], row[FIRST_BYTE], row[END_PIECE], row[FAULT] = line, first, pieces, fault
    return count + 1


def cells_of_pieces(
    data: np.ndarray, rows: np.ndarray, pieces: np.ndarray, fields: np.ndarray, other: int
) -> Spans | None:
    """The cells, each as a pair of bounds; None if they would take too much memory.

    `fields` has each column's place in a row of cells, or -1. A row with a fault has empty cells.
    The features of the column `other` get their namespace's name in front.
    """
    width = max(int(fields.max()) + 1, 1)
    bounds = np.empty(2 * width * len(rows) + 1, np.int32)
    bounds[-1] = len(data)
    if not _place(rows, pieces, fields, width, bounds):
        links, size = np.empty(len(pieces) + width, np.int32), len(data) + len(data) // 4
        out = np.empty(0, np.uint8)
        while size > len(out):
            if size > MOST_BYTES:
                return None
            out = np.empty(size, np.uint8)
            size = _join(data, rows, pieces, fields, other, links, out, bounds)
        data, bounds[-1] = frozen(out[:size]), size
    return Spans(data, frozen(bounds), 2 * width)


@kernel
def _place(
    rows: np.ndarray, pieces: np.ndarray, fields: np.ndarray, width: int, bounds: np.ndarray
) -> bool:
    """Fill `bounds` with the pieces' own, and say whether that is all it takes."""
    first = 0
    for row in range(len(rows)):
        cells, end = bounds[2 * width * row :], rows[row, END_PIECE]
        for at in range(U64(2 * width)):
            cells[at] = rows[row, FIRST_BYTE]
        for at in range(U64(first), U64(first if rows[row, FAULT] else end)):
            field = fields[U64(pieces[at, COLUMN])]
            if field >= 0:
                cell = U64(2 * field)
                if cells[cell] != cells[cell + U64(1)] or pieces[at, NAME] != AS_IT_IS:
                    return False
                cells[cell], cells[cell + U64(1)] = pieces[at, START], pieces[at, END]
        first = end
    return True


@kernel
def _join(
    data: np.ndarray,
    rows: np.ndarray,
    pieces: np.ndarray,
    fields: np.ndarray,
    other: int,
    links: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Copy each cell's pieces to `out`, as far as it has room. Returns the room that they need."""
    heads, first, size, cell = links[len(pieces) :], 0, 0, 0
    for row in range(len(rows)):
        heads[:] = -1
        end = rows[row, END_PIECE]
        for at in range(first - 1 if rows[row, FAULT] else end - 1, first - 1, -1):
            field = fields[pieces[at, COLUMN]]
            if field >= 0:
                links[at], heads[field] = heads[field], at
        for at in heads:
            bounds[cell], was_scaled = size, False
            while at >= 0:
                size = _put_byte(out, size, SPACE) if size > bounds[cell] else size
                start = pieces[at, START]
                is_scaled = data[start] == COLON and data[start - 1] > SPACE
                if was_scaled and not is_scaled:
                    size = _put_byte(out, _put_unit_value(out, size), SPACE)
                if pieces[at, NAME] == AS_IT_IS:
                    size = _put(out, size, data, start, pieces[at, END])
                else:
                    size = _respell(out, size, data, pieces[at], is_scaled, other)
                at, was_scaled = links[at], is_scaled
            bounds[cell + 1] = size
            cell += 2
        first = end
    return size


@helper
def _respell(
    out: np.ndarray, size: int, data: np.ndarray, piece: np.ndarray, is_scaled: bool, other: int
) -> int:
    """Copy a namespace's features so that each has a name, which ends at its last colon if any."""
    name = name_end = piece[NAME]
    while piece[COLUMN] == other and name_end < piece[START] and data[name_end] > SPACE:
        name_end += 1
    at, nameless = piece[START], 0
    while at < piece[END]:
        start, colons = at, 0
        while at < piece[END] and data[at] > SPACE:
            colons += data[at] == COLON
            at += 1
        if start < at and not (is_scaled and start == piece[START]):
            if piece[COLUMN] == other:
                size = _put_byte(out, _put(out, size, data, name, name_end), CARET)
            if data[start] == COLON:
                size = _put_number(out, size, nameless)
                nameless += 1
        size = _put(out, size, data, start, at)
        size = _put_unit_value(out, size) if colons > 1 else size
        size = _put_byte(out, size, SPACE) if at < piece[END] else size
        at += 1
    return size


@helper
def _put(out: np.ndarray, size: int, data: np.ndarray, start: int, end: int) -> int:
    if size + end - start <= len(out):
        for step in range(U64(end - start)):
            out[U64(size) + step] = data[U64(start) + step]
    return size + end - start


@helper
def _put_byte(out: np.ndarray, size: int, byte: int) -> int:
    if size < len(out):
        out[U64(size)] = byte
    return size + 1


@helper
def _put_unit_value(out: np.ndarray, size: int) -> int:
    return _put_byte(out, _put_byte(out, size, COLON), ONE)


@helper
def _put_number(out: np.ndarray, size: int, number: int) -> int:
    power = 1
    while power * 10 <= number:
        power *= 10
    while power:
        size = _put_byte(out, size, ZERO + number // power % 10)
        power //= 10
    return size
