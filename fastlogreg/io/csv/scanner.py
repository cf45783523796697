"""Finding the cells of a plain block of CSV, 64 bytes at a step.

The scanner accepts a block only where it is sure of it: every line a row of the right width, and
quotes, if any, simply around whole fields. Any other block goes to a library.
"""

import numpy as np

from fastlogreg.io.arrays import frozen
from fastlogreg.io.chunk import Spans
from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.jit import Lanes, Memory, Var, for_range, kernel, store_set_bits, traced

NEWLINE, RETURN, SPACE = b"\n\r "
NO_QUOTE = 0xFF  # never in UTF-8
CASE = 0x20  # set in a byte, it makes a capital letter small
STEP = 64
AHEAD = 2048
SAMPLED_BYTES = 1 << 13
BURST = 14  # ends written without a branch; the next step overwrites the spare ones
CELLS, LINES, WRAPPERS, NON_ASCII = range(4)


def scan(data: np.ndarray, dialect: Dialect) -> tuple[Spans | None, bool]:
    """The cells of a block that ends in a newline, if it is plain; and whether it is all ASCII.

    A block is not plain if a line starts with the header, in any letter case.
    """
    tally, width = np.zeros(4, np.int64), dialect.width
    header = np.frombuffer(dialect.header_line, np.uint8)
    separator, quote = ord(dialect.separator), ord(dialect.quote or chr(NO_QUOTE))
    # Room for a quarter more cells than the first bytes suggest; failing that, for any number.
    start = data[:SAMPLED_BYTES]
    ends = np.count_nonzero((start == separator) | (start == NEWLINE))
    for room in int(ends + 16) * len(data) * 5 // (4 * len(start)), len(data):
        bounds = np.empty(room + STEP + BURST + 1, np.int32)
        regular = find_cells(data, separator, quote, width, header | CASE, bounds, tally)
        if tally[CELLS] <= room:
            break
    cells, _, wrappers, non_ascii = tally.tolist()
    spans = None
    if regular and (wrappers or dialect.padded):
        pairs = np.empty(2 * cells, np.int32)
        if unwrap(data, bounds, quote, dialect.padded, pairs) == wrappers:
            spans = Spans(data, frozen(pairs), 2 * width, 0, dialect.point)
    elif regular:
        spans = Spans(data, frozen(bounds[: cells + 1]), width, 1, dialect.point)
    return spans, not non_ascii


@traced()
def _find_ends(data: Memory, separator: Lanes, quote: Lanes, bounds: Memory, tally: Memory) -> None:
    """Write the position after each separator and newline, and tally the bytes of note."""
    totals = cells, lines, wrappers, non_ascii = [Var(tally.zeros(1)) for _ in range(4)]

    def step(text: Lanes, at: Lanes) -> None:
        newlines = text == NEWLINE
        ends = (newlines | (text == separator.astype(np.uint8))).bits()
        first = np.minimum(cells.get(), bounds.size - STEP - BURST - 1)  # past its room, only count
        store_set_bits(bounds, first + 1, ends, at + 1, BURST)
        cells.add(np.bitwise_count(ends).astype(np.int64))
        lines.add(np.bitwise_count(newlines.bits()))
        wrappers.add(np.bitwise_count(((text == quote.astype(np.uint8)) | (text == RETURN)).bits()))
        non_ascii.add((text > 127).bits() != 0)

    whole = data.size & -STEP
    for at in for_range(0, whole, STEP):
        data.prefetch(at + AHEAD)
        bounds.prefetch(cells.get() + AHEAD // 4)
        step(data.load(at, STEP), at)
    step(data.load_some(whole, STEP, data.size - whole, ord("x")), whole)
    for index, total in enumerate(totals):
        tally.store(index, total.get())


@kernel
def find_cells(
    data: np.ndarray,
    separator: int,
    quote: int,
    width: int,
    header: np.ndarray,
    bounds: np.ndarray,
    tally: np.ndarray,
) -> bool:
    """Fill `bounds`, and say whether every line has `width` cells and none repeats the header."""
    bounds[0] = 0
    _find_ends(data, separator, quote, bounds, tally)
    if tally[CELLS] != tally[LINES] * width or tally[CELLS] >= len(bounds) - STEP - BURST:
        return False
    for row in range(tally[LINES]):
        start, end = bounds[row * width], bounds[(row + 1) * width]
        same = 0
        while same < min(len(header), end - start) and data[start + same] | CASE == header[same]:
            same += 1
        if data[end - 1] != NEWLINE or 0 < same == len(header):
            return False
    return True


@kernel
def unwrap(
    data: np.ndarray, bounds: np.ndarray, quote: int, padded: bool, pairs: np.ndarray
) -> int:
    """Narrow each cell to within its padding, line end and quotes. Returns how many it shed."""
    shed = 0
    for cell in range(len(pairs) // 2):
        start, end = np.int64(bounds[cell]), bounds[cell + 1] - 1
        while padded and start < end and data[np.uint64(start)] == SPACE:
            start += 1
        if data[np.uint64(end)] == NEWLINE and end > start and data[end - 1] == RETURN:
            end -= 1
            shed += 1
        last = np.uint64(max(end - 1, 0))
        wrapped = (end - start > 1) & (data[np.uint64(start)] == quote) & (data[last] == quote)
        pairs[2 * cell] = start + wrapped
        pairs[2 * cell + 1] = end - wrapped
        shed += 2 * wrapped
    return shed
