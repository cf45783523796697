"""Scoring one row in a few microseconds."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells import modes, times
from fastlogreg.features.cells.cell_reader import Cells
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.numbers import EXACT_LIMIT, float_key
from fastlogreg.features.cells.one_cell import NULL_TEXTS, read_cell
from fastlogreg.features.cells.plan import FeaturePlan, derive_features
from fastlogreg.features.cells.spelling import POINT_THOUSANDS
from fastlogreg.io.headers import fold
from fastlogreg.io.nested import CLASH_SUFFIX, flattened
from fastlogreg.io.values import cell_text
from fastlogreg.jit import Memory, Value, kernel, traced
from fastlogreg.models.interaction import Interaction
from fastlogreg.models.kind import ModelKind
from fastlogreg.models.outputs import Intercept, as_intercept
from fastlogreg.models.pair_weights import row_pairs_function
from fastlogreg.models.weights import row_margin_function
from fastlogreg.scoring.row_batch import RowBatch
from fastlogreg.state.fitted import FittedModel

BYTE = np.dtype(np.uint8)
END = "\0"
UNUSUAL = END  # as a cell's text, it sends the row to the general encoder


def probability(margin: float) -> float:
    """`LogisticLoss.prediction` for one float, without the microseconds that NumPy would take."""
    small = math.exp(-abs(margin))
    return (small if margin < 0 else 1.0) / (1 + small)


class RowScorer:
    """Scores a dict by joining its cells into one string for one kernel call. Safe on any thread.

    A call takes its scratch arrays out of a list and puts them back, so no two ever share any.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.featurizer = model.spec.featurizer.as_table()
        feature_spec = self.featurizer.feature_spec
        flat = [index for index in feature_spec.kept if index not in feature_spec.lists]
        columns = [feature_spec.columns[index] for index in flat]
        self.values = _picker([column.name for column in columns])
        self.lists = _picker([feature_spec.columns[index].name for index in feature_spec.lists])
        self.is_nested = any("." in name for name in self.featurizer.scoring_columns)
        self.has_clash = any(name.endswith(CLASH_SUFFIX) for name in feature_spec.names)
        readers = enumerate(map(_reader, columns))
        self.readers = [(at, read) for at, read in readers if read]
        self.blanks = dict.fromkeys(feature_spec.names)
        self.folded = set(map(fold, feature_spec.names))
        is_strict = [column.role in ("time", "ordinal", "numeric") for column in columns]
        cell_modes = list(map(_cell_mode, columns))
        self.cell_modes = np.array([flat, cell_modes, is_strict], np.int64)
        self.needs_batch = bool(feature_spec.lists) or model.spec.loss.is_multiclass
        kinds = model.spec.kind, model.pairs and model.pairs.term.kind
        self.score = _row_kernel(None, None) if self.needs_batch else _row_kernel(*kinds)
        self.spare_scratch = [self._new_scratch()]

    def _new_scratch(self) -> tuple[tuple[np.ndarray | int, ...], RowBatch | None]:
        """What the kernel takes after the text, with arrays of its own; and any batch of those."""
        feature_spec, weights = self.featurizer.feature_spec, self.model.weights
        cells = Cells(1, feature_spec.seeds, feature_spec.plan)
        cells.dense[:] = 0  # as the terms of a dropped vector stay
        arguments = (
            self.cell_modes,
            *feature_spec.plan,
            feature_spec.seeds,
            cells.keys,
            cells.numbers,
            cells.slots,
            cells.dense,
        )
        if self.needs_batch:
            return arguments, RowBatch(feature_spec, cells)
        width = len(feature_spec.fixed)
        pairs = weights.pairs.row_arguments(width) if weights.pairs else ()
        return (*arguments, np.array([0, width]), weights.table, weights.linear, *pairs), None

    def margin(self, row: Mapping[Any, Any]) -> Intercept:
        """One row's margin, or those of its classes. An absent key is a missing value."""
        try:
            try:
                cells, values, lists = row, self.values(row), self.needs_batch and self.lists(row)
            except KeyError:
                cells = self._with_blanks(row)
                values, lists = self.values(cells), self.needs_batch and self.lists(cells)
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
            text = np.frombuffer(END.join(texts).encode(), BYTE)
            try:
                scratch = self.spare_scratch.pop()
            except IndexError:
                scratch = self._new_scratch()
            margin = self.score(text, *scratch[0])
            if name := self.featurizer.offset:  # which may be absent, unless an option named it
                margin += _offset(cells.get(name, None if self.featurizer.offset_column else 0))
            try:
                if margin == margin and not scratch[1]:
                    return margin + self.model.intercept
                if margin == margin and scratch[1] and (batch := scratch[1].complete(lists or ())):
                    return margin + self._margin_of(batch)
            finally:
                self.spare_scratch.append(scratch)
        except (KeyError, UnicodeError, OverflowError):
            pass
        # The general encoder finds the score, or the error.
        return self._margin_of(self.featurizer.encode_row(row).batch)

    def _margin_of(self, batch: Batch) -> Intercept:
        return as_intercept(self.model.weights.margins(batch)[0])

    def _with_blanks(self, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The flat row with absent keys as missing values, unless other keys might match."""
        flat = flattened(row) if self.is_nested else row
        others = flat.keys() - self.blanks.keys()
        is_unlike = len(others) == len(flat) or any(fold(str(key)) in self.folded for key in others)
        return row if is_unlike or self.has_clash else {**self.blanks, **flat}


def _cell_mode(column: Column) -> int:
    """How the kernel reads a column's text, once `_reader` has made times and levels numbers."""
    if column.role in ("time", "ordinal"):
        return modes.NUMBER
    return modes.for_dialect(column.mode or 0, modes.POINT)


def _picker(names: list[str]) -> Callable[[Mapping[Any, Any]], tuple[Any, ...]]:
    """What gives a dict's values for these keys, as a tuple of any length."""
    if len(names) > 1:
        return operator.itemgetter(*names)
    return lambda row: tuple(row[name] for name in names)


def _text(value: object) -> str:
    """A cell that is no string or integer, if its text tells all that its type would."""
    if isinstance(value, float):
        if 1e-4 <= abs(value) < 1e15 or value == 0:
            return f"{int(value)}" if value.is_integer() else float.__repr__(value)
        return "" if value != value else UNUSUAL
    if isinstance(value, np.float32):
        return UNUSUAL if abs(value) >= 2**24 else cell_text(value)
    return cell_text(value) if isinstance(value, int | np.integer | np.bool_ | str) else UNUSUAL


def _offset(value: object) -> float:
    """An offset as a table's would be read; NaN if it needs the general encoder."""
    if not isinstance(value, int | float) or not (1e-30 < abs(value) < 2**24 or value == 0):
        return math.nan
    return float(np.float32(value))


def _reader(column: Column) -> Callable[[object], str] | None:
    """What turns a value into the text that the kernel needs, if its own text will not do."""
    if column.role == "time":
        return functools.partial(_time_text, column)
    if column.role == "ordinal":
        ranks = {level: str(rank + 1) for rank, level in enumerate(column.levels)}
        if NULL_TEXTS.isdisjoint(ranks):  # or else a missing cell may be that level
            ranks[""] = ""
        return lambda value: ranks.get(cell_text(value), UNUSUAL)
    if column.role == "open":
        return functools.partial(_open_text, column)
    return _number_text if column.spelling and column.spelling.marks == POINT_THOUSANDS else None


def _time_text(column: Column, value: object) -> str:
    seconds = times.seconds_of_text(text, column) if (text := cell_text(value)) else math.nan
    return UNUSUAL if seconds == times.NOT_A_TIME else repr(seconds)  # NaN reads as missing


def _number_text(value: object) -> str:
    """A number's text. A typed 1.234 gets one more digit, so that its point is a decimal one."""
    text = _text(value)
    return f"{text}0" if not isinstance(value, str) and text[-4:-3] == "." else text


def _open_text(column: Column, value: object) -> str:
    number = times.open_number_of_text(cell_text(value), column)
    return _number_text(value) if number != number else repr(number)


@functools.cache
def _row_kernel(kind: ModelKind | None, interaction: Interaction | None) -> Callable[..., float]:
    """The kernel that scores a row's text. With no `kind` it only reads the row."""
    row_margin, row_pairs = kind and row_margin_function(kind), row_pairs_function(interaction)

    @traced(np.float64)
    def margin_of(slots: Memory, dense: Memory, *weights: Value) -> Value:
        if not row_margin:
            return slots.size.constant([0], np.float64)
        starts, table, linear, *pairs = weights
        margin = row_margin(starts, slots, None, dense, table, linear, slots.size * 0)
        return margin + row_pairs(starts, slots, *pairs)

    def score_row(
        text: np.ndarray,
        columns: np.ndarray,
        bins: np.ndarray,
        edges: np.ndarray,
        crosses: np.ndarray,
        features: np.ndarray,
        terms: np.ndarray,
        n_terms: int,
        first_slot: int,
        size: int,
        seeds: np.ndarray,
        keys: np.ndarray,
        numbers: np.ndarray,
        slots: np.ndarray,
        dense: np.ndarray,
        *weights: np.ndarray | float,
    ) -> float:
        """The margin without the intercept; NaN if a cell needs the general encoder.

        The plan comes in parts, because Numba takes longer to recognise a tuple than to score.
        """
        end = -1
        for cell in range(columns.shape[1]):
            start = end = end + 1
            while end < len(text) and text[np.uint64(end)]:
                end += 1
            column, mode = columns[0, cell], columns[1, cell]
            key, number = read_cell(text, start, end, modes.POINT, mode, seeds[column])
            keys[column, 0], numbers[column, 0] = key, number
            is_unread = columns[2, cell] and end > start and not abs(number) < np.inf
            if is_unread or (
                abs(number) >= EXACT_LIMIT and key == float_key(number, seeds[column])
            ):
                return np.nan
        if max(end, 0) != len(text):
            return np.nan
        plan = FeaturePlan(bins, edges, crosses, features, terms, n_terms, first_slot, size)
        derive_features(plan, seeds, keys, numbers, 0, 1, slots, dense, 0)
        return margin_of(slots, dense, *weights)

    variant = "_".join(
        [kind.name if kind else "cells", *([interaction.variant] if interaction else [])]
    )
    return kernel(score_row, variant, nogil=False)  # too short to be worth releasing the lock
