"""The lines below a table: totals, a row count, a rule and notes."""

import re
from collections.abc import Callable

from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.io.csv.preamble import is_rule
from fastlogreg.io.csv.quotes import Row

FOOTER_BYTES = 1 << 16
TOTAL = r"(?:grand |sub-?|report )?total(?:s|e|es|t)?|totaal|gesamt\w*|summe|итого|合計|合计|总计"
TITLES = f"{TOTAL}|sum|summary|overall|all"  # the last few count only at a line's start
HAS_TOTAL = re.compile(rf"\b(?:{TOTAL})\b|^\W*(?:{TITLES})\b", re.IGNORECASE)
ONLY_TOTAL = re.compile(rf"\W*(?:{TITLES})(?P<of>\s*[:(].*|\s+[-\u2013\u2014]\s.*)?\W*", re.I)
ROW_COUNT = re.compile(
    r"\W*(\w+\s)?\d[\d,.]*\s(row|record|line)(s|\(s\))?(\W*|\s[a-z ]+\W*(\(.*\))?)"
    r"|\W*([a-z]+\s){0,2}(row|record|line)s?(\scount)?\W+\d[\d,.]*\W*",
    re.IGNORECASE,
)
COUNT = re.compile(r"\s*(\d{1,18}|\d{1,3}(?:[,.' \xa0\u202f\u2019]\d{3}){1,5})(?:[.,]00?)?\s*")


def footer_start(text: bytes, end: int, dialect: Dialect) -> int:
    """Where the lines start that could be a footer, were the file to end at `end`."""
    start, stop = end, max(end - FOOTER_BYTES, 0)
    separator = dialect.separator
    while start > stop:
        above = text.rfind(b"\n", 0, start - 1) + 1
        if above < stop:
            break
        line = text[above:start].decode(errors="replace")
        bare = line.replace(separator, " ").strip()
        is_lone = separator not in line or (line[0] == bare[-1:] == '"' and line.count('"') == 2)
        is_known = HAS_TOTAL.search(line) or ROW_COUNT.fullmatch(bare) or is_rule(bare)
        if bare and not (is_known or (is_lone and dialect.width > 1)):
            break
        start = above
    return start


def footer_kinds(rows: list[Row], width: int, sample: Callable[[], list[Row]]) -> dict[int, str]:
    """Of a file's last rows, the places and kinds of those that are its footer.

    `sample` gives the file's first rows. Blank and empty rows are left to the caller.
    """
    kinds: dict[int, str] = {}
    totals: list[int] = []
    for place in reversed(range(len(rows))):
        row = rows[place]
        filled = [cell.strip() for cell in row if cell.strip()]
        line, is_row = " ".join(filled), len(row) == width
        if not filled:
            continue
        if ROW_COUNT.fullmatch(line) and (not is_row or len(filled) == 1 < width or line[0] == "("):
            kinds[place] = "row count"
        elif is_rule(line) and (not is_row or len(filled) > 1):
            kinds[place] = "rule"
        elif len(row) > 1 and HAS_TOTAL.search(line):
            totals.insert(0, place)
        elif len(row) == 1 < width:
            kinds[place] = "note"
        else:
            break
    if totals:
        kinds |= dict.fromkeys(_totals(rows, totals, width, sample()), "total row")
    # Nothing above a row of data is a footer; and a lone field right under one is a cut-off row.
    data = [at for at, row in enumerate(rows) if at not in kinds and "".join(row).strip()]
    first = max(data, default=-1) + 1
    while kinds.get(first) == "note" and any(map(str.isalnum, rows[first][0])):
        first += 1
    return {place: kind for place, kind in kinds.items() if place >= first}


def _totals(rows: list[Row], places: list[int], width: int, sample: list[Row]) -> list[int]:
    """Those of these rows that are totals, and not data with such a word in it.

    A total shows itself by counts as large as the sums of their columns in the sample, or by a
    gap in a text column that has none. `Total: Search` is believed if any row is.
    """
    suspects = [rows[place] for place in places]
    data = (row for row in sample if len(row) == width and row not in suspects and not _title(row))
    counts, full = {}, []
    for index, cells in enumerate(zip(*data, strict=True)):
        found = [_count(cell) for cell in cells if not _is_gap(cell)]
        known = [count for count in found if count is not None]
        # An id that counts up soon passes the sum of its first values.
        if len(known) == len(found) and known != sorted(known):
            counts[index] = known
        if len(found) == len(cells) and not known:
            full.append(index)

    def is_proven(row: Row) -> bool:
        if len(row) != width:
            return bool(_title(row))
        given = {at: count for at in counts if (count := _count(row[at])) is not None}
        sums = [at for at in given if given[at] >= sum(counts[at]) > max(counts[at])]
        if len(sums) > 1 or (
            len(sums) == len(given) and any(given[at] > 2 * max(counts[at]) for at in sums)
        ):
            return True
        has_gap = any(_is_gap(row[index]) for index in full)
        is_large = [count > max(counts[at]) for at, count in given.items()]
        return bool(
            has_gap and (title := _title(row)) and (title["of"] or sum(is_large) > len(given) / 2)
        )

    proven = [place for place in places if is_proven(rows[place])]
    return [
        place
        for place in places
        if place in proven
        or (proven and (title := _title(rows[place])) and (title["of"] or place > proven[0]))
    ]


def _title(row: Row) -> re.Match[str] | None:
    """The first cell, if it is `Total` or the like of `Total: Search`."""
    return ONLY_TOTAL.fullmatch(next((cell for cell in row if not _is_gap(cell)), ""))


def _is_gap(cell: str) -> bool:
    return not cell.strip(" -\u2013\u2014")


def _count(cell: str) -> int | None:
    match = COUNT.fullmatch(cell)
    return int(re.sub(r"\D", "", match[1])) if match else None
