"""Scoring one row in a few microseconds."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastlogreg.features import times
from fastlogreg.features.cell_reader import Cells
from fastlogreg.features.cells import read_cell
from fastlogreg.features.columns import Column
from fastlogreg.features.numbers import EXACT_LIMIT, PADDED_NUMBER, POINT, float_key
from fastlogreg.features.plan import FeaturePlan, derive_features
from fastlogreg.io.frames import cell_text
from fastlogreg.jit import kernel
from fastlogreg.models.kind import ModelKind
from fastlogreg.models.weights import row_margin_function
from fastlogreg.state.fitted import FittedModel

END = "\0"
UNUSUAL = END  # as a cell's text, it sends the row the general way


def probability(margin: float) -> float:
    """`LogisticLoss.prediction` for one float, without the microseconds that NumPy would take."""
    small = math.exp(-abs(margin))
    return (small if margin < 0 else 1.0) / (1 + small)


class RowScorer:
    """Joins a row's cells into one string for one kernel call, which holds the interpreter's lock.

    That is what lets every thread share the scratch arrays.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.featurizer = model.spec.featurizer.as_table()
        feature_spec = self.featurizer.feature_spec
        weights = model.weights
        self.values: Callable[[Any], Any] | None = None
        if feature_spec.lists:
            return
        pick = operator.itemgetter(*feature_spec.names)
        self.values = pick if len(feature_spec.kept) > 1 else lambda row: (pick(row),)
        columns = {index: feature_spec.columns[index] for index in feature_spec.kept}
        readers = {i: _reader(c) for i, c in columns.items() if c.role in ("time", "ordinal")}
        self.readers = [(feature_spec.kept.index(index), read) for index, read in readers.items()]
        modes = [
            PADDED_NUMBER if i in readers else feature_spec.modes[i] for i in feature_spec.kept
        ]
        cells = Cells(1, feature_spec.seeds, feature_spec.plan)
        self.score = _row_kernel(model.spec.kind)
        self.arguments = (
            np.array([feature_spec.kept, modes]),
            *feature_spec.plan,
            feature_spec.seeds,
            cells.keys,
            cells.numbers,
            cells.slots,
            cells.dense,
            np.array([0, len(feature_spec.fixed)]),
            weights.table,
            weights.linear,
        )

    def margin(self, row: Mapping[Any, Any]) -> float:
        margin = math.nan
        if self.values:
            try:
                values = self.values(row)
                texts = [
                    v
                    if (kind := type(v)) is str
                    else f"{v}"
                    if kind is int
                    else ""
                    if v is None
                    else _text(v)
                    for v in values
                ]
                for at, read in self.readers:
                    texts[at] = read(values[at])
                margin = self.score(np.frombuffer(END.join(texts).encode(), BYTE), *self.arguments)
            except (KeyError, UnicodeError):
                pass
        if margin != margin:  # the general way finds the score, or the error
            return float(self.model.weights.margins(self.featurizer.encode_row(row).batch)[0])
        return margin + self.model.intercept


BYTE = np.dtype(np.uint8)


def _text(value: Any) -> str:
    """A cell that is no string or integer, if its text tells all that its type would."""
    if isinstance(value, float):
        if 1e-4 <= abs(value) < 1e15 or value == 0:
            return f"{int(value)}" if value.is_integer() else float.__repr__(value)
        return "" if value != value else UNUSUAL
    if isinstance(value, np.float32):
        return UNUSUAL if abs(value) >= 2**24 else cell_text(value)
    return cell_text(value) if isinstance(value, int | np.integer | np.bool_ | str) else UNUSUAL


def _reader(column: Column) -> Callable[[Any], str]:
    """What turns a time into its seconds, or a level into its rank, as text."""
    ranks = {level: str(rank + 1) for rank, level in enumerate(column.levels)}

    def read(value: Any) -> str:
        if not (text := cell_text(value)):
            return ""
        if ranks:
            return ranks.get(text, UNUSUAL)
        seconds = times.parse_time(text, column.format)
        return UNUSUAL if seconds != seconds else repr(seconds)

    return read


@functools.cache
def _row_kernel(kind: ModelKind) -> Callable[..., float]:
    row_margin = row_margin_function(kind)

    def score_row(
        text: np.ndarray,
        columns: np.ndarray,
        bins: np.ndarray,
        edges: np.ndarray,
        crosses: np.ndarray,
        features: np.ndarray,
        terms: np.ndarray,
        size: int,
        seeds: np.ndarray,
        keys: np.ndarray,
        numbers: np.ndarray,
        slots: np.ndarray,
        dense: np.ndarray,
        starts: np.ndarray,
        table: np.ndarray,
        linear: np.ndarray,
    ) -> float:
        """The margin without the intercept; NaN if a cell needs a closer look.

        The plan comes in parts, because Numba takes longer to recognise a tuple than to score.
        """
        end = -1
        for cell in range(columns.shape[1]):
            start = end = end + 1
            while end < len(text) and text[np.uint64(end)]:
                end += 1
            column, mode = columns[0, cell], columns[1, cell]
            key, number = read_cell(text, start, end, POINT, mode, seeds[column])
            keys[column, 0], numbers[column, 0] = key, number
            is_unread = mode == PADDED_NUMBER and end > start and not abs(number) < np.inf
            if is_unread or (
                abs(number) >= EXACT_LIMIT and key == float_key(number, seeds[column])
            ):
                return np.nan
        if end != len(text):
            return np.nan
        plan = FeaturePlan(bins, edges, crosses, features, terms, size)
        derive_features(plan, seeds, keys, numbers, 0, 1, slots, dense, 0)
        return row_margin(starts, slots, None, dense, table, linear, 0)

    return kernel(score_row, kind.name, nogil=False)
