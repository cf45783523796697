"""Where a chart's ticks and lines go in an SVG drawing. The template writes the markup."""

import math
from typing import NamedTuple

import numpy as np

from fastlogreg.viz.charts import Chart, Line, thinned

WIDTH, HEIGHT = 420, 290
LEFT = 72
RIGHT = WIDTH - 18
TOP = 10
BOTTOM = HEIGHT - 44
TICKS = 5  # about as many steps on an axis
SUFFIXES = ("", "k", "M", "B", "T")


class Axis(NamedTuple):
    """A chart's axis, from its first tick to its last. On a log axis, ticks are exponents."""

    ticks: np.ndarray
    is_log: bool
    start: float
    end: float

    @classmethod
    def covering(
        cls, values: np.ndarray, start: float, end: float, is_log: bool = False, whole: bool = False
    ) -> "Axis":
        """An axis with round ticks that holds all the values."""
        values = np.log10(values) if is_log else values
        low, high = float(values.min()), float(values.max())
        if high - low <= 1e-5 * abs(high):
            room = 0.5 if is_log else abs(high) / 10 or 1
            low, high = low - room, high + room
        least = max((high - low) / TICKS, 1 if is_log or whole else 0)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.8)
        # The slack keeps a value that is a tick but for rounding from adding another.
        steps = np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        return cls(steps * step, is_log, start, end)

    def place(self, values: np.ndarray) -> np.ndarray:
        """The coordinates of some values."""
        values = np.log10(values) if self.is_log else values
        return np.interp(values, self.ticks[[0, -1]], [self.start, self.end]).round(1)

    def marks(self) -> list[tuple[float, str]]:
        """The coordinate and the text of each tick."""
        values = 10**self.ticks if self.is_log else self.ticks
        return list(zip(self.place(values).tolist(), map(_short, values), strict=True))


def _short(number: float) -> str:
    thousands = int(math.log10(max(abs(number), 1))) // 3
    if thousands >= len(SUFFIXES):
        return f"{number:.3g}"
    return f"{number / 1000**thousands:.6g}{SUFFIXES[thousands]}"


class Drawing(NamedTuple):
    """A chart in the coordinates of its SVG picture."""

    chart: Chart
    x_marks: list[tuple[float, str]]
    y_marks: list[tuple[float, str]]
    lines: list[tuple[Line, list[tuple[float, float]]]]
    guide: list[tuple[float, float]] | None
    size: tuple[int, int] = WIDTH, HEIGHT
    frame: tuple[int, int, int, int] = LEFT, RIGHT, TOP, BOTTOM


def drawing(chart: Chart) -> Drawing:
    """Lay a chart out."""
    lines = [*chart.lines, chart.guide] if chart.guide else chart.lines
    xs, ys = np.hstack([(line.x, line.y) for line in lines])
    across = Axis.covering(xs, LEFT, RIGHT, chart.log_x, chart.whole_x)
    up = Axis.covering(ys[np.isfinite(ys)], BOTTOM, TOP)

    def points(line: Line) -> list[tuple[float, float]]:
        finite = np.isfinite(line.y)
        x, y = thinned(across.place(line.x[finite]), up.place(line.y[finite]))
        return list(zip(x.tolist(), y.tolist(), strict=True))

    drawn = [(line, points(line)) for line in chart.lines]
    guide = points(chart.guide) if chart.guide else None
    return Drawing(chart, across.marks(), up.marks(), drawn, guide)
