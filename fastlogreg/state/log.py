"""The training log: what a model has learned from, what was chosen for it, and how that went."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import numpy as np

from fastlogreg.options import FACTOR_OPTIONS, Settings
from fastlogreg.state.change import SET, Change
from fastlogreg.state.importance_sums import NO_ROWS, ImportanceSums
from fastlogreg.state.margin_gap import MarginGap
from fastlogreg.state.spec import ModelSpec

ClassWeights = tuple[float, ...]  # see `Batch.with_class_weights`
SETTLING_ROWS = 4096  # after a change of columns, until which the earlier importances stand


def add_by_class(*parts: np.ndarray) -> np.ndarray:
    """The sum of arrays that are by class, of which some lack the later classes."""
    total = np.zeros(max(map(len, parts)))
    for part in parts:
        total[: len(part)] += part
    return total


class LearnedFile(TypedDict):
    """What a file is known by, so that it is not learned twice."""

    name: str
    size: int
    head: str  # a digest of its first bytes
    fingerprint: str


@dataclass(frozen=True)
class Choices:
    """What the latest run used for the settings that may be `auto`."""

    learning_rate: float
    l1: float
    l2: float
    epochs: int
    shuffle: bool = False
    reshuffles: bool = False  # the epochs after the first, even if that one is in order
    class_weights: ClassWeights = (1.0, 1.0)
    next_rate: float | None = None  # for later runs, if this run's suits only many epochs

    def as_settings(self) -> dict[str, float]:
        """Those that stand for an option, by its name."""
        names = "learning_rate", "l1", "l2", "epochs", "shuffle"
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class PairChoices:
    """What the first run settled of a model's interaction."""

    interactions: str
    factors: int
    factor_rate: float
    factor_l2: float
    epochs: int  # that trials found best, though a partial run takes only one


@dataclass(frozen=True)
class RunOrigin:
    """Which job wrote a checkpoint, and which model file its run went on from."""

    job_id: str
    model_path: str | None = None
    model_fingerprint: str | None = None


@dataclass
class Progress:
    """How far a run has come. A checkpoint keeps it beside the model."""

    files: list[str]  # their fingerprints
    rows_before: int  # that the model had learned in earlier runs
    is_partial: bool = False  # it is a run of `partial_fit`
    epoch: int = 0  # how many have ended
    rows: int = 0  # that a checkpoint has learned of the first epoch
    loss_limit: float | None = None  # a loss that counts as divergence
    origin: RunOrigin | None = None  # if a command started it
    checks_features: bool = True  # for signs of sorting; a format 1 run went by its labels alone

    # For early stopping.
    best_epoch: int | None = None
    improved_epoch: int = 0  # the last in which any candidate did better than before

    # For calibrating the intercept.
    readings: list[list[float]] = field(default_factory=list)  # rows, then each candidate's level
    constant_slots: list[int] = field(default_factory=list)  # see `order.has_new_constant`
    has_blocks: bool = False  # some column holds one value for a block of rows, and then another


class Measurement(NamedTuple):
    """What one batch of rows showed just before it was learned."""

    sums: ImportanceSums
    term_powers: np.ndarray  # as in `TrainingLog`


@dataclass
class TrainingLog:
    """The record of all the runs that trained a model."""

    choices: Choices
    rows: int = 0
    runs: int = 0
    pair_choices: PairChoices | None = None

    # Of the latest run.
    history: list[float] = field(default_factory=list)  # the mean loss in each epoch
    validation_history: list[float] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)
    negative_rate: float | None = None
    margin_variance: float | None = None  # on a sample of its rows
    margin_gap: MarginGap | None = None  # the same, or from the latest run that had enough
    pair_importance: list[float] = field(default_factory=list)  # see training/pair_importance.py

    # Sums over the first epoch of every run.
    weight_sum: float = 0.0
    label_sum: float = 0.0
    class_sums: list[float] = field(default_factory=list)  # in its place, if there are several
    loss_sum: float = 0.0
    curve: list[list[float]] = field(default_factory=list)  # rows, and mean loss up to them
    importance_sums: ImportanceSums | None = None
    # By standardized linear term: the number of sampled rows, its sum and its sum of squares.
    term_powers: list[list[float]] = field(default_factory=list)
    # By column, in place of the sums: in a selected model, in one of format 1, and for a while
    # after a change of columns.
    importance: dict[str, float] = field(default_factory=dict)

    files: list[LearnedFile] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    levels: list[list[float]] = field(default_factory=list)  # see training/calibration.py
    unfinished: Progress | None = None  # in a checkpoint

    @property
    def mean_label(self) -> float:
        return self.label_sum / (self.weight_sum or 1)

    @property
    def mean_loss(self) -> float:
        """The progressive loss: on each row just before it was learned."""
        return self.loss_sum / (self.weight_sum or 1)

    @property
    def earlier_rows(self) -> int:
        """How many were learned before the columns and crosses became what they are."""
        return max((change.rows for change in self.changes if change.action != SET), default=0)

    def chosen(self, settings: Settings) -> dict[str, float | str | None]:
        """What is used for each of the settings that may be `auto`."""
        chosen: dict[str, float | str | None] = {**self.choices.as_settings()}
        if self.pair_choices:
            names = "interactions", *FACTOR_OPTIONS
            return chosen | {name: getattr(self.pair_choices, name) for name in names}
        return chosen | {"interactions": None} if settings.interactions else chosen

    def copy(self) -> "TrainingLog":
        """A copy to add to. Items of its lists are shared, so they are only ever replaced."""
        return TrainingLog(**{name: copy.copy(value) for name, value in vars(self).items()})

    def add_rows(self, rows: int, loss_sum: float, weight_sum: float) -> None:
        """Record rows that were learned for the first time."""
        self.rows += rows
        self.loss_sum += loss_sum
        self.weight_sum += weight_sum
        self.curve.append([self.rows, self.mean_loss])

    def add_class_sums(self, sums: np.ndarray, n_classes: int) -> None:
        """Record the `Labels.class_sums` of rows that were learned for the first time."""
        sums = sums * np.take(self.choices.class_weights, range(len(sums)), mode="clip")
        if n_classes:
            totals = add_by_class(np.zeros(n_classes), np.array(self.class_sums), sums)
            self.class_sums = totals[:n_classes].tolist()
        else:
            self.label_sum += float(sums[1])

    def reorder_classes(self, order: list[int]) -> None:
        """Put what is by class in this order of the old numbers."""
        self.class_sums = [self.class_sums[number] for number in order]
        if (gap := self.margin_gap) and len(gap.gaps) == len(order):
            self.margin_gap = replace(gap, gaps=[gap.gaps[number] for number in order])
        if len(weights := self.choices.class_weights) > 2:
            weights = *np.take(weights, order, mode="clip").tolist(), weights[-1]
            self.choices = replace(self.choices, class_weights=weights)

    def add_pair_importance(self, measured: list[float]) -> None:
        """Record the latest measurement of the pairs, unless it had too few rows and is empty."""
        self.pair_importance = measured or self.pair_importance

    def end_run(self, files: list[LearnedFile], passed_over: Mapping[str, int]) -> None:
        """Record that a run has learned all of these files, but for some lines."""
        self.runs += 1
        self.files = self.files + files
        self.passed_over = dict(passed_over)

    def add_importance(self, found: Measurement, position: int) -> None:
        """Record a measurement that was made once so many rows had been learned."""
        since = position - self.earlier_rows
        factor = math.sqrt(since)  # the later it is, the more its model is the final one
        with np.errstate(all="ignore"):
            sums = (self.importance_sums or NO_ROWS).plus(found.sums, factor)
            powers = found.term_powers + (self.term_powers or 0)
        if sums.weight and sums.is_finite() and np.isfinite(powers).all():
            self.importance_sums, self.term_powers = sums, powers.tolist()
            if since >= min(self.earlier_rows, SETTLING_ROWS):
                self.importance = {}

    def rises(self, spec: ModelSpec, others_adapt: bool = True) -> dict[str, float]:
        """How much the mean loss would rise without each of a table's columns and crosses.

        The others adapt if a column is left out of training, but not if it breaks afterwards.
        """
        sums, groups = self.importance_sums, spec.featurizer.column_groups()
        if not (sums and groups):
            return self.importance
        rises = sums.rises(groups, spec.loss, others_adapt)
        return dict(zip(groups.titles, rises.tolist(), strict=True)) | self.importance
