"""Which rows and columns the report's heat maps show, and how dark. The template draws them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.inspection.pairs import PairRow
from fastlogreg.inspection.ranking import smallest

MOST_COLUMNS = 14
MOST_CLASSES = 26


class HeatCell(NamedTuple):
    """A cell's text, and its shade from 0 to 1."""

    text: str = ""
    shade: float = 0.0
    is_mistake: bool = False


class HeatMap(NamedTuple):
    """A table whose rows and columns have the same names, and how many more there are."""

    names: list[str]
    cells: list[list[HeatCell]]
    left_out: int
    unit: str = "1"  # of the cells' numbers


def pair_map(pairs: Sequence[PairRow]) -> HeatMap | None:
    """The heat map of the first pairs, which come in order of importance. None for no pairs."""
    if not pairs:
        return None
    names = list(dict.fromkeys(name for row in pairs for name in (row["column"], row["other"])))
    shown, top = names[:MOST_COLUMNS], pairs[0]["importance"] or 1
    power = math.floor(math.log10(top / 20))  # whole numbers up to 200 are quickest to compare
    cells = {
        frozenset([row["column"], row["other"]]): HeatCell(str(units), _shade(rise / top))
        for row in pairs
        if (units := round((rise := row["importance"]) / 10.0**power))
    }
    table = [[cells.get(frozenset([a, b]), HeatCell()) for b in shown] for a in shown]
    return HeatMap(shown, table, len(names) - len(shown), f"{10.0**power:,.{max(-power, 0)}f}")


def confusion_map(confusion: np.ndarray, classes: Sequence[object]) -> HeatMap:
    """The heat map of all the classes if they are few, or else of those most often confused.

    Then a last cell in each row has the predictions of all the other classes.
    """
    shown = list(range(len(classes))) if len(classes) <= MOST_CLASSES else _most_confused(confusion)
    table = confusion[shown][:, shown]
    if len(shown) < len(classes):
        table = np.column_stack([table, np.delete(confusion[shown], shown, axis=1).sum(axis=1)])
    cells = [
        [
            HeatCell(_count(weight), _shade(weight / sum(row)), at != own) if weight else HeatCell()
            for at, weight in enumerate(row)
        ]
        for own, row in enumerate(table.tolist())
    ]
    return HeatMap([str(classes[at]) for at in shown], cells, len(classes) - len(shown))


def mistakes(confusion: np.ndarray) -> np.ndarray:
    """A confusion matrix without its diagonal."""
    return confusion - np.diag(confusion.diagonal())


def _most_confused(confusion: np.ndarray) -> list[int]:
    """The classes of the largest mistakes, in their order; then the largest classes."""
    wrong = mistakes(confusion).ravel()
    largest = smallest(np.where(wrong > 0, -wrong, np.nan), MOST_CLASSES**2)
    pairs = np.column_stack(np.divmod(largest, len(confusion)))
    numbers = np.append(pairs, smallest(-confusion.sum(axis=1), MOST_CLASSES))
    return list(dict.fromkeys(numbers.tolist()))[:MOST_CLASSES]


def _shade(fraction: float) -> float:
    return round(fraction**0.5, 2)


def _count(weight: float) -> str:
    """A count in about four characters, so that all the columns fit on a page."""
    for unit, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if weight >= max(unit, 1e4):
            return f"{weight / unit:.{int(weight < 10 * unit)}f}{suffix}"
    return f"{weight:.0f}" if weight >= 10 else f"{weight:.2g}"
