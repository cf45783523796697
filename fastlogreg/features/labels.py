"""How label values become numbers, from a column or from an array."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import modes, scales
from fastlogreg.features.batch import Batch
from fastlogreg.features.cell_reader import Cells, cells_of
from fastlogreg.features.hashing import U64
from fastlogreg.features.samples import COMPARED_VALUES
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.frames import cell_text
from fastlogreg.options import Settings

SEED = np.ones(1, U64)
TRUTHS = {"1": 1.0, "t": 1.0, "y": 1.0, "0": 0.0, "-1": 0.0, "f": 0.0, "n": 0.0}
LISTED_CLASSES = 100
FOR_A_THIRD = "see --positive, or train a model of every class with --multiclass"


def word_of(text: str) -> str:
    """What a label is compared by: its number if it has one, else its folded text."""
    cell = arrays.from_bytes([text.encode(errors="surrogateescape")])
    number = cells_of(cell, SEED, modes.NUMBER).numbers[0, 0]
    return text.strip().casefold() if np.isnan(number) else f"{number:.17g}"


def value_of(text: str) -> Any:
    """A label's text as the Python value that `predict` gives back."""
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number


class ColumnReader(Protocol):
    """Turns the cells of a label, weight or impressions column into numbers."""

    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        """A number for each row. A bad cell in a used row is rejected through the chunk."""


class Labels(ABC):
    """What a model knows of its labels. Each loss has one kind, and reading rows may add to it."""

    is_frozen = False
    n_expected = 0
    class_words: ClassVar[tuple[str, ...]] = ()  # that among numbers would stand for a missing one

    @property
    def n_classes(self) -> int:
        """How many classes have a margin of their own; 0 where a row has just one."""
        return 0

    @property
    def values(self) -> list[Any] | None:
        """The classes, if there are any."""
        return None

    @abstractmethod
    def of_array(self, labels: np.ndarray) -> np.ndarray:
        """An array `y` as the numbers that the loss takes."""

    @abstractmethod
    def column_reader(self, name: str) -> ColumnReader:
        """The same for a label column."""

    def expect(self, values: list[Any]) -> None:
        """Hear all the distinct labels before any is read, as those of an array are."""

    def copy(self, positive: object = None) -> "Labels":
        """A copy for another read to add to; with `positive`, for data with labels of its own."""
        return self

    def merge(self, other: Self, name: str | None) -> None:
        """Add what a copy has met in the column of that name."""

    def freeze(self) -> None:
        """Once training is over: from now on an unknown label is a mistake."""

    def unfreeze(self) -> None:
        """Before more training, which may bring new classes where the model can take them."""

    def for_validation(self) -> "Labels":
        """What reads validation rows, whose batches then go through `renumbered`."""
        return self

    def renumbered(self, batch: Batch, source: Self) -> Batch:
        """Rows that other labels have read, but for those of a class that these do not know."""
        return batch

    def class_sums(self, batch: Batch) -> np.ndarray:
        """The weight of each class among some rows; by default, the negatives' and positives'."""
        weights = batch.weights
        positive = (batch.labels if weights is None else batch.labels * weights).sum()
        return np.array([(len(batch) if weights is None else weights.sum()) - positive, positive])

    def class_weights(self, given: dict[str, float]) -> tuple[float, ...]:
        """The arguments of `Batch.with_class_weights`, from the `class_weight` option."""
        return 1.0, 1.0

    def balanced_weights(self, class_sums: np.ndarray) -> tuple[float, ...]:
        """The same, such that all classes weigh alike."""
        if not class_sums.all():
            raise DataError("the rows have only one class, so they cannot be balanced")
        return tuple((class_sums.mean() / class_sums).tolist())

    def check_not_ids(self, rows: int, source: str) -> None:
        """Refuse labels that hardly repeat, once all the rows are read."""

    def check_learnable(self, class_sums: np.ndarray, source: str) -> None:
        """Refuse rows that cannot train a whole model, given the weight of their classes."""


class NumericLabels(Labels):
    """Labels that are amounts."""

    def of_array(self, labels: np.ndarray) -> np.ndarray:
        try:
            amounts = np.array(labels, np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"y must hold numbers: {error}") from None
        if not (is_finite := np.isfinite(amounts)).all():
            raise DataError(f"y: the label of row {is_finite.argmin() + 1} is NaN or infinity")
        size = scales.usual_size(amounts[:: len(amounts) // COMPARED_VALUES + 1].ravel())
        if len(far := scales.outliers(amounts, size)):
            label = f"the label of row {far[0] + 1}, {amounts[far[0]]:g},"
            raise DataError(f"y: {label} is too far from the others to be learned")
        return amounts

    def column_reader(self, name: str) -> ColumnReader:
        return AmountColumn(name, "label", -np.inf)


@dataclass
class AmountColumn:
    """Reads a column of finite numbers. `what` names one of them in messages."""

    name: str
    what: str
    least: float

    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        amounts = cells.numbers[index, : chunk.rows].copy()
        bad = np.flatnonzero(~(np.isfinite(amounts) & (amounts >= self.least)) & used)
        wanted = "a finite number that is not negative" if self.least == 0 else "a finite number"
        chunk.reject(bad, index, f"in {quoted(self.name)} is no {self.what}; give {wanted}")
        return amounts


@dataclass
class BinaryLabels(Labels):
    """Which labels count as 1 and which as 0. Each is listed as a word and as a Python value."""

    class_words = ("none",)  # but `None` is how Python writes a missing label

    positive: list[Any] | None = None
    negatives: list[list[Any]] = field(default_factory=list)
    is_named: bool = False  # the positive label was named, so any other may be negative
    is_frozen: bool = False  # the classes are known, and a new label is a mistake
    is_sorted: bool = False  # they came as an array, so scikit-learn expects them in rising order

    @classmethod
    def for_training(
        cls, settings: Settings, y: object, classes: np.ndarray | None
    ) -> "BinaryLabels":
        """The labels of a new model. `y` is a column's name or an array."""
        given = y if classes is None else classes
        is_open = settings.positive is None and not settings.impressions_column
        if is_open and isinstance(given, np.ndarray):
            values = distinct_labels(given)
            if len(values) == 2:
                return cls.of_two(*values)
            if values and word_of(cell_text(values[0])) not in TRUTHS:
                raise DataError(f"y has only one class, {quoted(values[0])}; pass both as classes=")
        return replace(cls.with_positive(settings.positive), is_sorted=not isinstance(y, str))

    @classmethod
    def with_positive(cls, positive: Any) -> "BinaryLabels":
        if positive is None:
            return cls()
        value = value_of(positive.strip()) if isinstance(positive, str) else positive
        return cls([word_of(cell_text(positive)), value], is_named=True)

    @classmethod
    def of_two(cls, negative: Any, positive: Any) -> "BinaryLabels":
        # Any two distinct values are classes here, even `a` and `A`.
        words = [word_of(cell_text(value)) for value in (negative, positive)]
        usual = [TRUTHS.get(word) for word in words] == [0, 1]
        return cls([words[1], positive], [[words[0], negative]], is_named=not usual, is_frozen=True)

    def expect(self, values: list[Any]) -> None:
        if len(values) == 2 and not (self.positive or self.negatives):
            vars(self).update(vars(self.of_two(*sorted(values))))

    @property
    def values(self) -> list[Any]:
        """The negative and the positive class."""
        if self.positive is None or len(self.negatives) != 1:
            return [0, 1]
        return [self.negatives[0][1], self.positive[1]]

    def freeze(self) -> None:
        self.is_frozen = self.positive is not None and len(self.negatives) == 1
        if len(self.negatives) > 1:  # the rest are raw data, and all that matters is that they vary
            self.negatives = [["", ""], ["", ""]]

    def classify(self, value: Any, text: str) -> float:
        """The label as 0 or 1. Raises the rest of a sentence that starts with the label."""
        if self.is_frozen and value in self.values:
            return float(self.values.index(value))
        word = word_of(text)
        known = [listed for listed, _ in self.negatives]
        if self.positive and word == self.positive[0]:
            if not self.is_frozen:
                self.positive[1] = value
            return 1.0
        if word in known:
            return 0.0
        truth = None if self.is_named else TRUTHS.get(word)
        clashes = word in ("0", "-1") and {"0", "-1"} & set(known)
        if self.is_frozen and (truth is None or clashes):
            classes = " and ".join(map(quoted, self.values))
            raise DataError(f"is not one of the model's labels, {classes}; {FOR_A_THIRD}")
        if not self.is_named and (truth is None or clashes):
            raise DataError(
                "is not one of 0/1, -1/1, true/false or yes/no; name the label that counts as 1 "
                "with --positive, learn every class with --multiclass, or for amounts use "
                "--loss squared"
            )
        if truth:
            self.positive = self.positive or [word, value]
        elif not self.is_frozen and len(known) < (LISTED_CLASSES if self.is_named else 1):
            self.negatives.append([word, value])
        return truth or 0.0

    def of_array(self, labels: np.ndarray) -> np.ndarray:
        targets = np.zeros(len(labels))
        for value in distinct_labels(labels):
            try:
                if self.classify(value, cell_text(value)):
                    targets += labels == value
            except DataError as error:
                raise DataError(f"y: the label {quoted(value)} {error}") from None
        return targets

    def column_reader(self, name: str) -> ColumnReader:
        return ClassColumn(self, name)

    def copy(self, positive: object = None) -> "BinaryLabels":
        if positive is not None:
            return self.with_positive(positive)
        return replace(
            self, positive=self.positive and [*self.positive], negatives=[*self.negatives]
        )

    def merge(self, other: Self, name: str | None) -> None:
        for word, value in filter(None, [other.positive, *other.negatives]):
            try:
                self.classify(value, word)
            except DataError as error:
                raise DataError(f"{quoted(value)} in {quoted(name)} {error}") from None

    def check_learnable(self, class_sums: np.ndarray, source: str) -> None:
        if not (class_sums > 0).all():
            lacks_named = self.is_named and not class_sums[1] and self.positive
            needed = f"some with {quoted(lacks_named[1])}" if lacks_named else "both"
            raise DataError(f"{source}: the rows have only one class; training needs {needed}")

    def class_weights(self, given: dict[str, float]) -> tuple[float, float]:
        weights = [1.0, 1.0]
        for label, weight in given.items():
            word = word_of(label)
            if self.positive and word == self.positive[0]:
                weights[1] = weight
            elif [word] == [listed for listed, _ in self.negatives]:
                weights[0] = weight
            elif (truth := TRUTHS.get(word)) is not None:
                weights[int(truth)] = weight
            else:
                raise OptionError(
                    f"--class-weight names {quoted(label)}, which is not one of the two labels"
                )
        return weights[0], weights[1]


def distinct_labels(labels: np.ndarray) -> list[Any]:
    """Sorted; quick for the usual two values."""
    if labels.dtype.kind in "biuf" and len(labels):
        low, high = labels.min(), labels.max()
        quick = ((labels == low) | (labels == high)).all()
        values = sorted({low.item(), high.item()}) if quick else np.unique(labels).tolist()
    else:
        values = list(set(labels.tolist()))
    if any(not cell_text(value).strip() for value in values):
        row = next(row for row, value in enumerate(labels) if not cell_text(value).strip())
        raise DataError(f"y: the label of row {row + 1} is missing (NaN)")
    try:
        return sorted(values)
    except TypeError:
        raise DataError("y mixes labels of different types, such as numbers and text") from None


class Classifier(Protocol):
    """Labels that are classes."""

    def classify(self, value: Any, text: str) -> float:
        """The label as the loss takes it. Raises the rest of a sentence that starts with it."""


class ClassColumn:
    """Reads a column of classes. Each distinct cell is classified once, then known by its key."""

    def __init__(self, classes: Classifier, name: str) -> None:
        self.classes, self.name = classes, name
        self.targets: dict[int, float] = {}
        self.usual = [U64(0), U64(0)]  # a key of each class

    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        keys = cells.keys[index, : chunk.rows]
        targets, is_known = self._known(keys)
        others = np.flatnonzero(~is_known & used)
        if len(others):
            distinct, firsts, places = np.unique(
                keys[others], return_index=True, return_inverse=True
            )
            for at in np.argsort(firsts).tolist():
                if (key := int(distinct[at])) not in self.targets:
                    self._classify(chunk, index, key, others[firsts[at]], keys)
            targets[others] = np.array([self.targets.get(key, 0) for key in distinct.tolist()])[
                places
            ]
        return targets

    def _known(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets of the keys that are quick to look up, and a mask of those."""
        positive = keys == self.usual[1]
        return positive.astype(np.float64), positive | (keys == self.usual[0])

    def _remember(self, key: int, target: float) -> None:
        self.usual[int(target)] = self.usual[int(target)] or U64(key)

    def _value(self, text: str) -> Any:
        return value_of(text)

    def _classify(self, chunk: Chunk, index: int, key: int, row: int, keys: np.ndarray) -> None:
        [text] = chunk.texts(index, [row])
        text = re.sub(rf"^([-+]?\d+)[{chr(chunk.point)}](\d+)$", r"\1.\2", text)
        try:
            target = self.classes.classify(self._value(text), text)
        except DataError as error:
            chunk.reject(np.flatnonzero(keys == U64(key)), index, f"in {quoted(self.name)} {error}")
            return
        self.targets[key] = target
        self._remember(key, target)
