"""The labels of a multiclass model: any number of classes, each known by its number."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.labels.base import Labels, classified, distinct_labels, value_of
from fastlogreg.features.labels.label_columns import ColumnReader, ManyClassColumn

FEW_ROWS = 100  # which may all be of different classes without being ids
MOST_DISTINCT = 0.6  # classes for each row, so that two rows of each are enough
FOR_AMOUNTS = "for continuous labels use --loss squared (LinearRegression)"
TOO_MANY = f"has over {limits.MAX_CLASSES:,} classes, the limit, so may hold ids; {FOR_AMOUNTS}"


@dataclass
class ClassLabels(Labels):
    """The classes by number, each as a word and as a Python value.

    They are numbered as they first appear, and sorted when a run ends.
    """

    classes: list[list[Any]] = field(default_factory=list)
    is_frozen: bool = False  # a new label is an error

    def __post_init__(self) -> None:
        self.n_expected = len(self.classes)
        self._by_word = {word: at for at, (word, _) in reversed(list(enumerate(self.classes)))}
        self._by_value = {value: at for at, (_, value) in enumerate(self.classes)}

    @classmethod
    def for_training(cls, y: object, classes: np.ndarray | None) -> "ClassLabels":
        """The labels of a new model. `y` is a column's name or an array."""
        labels, given = cls(), y if classes is None else classes
        if isinstance(given, np.ndarray):
            labels.expect(distinct_labels(given))
        if classes is None and isinstance(y, np.ndarray) and labels._fractions():
            labels.check_not_ids(len(y), "y")  # likely amounts, so say it before any training
        labels.is_frozen = classes is not None
        return labels

    @property
    def values(self) -> list[Any]:
        """The classes: all as text, if any one is."""
        is_text = any(isinstance(value, str) for _, value in self.classes)
        return [word if is_text else value for word, value in self.classes]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def expect(self, values: list[Any]) -> None:
        if len(values) > limits.MAX_CLASSES:
            raise DataError(f"y {TOO_MANY}")
        if not self.classes:
            self.classes = [[_word(value), value] for value in values]
            self.__post_init__()

    def classify(self, value: Any, text: str) -> int:
        """The label's number. An error's message is to follow the label in a sentence."""
        if (number := self._number(value)) is not None:
            return number
        if self.is_frozen:
            raise DataError(f"is not one of the model's {len(self.classes):,} classes")
        return self._add(value)

    def of_array(self, labels: np.ndarray) -> np.ndarray:
        numbers = classified(labels, self.classify)
        if labels.dtype.kind not in "biuf":
            return np.array([numbers[value] for value in labels.tolist()], np.float64)
        return np.array([*numbers.values()], np.float64)[np.searchsorted([*numbers], labels)]

    def column_reader(self, name: str) -> ColumnReader:
        return ManyClassColumn(name, lambda text: self.classify(class_value(text), text))

    def copy(self, positive: object = None) -> "ClassLabels":
        if positive is not None:
            raise OptionError("--positive needs a model of two classes")
        return self.taken(range(len(self.classes)))

    def taken(self, numbers: range | list[int]) -> "ClassLabels":
        """A copy with only some of the classes, in the order given."""
        return replace(self, classes=[self.classes[number] for number in numbers])

    def merge(self, other: Self, name: str | None) -> None:
        for _, value in other.classes:
            if self._number(value) is None:
                self._add(value)

    def sorted_order(self) -> list[int]:
        """The classes' numbers in the order of their values."""
        return sorted(range(len(self.classes)), key=self.values.__getitem__)

    def freeze(self) -> None:
        self.is_frozen = True

    def unfreeze(self) -> None:
        self.is_frozen = False

    def for_validation(self) -> "ClassLabels":
        return replace(self.copy(), is_frozen=False)

    def renumbered(self, batch: Batch, source: Self) -> Batch:
        found = (self._number(value) for _, value in source.classes)
        numbers = [math.inf if number is None else number for number in found]
        labels = np.array(numbers, np.float64)[batch.labels.astype(np.intp)]
        return replace(batch, labels=labels).with_classes_below(len(self.classes))

    def class_sums(self, batch: Batch) -> np.ndarray:
        return np.bincount(batch.labels.astype(np.intp), batch.weights, 2).astype(np.float64)

    def class_weights(self, given: dict[str, float]) -> tuple[float, ...]:
        weights = [1.0] * max(len(self.classes) + 1, 3) if given else [1.0, 1.0]
        for label, weight in given.items():
            number = self._by_value.get(label, self._by_word.get(_word(class_value(label))))
            if number is None:
                raise OptionError(f"--class-weight names {quoted(label)}, which is not a class")
            weights[number] = weight
        return tuple(weights)

    def balanced_weights(self, class_sums: np.ndarray) -> tuple[float, ...]:
        mean = class_sums.sum() / max(np.count_nonzero(class_sums), 1)
        weights = np.divide(mean, class_sums, out=np.ones(len(class_sums)), where=class_sums > 0)
        return *weights.tolist(), 1.0

    def check_learnable(self, class_sums: np.ndarray, source: str) -> None:
        if np.count_nonzero(class_sums) < 2:
            raise DataError(f"{source}: the rows have only one class; training needs two or more")

    def check_not_continuous(self) -> None:
        """Refuse fractions, as scikit-learn does. For classes that the user did not ask for."""
        if fractions := self._fractions():
            raise DataError(
                f"Unknown label type: y has {fractions[0]:g}; {FOR_AMOUNTS}, and if such labels "
                "are classes, --multiclass (multiclass=True)"
            )

    def check_not_ids(self, rows: int, source: str) -> None:
        if rows > FEW_ROWS and len(self.classes) > MOST_DISTINCT * rows:
            raise DataError(
                f"{source}: {rows:,} rows have {len(self.classes):,} different labels, which look "
                f"like ids or amounts and not classes; {FOR_AMOUNTS}"
            )

    def _fractions(self) -> list[float]:
        return [value for _, value in self.classes if isinstance(value, float) and value % 1 != 0]

    def _number(self, value: Any) -> int | None:
        """The number of a value's class, if it has one."""
        return self._by_value.get(value, self._by_word.get(_word(value)))

    def _add(self, value: Any) -> int:
        if (number := len(self.classes)) >= limits.MAX_CLASSES:
            # Not a DataError: no one row is to blame, so none may be skipped for it.
            raise OptionError(f"the label {TOO_MANY}")
        self.classes.append([word := _word(value), value])
        self._by_word[word] = self._by_value[value] = number
        return number


def class_value(text: str) -> Any:
    """A label's text as a Python value. Codes such as `007`, `008.5` and `1_2` stay text."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,18})", text := text.strip()) and abs(int(text)) < 2**63:
        return int(text)
    is_number = re.fullmatch(r"[-+]?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]{1,2})?", text)
    return value_of(text) if is_number or text.casefold() in ("true", "false") else text


def _word(value: Any) -> str:
    """What a class is known by, so that `2`, `2.0` and `"2"` are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
