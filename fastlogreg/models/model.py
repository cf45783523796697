"""A trained model. It is never changed once made, so any number of threads may share it."""

import copy
import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.columns import RAW
from fastlogreg.features.labels import Classes
from fastlogreg.features.matrices import Moments
from fastlogreg.features.names import Names
from fastlogreg.features.sketch import SlotCounts
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.models.losses import LOGISTIC, Loss
from fastlogreg.models.weights import Weights
from fastlogreg.options import Settings, spelled
from fastlogreg.training.importance import Marks


@dataclass
class ModelSpec:
    """How rows become features and labels."""

    loss: Loss
    settings: Settings
    classes: Classes
    feature_spec: FeatureSpec | None = None
    width: int = 0
    label: str | None = None
    layout: list[str] | None = None  # the columns of a file that has no header
    unused: dict[str, str] = field(default_factory=dict)  # columns that are no features, and why

    @property
    def is_logistic(self) -> bool:
        return self.loss is LOGISTIC

    def with_own_classes(self) -> "ModelSpec":
        """A copy for whatever reads labels, which adds to the classes."""
        return replace(self, classes=copy.deepcopy(self.classes))

    def offset(self, negative_rate: float | None) -> float:
        """What sampling the negatives adds to a row's true margin."""
        if negative_rate not in (None, 1) and not self.is_logistic:
            raise OptionError(f"{spelled('negative_rate')} is for logistic loss only")
        return -math.log(negative_rate or 1)


@dataclass
class Record:
    """What a model was trained on, and how that went. All of it is plain JSON."""

    rows: int = 0
    runs: int = 0
    choices: dict[str, Any] = field(default_factory=dict)  # the settings as they were resolved
    # Of the latest run.
    history: list[float] = field(default_factory=list)
    validation_history: list[float] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)
    negative_rate: float | None = None
    # Sums over the first pass of every run.
    weight_sum: float = 0.0
    label_sum: float = 0.0
    loss_sum: float = 0.0
    curve: list[list[float]] = field(default_factory=list)  # rows, and mean loss up to them
    marks: dict[str, list[float]] = field(default_factory=dict)  # by column; see `exam.Marks`
    examined: float = 0.0
    files: list[dict[str, Any]] = field(default_factory=list)
    shifts: list[list[float]] = field(default_factory=list)  # see `shifts.shift_curve`
    levels: list[list[float]] = field(default_factory=list)  # see `steadying.steady`
    unfinished: dict[str, Any] | None = None  # where a checkpoint stands in its run

    def add_exam(self, marks: Marks, position: int) -> None:
        trust = math.sqrt(position)  # the later the exam, the more its model is the final one
        for title, (slope, curvature) in marks.sums.items():
            before = self.marks.get(title, [0.0, 0.0])
            self.marks[title] = [before[0] + slope * trust, before[1] + curvature * trust]
        self.examined += marks.weight * trust

    @property
    def mean_label(self) -> float:
        return self.label_sum / (self.weight_sum or 1)


@dataclass
class Model:
    spec: ModelSpec
    record: Record
    slots: np.ndarray  # in rising order
    hashed: np.ndarray  # the slots' weights
    linear: np.ndarray
    intercept: float
    tally: SlotCounts | None = None  # beside the slots, for a table
    moments: Moments | None = None  # for a matrix
    state: dict[str, np.ndarray] | None = None  # the learner's; None in a selected model

    @functools.cached_property
    def weights(self) -> Weights:
        if self.spec.feature_spec is None:  # either half serves, as the matrix is sparse or dense
            coefficients = self.coefficients()
            return Weights(coefficients, coefficients, self.intercept)
        table = np.zeros(self.spec.feature_spec.size, self.hashed.dtype)
        table[self.slots] = self.hashed
        return Weights(table, self.linear, self.intercept)

    @property
    def is_dense(self) -> bool:
        """Whether it was trained on a dense matrix."""
        return self.spec.feature_spec is None and len(self.linear) > 0

    @property
    def nonzero_weights(self) -> int:
        return int(np.count_nonzero(self.hashed) + np.count_nonzero(self.linear))

    def for_scoring(self) -> "Model":
        """A copy with no more than scoring reads, which lets go of the bytes of its file."""
        tally = self.tally and replace(self.tally, names=Names.join([]), leads=np.empty(0))
        state = self.state and {}  # scoring asks only whether there was one
        return replace(
            self,
            slots=self.slots.astype(np.int32),
            hashed=self.hashed.copy(),
            linear=self.linear.copy(),
            tally=copy.deepcopy(tally),
            state=state,
        )

    def check_resumable(self) -> None:
        if not self.state:
            raise DataError("a selected model only scores; resume the model that it came from")

    def coefficients(self) -> np.ndarray:
        """The linear terms' weights, then the slots', which start after them."""
        feature_spec = self.spec.feature_spec
        coefficients = np.zeros(feature_spec.size if feature_spec else self.spec.width)
        coefficients[self.slots] = self.hashed
        coefficients[: len(self.linear)] += self.linear
        return coefficients

    def linear_spreads(self) -> np.ndarray:
        if feature_spec := self.spec.feature_spec:
            own = [
                feature_spec.columns[i].spread if kind == RAW else 1
                for i, kind in feature_spec.terms
            ]
            return np.array(own, float)
        assert self.moments is not None
        return self.moments.spread[: len(self.linear)]

    def sized_weights(self) -> np.ndarray:
        """The slots' and then the linear weights, each in units of its input's spread."""
        spreads = self.moments.at(self.slots).spread if self.moments else 1.0
        return np.concatenate([self.hashed * spreads, self.linear * self.linear_spreads()])
