"""Which pairs of columns the report's heat map shows, and how dark. The template draws it."""

from collections.abc import Sequence
from typing import NamedTuple

from fastlogreg.inspection.pairs import PairRow

MOST_COLUMNS = 14


class HeatCell(NamedTuple):
    """A pair's importance, and its shade from 0 to 1."""

    importance: float
    shade: float


class HeatMap(NamedTuple):
    """A symmetric table of some columns, with no cell on its diagonal."""

    columns: list[str]
    cells: list[list[HeatCell | None]]


def heat_map(pairs: Sequence[PairRow]) -> HeatMap | None:
    """Of the columns in the leading pairs, which come in order of importance. None for no pairs."""
    if not pairs:
        return None
    names = dict.fromkeys(name for row in pairs for name in (row["column"], row["other"]))
    columns, top = list(names)[:MOST_COLUMNS], pairs[0]["importance"] or 1
    cells = {
        frozenset([row["column"], row["other"]]): HeatCell(rise, round((rise / top) ** 0.5, 2))
        for row in pairs
        for rise in [row["importance"]]
    }
    return HeatMap(columns, [[cells.get(frozenset([a, b])) for b in columns] for a in columns])
