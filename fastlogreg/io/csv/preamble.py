"""Finding a table's first row, below any titles, and telling a header from data."""

import re
from collections import Counter

from fastlogreg.errors import DataError, quoted
from fastlogreg.io.csv.quotes import Row
from fastlogreg.io.headers import fold

PREAMBLE_LINES = 500
NEXT_ROWS = 5  # those below a row show whether it heads them
FEW_NUMBERS = 5  # so few may count up from 0 by chance
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
NO_VALUE = {"", "na", "nan", "null", "\\n", "n/a", "none", "?"}
DASHES = re.compile(r"[-=+|:,;\x01\s\u2500-\u257f]+")
LONG_DASH = re.compile(r"[-=\u2500-\u257f]{3}")


def is_rule(line: str) -> bool:
    """Whether a line is drawn, as `----,----` and `+---+---+` are."""
    return bool(DASHES.fullmatch(line) and LONG_DASH.search(line))


def underlines(line: str, header: str) -> bool:
    """Whether a line is a rule, given the header above it, whose names may be short."""
    return is_rule(line) or (
        len(line) == len(header) and "-" in line and bool(DASHES.fullmatch(line))
    )


def usual_width(rows: list[Row]) -> int:
    """The commonest width; of two as common, the larger."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def first_table_row(rows: list[Row], wanted: set[str], has_header: bool) -> int:
    """Where the table starts. `wanted` has folded names that its header would hold."""
    top = _row_with_names(rows, wanted) if wanted else None
    if top is not None:
        return top
    cells = Counter[int]()
    for row in rows:
        cells[len(row)] += len(row)
    width = max(cells, key=cells.__getitem__, default=0) if has_header else usual_width(rows)
    for index, row in enumerate(rows[:PREAMBLE_LINES]):
        count = _filled(row)
        if has_header:
            is_title = count <= width / 2 and (len(row) != width or bool(row[0]) or width > 2)
        else:
            is_title = count == 1 and len(row) < width and not NUMBER.fullmatch(row[0])
        if not is_title:
            return index
    return 0


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _row_with_names(rows: list[Row], wanted: set[str]) -> int | None:
    """The row most like a header. A title (`Sort by,Clicks`) or data may hold a name too."""
    best, best_rank = None, (0, False, 0)
    for index, row in enumerate(rows[:PREAMBLE_LINES]):
        named = [place for place, cell in enumerate(row) if fold(cell) in wanted]
        below = rows[index + 1 : index + 1 + NEXT_ROWS]
        if not named or _filled(row) <= (width := usual_width(below) or len(row)) / 2:
            continue
        has_words = not any(map(NUMBER.fullmatch, row))
        rank = len(named), has_words, width if abs(width - len(row)) <= 1 else 0
        if rank > best_rank:
            best, best_rank = index, rank
        if [len(each) for each in below] == [len(row)] * NEXT_ROWS and any(
            all(NUMBER.fullmatch(each[place]) for each in below) for place in named
        ):
            break  # these are rows of data, so nothing below is a preamble
    return best


def refuse_data_as_header(first: Row, body: list[Row]) -> None:
    """Raise if the first row looks like the rows below it."""
    names = list(map(fold, first))
    body = [row for row in body if list(map(fold, row)) != names]
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    if len(numbers) > FEW_NUMBERS and numbers == [str(index) for index in range(len(numbers))]:
        return  # the names that pandas gives to unnamed columns
    suspects = []
    for index, cell in enumerate(first):
        below = [row[index] for row in body if index < len(row)]
        below = [value for value in below if fold(value) not in NO_VALUE]
        is_numeric = bool(below) and all(map(NUMBER.fullmatch, below))
        if is_numeric and not NUMBER.fullmatch(cell) and fold(cell) not in NO_VALUE:
            return
        if cell in below or (is_numeric and NUMBER.fullmatch(cell)):
            suspects.append(cell)
    if suspects:
        raise DataError(
            f"the first row may be data, not names ({quoted(suspects[0])} looks like a value); "
            "say which with --no-header (header=False) or --header"
        )
