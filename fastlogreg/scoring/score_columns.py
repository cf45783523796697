"""The columns in which `predict` writes a model's scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.errors import OptionError
from fastlogreg.io import arrays
from fastlogreg.io.values import cell_text
from fastlogreg.models.softmax import SOFTMAX
from fastlogreg.options.values import number
from fastlogreg.state.spec import ModelSpec


class OutputColumns(NamedTuple):
    """Which columns `predict` writes."""

    keep: Sequence[str] = ()  # of the input
    score_column: str | None = None  # the name of the prediction, if not the loss's own
    top: int | None = None  # so many of the likeliest classes, in place of them all


class ScoreColumns:
    """One prediction for each row.

    Writers take columns of classes and then an array of numbers. `names` are in that order, and
    `order` has their places as they are written.
    """

    def __init__(self, spec: ModelSpec, asked: OutputColumns) -> None:
        self.loss = spec.loss
        self.names = [asked.score_column or spec.loss.prediction_column]
        self.class_types: list[pa.DataType] = []
        self.order = [0]

    def of(self, margins: np.ndarray) -> tuple[list[pa.Array], np.ndarray]:
        """The columns of classes and the numbers for some rows. A skipped row has NaN."""
        return [], self.loss.prediction(margins)


class AllClassColumns(ScoreColumns):
    """The likeliest class, then the probability of each class."""

    def __init__(self, spec: ModelSpec, asked: OutputColumns) -> None:
        super().__init__(spec, asked)
        values = spec.labels.values or []
        texts = [cell_text(value) for value in values]
        if all(type(value) is int and abs(value) < 1 << 63 for value in values):
            self.classes = arrays.from_numpy(np.array(values, np.int64))
        else:
            self.classes = arrays.from_bytes([t.encode(errors="surrogateescape") for t in texts])
        self.names += [f"probability_{text}" for text in texts]
        self.class_types, self.order = [self.classes.type], list(range(len(self.names)))

    def of(self, margins: np.ndarray) -> tuple[list[pa.Array], np.ndarray]:
        best, skipped = margins.argmax(axis=1), np.isnan(margins[:, 0])
        return [arrays.take(self.classes, best, skipped)], class_probabilities(margins)


class TopClassColumns(AllClassColumns):
    """The likeliest classes, each followed by its probability."""

    def __init__(self, spec: ModelSpec, asked: OutputColumns, top: int) -> None:
        super().__init__(spec, asked)
        ranks = range(min(top, len(self.classes)))
        self.names = [f"{what}_{rank + 1}" for what in ("class", "probability") for rank in ranks]
        self.class_types *= len(ranks)
        self.order = [first + rank for rank in ranks for first in (0, len(ranks))]

    def of(self, margins: np.ndarray) -> tuple[list[pa.Array], np.ndarray]:
        top, skipped = len(self.class_types), np.isnan(margins[:, 0])
        best = np.sort(np.argpartition(-margins, top - 1)[:, :top])
        order = np.argsort(-np.take_along_axis(margins, best, 1), kind="stable")
        best = np.take_along_axis(best, order, 1)
        classes = [arrays.take(self.classes, each, skipped) for each in best.T]
        return classes, np.take_along_axis(class_probabilities(margins), best, 1)


def class_probabilities(margins: np.ndarray) -> np.ndarray:
    """The softmax of each row; NaN for one that was skipped."""
    probabilities = SOFTMAX.prediction(margins)
    probabilities[np.isnan(margins[:, 0])] = np.nan
    return probabilities


def score_columns(spec: ModelSpec, asked: OutputColumns) -> ScoreColumns:
    """The columns that suit a model and the options."""
    if asked.top is None:
        return (AllClassColumns if spec.loss.is_multiclass else ScoreColumns)(spec, asked)
    if not spec.loss.is_multiclass:
        raise OptionError("--top lists the likeliest classes, so it needs a multiclass model")
    if asked.score_column:
        raise OptionError("--top writes several scores, so it does not go with --score-column")
    try:
        top = int(number(1, whole=True)(asked.top))
    except ValueError as error:
        raise OptionError(f"--top must be {error}, not {asked.top!r}") from None
    return TopClassColumns(spec, asked, top)
