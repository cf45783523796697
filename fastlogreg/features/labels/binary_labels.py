"""The labels of a model of two classes: which count as 1, and which as 0."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.labels.base import Labels, classified, distinct_labels, value_of, word_of
from fastlogreg.features.labels.label_columns import ColumnReader, TwoClassColumn
from fastlogreg.io.values import cell_text
from fastlogreg.options import Settings

TRUTHS = {"1": 1.0, "t": 1.0, "y": 1.0, "0": 0.0, "-1": 0.0, "f": 0.0, "n": 0.0}
LISTED_CLASSES = 100
THIRD_CLASS_FIX = "see --positive, or train a model of every class with --multiclass"


@dataclass
class BinaryLabels(Labels):
    """Which labels count as 1 and which as 0. Each is listed as a word and as a Python value."""

    positive: list[Any] | None = None
    negatives: list[list[Any]] = field(default_factory=list)
    is_named: bool = False  # the positive label was named, so any other may be negative
    is_frozen: bool = False  # the classes are known, and a new label is an error
    is_sorted: bool = False  # they came as an array, so scikit-learn expects them in rising order

    @classmethod
    def for_training(
        cls, settings: Settings, y: object, classes: np.ndarray | None
    ) -> "BinaryLabels":
        """The labels of a new model. `y` is a column's name or an array."""
        if len(values := given_classes(settings, y, classes)) == 2:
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
        if len(self.negatives) > 1:  # their values are the user's data, so only keep that they vary
            self.negatives = [["", ""], ["", ""]]

    def classify(self, value: Any, text: str) -> float:
        """The label as 0 or 1. An error's message is to follow the label in a sentence."""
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
            raise DataError(f"is not one of the model's labels, {classes}; {THIRD_CLASS_FIX}")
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
        for value, target in classified(labels, self.classify).items():
            if target:
                targets += labels == value
        return targets

    def column_reader(self, name: str) -> ColumnReader:
        return TwoClassColumn(name, lambda text: self.classify(value_of(text), text))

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


def given_classes(settings: Settings, y: object, classes: np.ndarray | None) -> list[Any]:
    """The classes of an array of labels; none for a column, or where options define the label."""
    given = y if classes is None else classes
    is_open = settings.positive is None and not settings.impressions_column
    return distinct_labels(given) if is_open and isinstance(given, np.ndarray) else []
