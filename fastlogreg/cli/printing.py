"""Results on standard output or in a table file. Values from the data stay text in each."""

import csv
import io
import json
import unicodedata
from collections.abc import Mapping, Sequence

from fastlogreg.runtime.outputs import replacing
from fastlogreg.runtime.reporter import Reporter, printable

Rows = Sequence[Mapping[str, object]]
FORMULA_STARTS = tuple("=+-@")


def print_json(value: object) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(value, default=str))


def print_result(result: Mapping[str, object], reporter: Reporter) -> None:
    """Print a command's result as JSON, with the warnings that it gave."""
    print_json({**result, "warnings": reporter.warnings})


def shown(value: object) -> str:
    """A value as text for a terminal."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{shown(key)}={_inner(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_inner, value))
    return "-" if value is None else printable(str(value))


def _inner(value: object) -> str:
    return f"[{shown(value)}]" if isinstance(value, list | Mapping) else shown(value)


def print_facts(facts: Mapping[str, object]) -> None:
    """Print a name and its value on each line."""
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:{width}}  {shown(value)}")


def print_table(rows: Rows) -> None:
    """Print rows under their keys, with text to the left and numbers to the right."""
    if not rows:
        return
    lines = [list(rows[0]), *([shown(value) for value in row.values()] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    is_text = [any(isinstance(row[name], str) for row in rows) for name in rows[0]]
    for line in lines:
        print("  ".join(map(_padded, line, widths, is_text)).rstrip())


def print_rows(rows: Rows, as_json: bool, reporter: Reporter) -> None:
    """Print rows as a table, or as a JSON list. In that, each row has any warnings."""
    if as_json:
        warnings = {"warnings": reporter.warnings} if reporter.warnings else {}
        print_json([{**row, **warnings} for row in rows])
    else:
        print_table(rows)


def _padded(cell: str, width: int, is_text: bool) -> str:
    padding = " " * (width - _width(cell))
    return cell + padding if is_text else padding + cell


def _width(text: str) -> int:
    """Text's width on a terminal: a wide character takes two places and a combining one none."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    combining = sum(unicodedata.combining(character) != 0 for character in text)
    return len(text) + wide - combining


def write_table(rows: Rows, columns: Sequence[str], path: str) -> None:
    """Write CSV for spreadsheets, with `'` before any cell that they would run as a formula."""

    def safe(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    # All text is quoted, since some spreadsheets would split `a;=1` at its semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([columns, *([safe(row[name]) for name in columns] for row in rows)])
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))
