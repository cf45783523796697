"""The scale of a column's numbers: its centre, its spread and the edges of its quantile bins."""

import itertools
import math

import numpy as np

from fastlogreg.features.cells import numbers
from fastlogreg.features.cells.columns import TREND_LIMIT, Column
from fastlogreg.features.roles.samples import differ

SCALE_ROWS = 256
QUANTILES = 16
WIDE_GAP = 100  # times as far out as the value before: a code such as 999999, and no tail
OUTWEIGHED_ROWS = 1e8  # a value whose loss would outweigh so many others cannot be learned from


def measure_ranks(column: Column) -> None:
    """Fill in the scale of an ordinal column."""
    ranks = np.arange(1.0, len(column.levels) + 1)
    column.center = ranks.mean()
    column.spread = ranks.std()
    column.edges = ranks[1:].tolist()


def measure(column: Column, values: np.ndarray, is_regression: bool) -> None:
    """Fill in the scale of a column from its finite numbers, and whether it gets a trend."""
    column.largest = _power_below(float(abs(values).max()))
    reach = 0.0
    if column.role == "numeric":
        gap = math.sqrt(OUTWEIGHED_ROWS) if is_regression else OUTWEIGHED_ROWS
        values, reach = _without_outliers(values, gap)
        reach *= gap if len(np.unique(values)) >= QUANTILES else OUTWEIGHED_ROWS**2
    elif is_regression:  # the label may follow a long tail all the way
        reach = TREND_LIMIT * _without_outliers(values, WIDE_GAP)[1]
    # The first few values serve unless the rest disagree, so that a short first day and a long
    # one give the same encoding.
    first = values[:SCALE_ROWS]
    low, high = first.min(), first.max()
    if low < high and np.mean((values < low) | (values > high)) < 0.2 and not differ(first, values):
        values = first
    values = np.sort(values)
    unit = float(abs(values).max()) or 1.0  # keeps squares of any size within range
    tail = len(values) // 100
    core = np.clip(values, values[tail], values[-1 - tail]) / unit
    core = core if core[0] < core[-1] else values / unit
    varies = core[0] < core[-1]
    # Rounded, so that a column with one value, or one in a sea of zeros, does not give it away.
    column.spread = float(f"{max(float(core.std()) * unit, 1e-300) if varies else unit:.2g}")
    column.center = round(float(core.mean()) * unit, 1 - math.floor(math.log10(column.spread)))
    if column.role != "whole":
        places = np.arange(1, QUANTILES) * len(values) // QUANTILES
        column.edges = _round_edges(values, places)
    # Logarithmic bins resolve a long-tailed count well, but not an age or a year.
    narrow = abs(values[len(values) // 2]) > column.spread * 0.75 or values[len(values) // 4] < -1
    wanted = column.role == "real" or (column.role == "whole" and (narrow or is_regression))
    column.trend = bool(wanted and varies)
    if reach:
        column.limit = max(2 * _power_below(min(reach / column.spread, 1e300)), TREND_LIMIT)


def has_short_tail(column: Column) -> bool:
    """Whether a trend would follow a measured column about as far as its largest value."""
    return column.largest <= abs(column.center) + column.limit * column.spread


def usual_size(amounts: np.ndarray) -> float:
    """The size of the largest of some labels that is no outlier, rounded down to a power of two."""
    if not len(amounts):
        return 0.0
    return _power_below(float(abs(_without_outliers(amounts, OUTWEIGHED_ROWS)[0]).max()))


def outliers(amounts: np.ndarray, size: float) -> np.ndarray:
    """The places of the labels that would swamp all those of the `usual_size`, if there is one."""
    return np.flatnonzero(abs(amounts) > (2 * size * OUTWEIGHED_ROWS or np.inf))


def _without_outliers(values: np.ndarray, gap: float) -> tuple[np.ndarray, float]:
    """The values, and how far they reach from their median, but for a few that lie apart.

    Those are over `gap` times as far out as the value before them.
    """
    middle = float(np.partition(values, len(values) // 2)[len(values) // 2])
    distances = abs(values / 2 - middle / 2)  # halved, so as not to overflow
    tail = np.sort(distances[distances > 0])
    if not len(tail := tail[len(tail) * 9 // 10 :]):
        return values, abs(middle) or 1.0
    reach = float(tail[np.append(tail[1:] / gap > tail[:-1], True).argmax()])
    return values[distances <= reach], 2 * reach


def _power_below(size: float) -> float:
    return 2.0 ** math.floor(math.log2(size)) if size else 0.0


def _round_edges(values: np.ndarray, places: np.ndarray) -> list[float]:
    """Round numbers near the quantiles, which read well and give away no row's own value."""
    quantiles = sorted({values[0], *values[places]})
    edges = []
    for below, quantile in itertools.pairwise(map(float, quantiles)):
        digits = -math.floor(math.log10((quantile / 2 - below / 2) or abs(quantile)) - 0.3)
        edges.append(float(numbers.canonical(np.array([round(quantile, digits)]))[0]))
    return sorted(set(edges))
