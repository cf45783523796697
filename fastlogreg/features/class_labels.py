"""The labels of a multiclass model: any number of classes, each known by its number."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.batch import Batch
from fastlogreg.features.hashing import U64
from fastlogreg.features.labels import (
    ClassColumn,
    ColumnReader,
    Labels,
    distinct_labels,
    value_of,
)
from fastlogreg.io.frames import cell_text

FEW_ROWS = 100  # which may all be of different classes without being ids
MOST_DISTINCT = 0.6  # classes for each row, so that two rows of each are enough
CACHE_BITS = 16
TOO_MANY = f"has over {limits.MAX_CLASSES:,} classes, which is the limit; does it hold ids?"
FOR_AMOUNTS = "for continuous labels use --loss squared (LinearRegression)"


@dataclass
class ClassLabels(Labels):
    """The classes by number, each as a word and as a Python value.

    They are numbered as they first appear, and sorted when a run ends.
    """

    class_words = "none", "None", "NONE"

    classes: list[list[Any]] = field(default_factory=list)
    is_frozen: bool = False  # a new label is a mistake

    def __post_init__(self) -> None:
        self.n_expected = len(self.classes)  # that were known before any row was read
        self._by_word = {word: at for at, (word, _) in reversed(list(enumerate(self.classes)))}
        self._by_value = {value: at for at, (_, value) in enumerate(self.classes)}

    @classmethod
    def for_training(cls, y: object, classes: np.ndarray | None) -> "ClassLabels":
        """The labels of a new model. `y` is a column's name or an array."""
        labels, given = cls(), y if classes is None else classes
        if isinstance(given, np.ndarray):
            labels.expect(distinct_labels(given))
        labels.is_frozen = classes is not None
        return labels

    @property
    def values(self) -> list[Any]:
        """If any is text, all are."""
        is_text = any(isinstance(value, str) for _, value in self.classes)
        return [word if is_text else value for word, value in self.classes]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def expect(self, values: list[Any]) -> None:
        """They are the classes, unless there are some already."""
        if fractions := [value for value in values if _is_fraction(value)]:
            raise DataError(f"Unknown label type: y has {fractions[0]:g}; {FOR_AMOUNTS}")
        if len(values) > limits.MAX_CLASSES:
            raise DataError(f"y {TOO_MANY}")
        if not self.classes:
            self.classes = [[_word(value), value] for value in values]
            self.__post_init__()

    def classify(self, value: Any, text: str) -> int:
        """The label's number. Raises the rest of a sentence that starts with the label."""
        if (number := self._number(value)) is not None:
            return number
        if self.is_frozen:
            raise DataError(f"is not one of the model's {len(self.classes):,} classes")
        if _is_fraction(value):
            raise NotClasses(f"the label has fractions, such as {value:g}; {FOR_AMOUNTS}")
        return self._add(value)

    def of_array(self, labels: np.ndarray) -> np.ndarray:
        numbers = {}
        for value in distinct_labels(labels):
            try:
                numbers[value] = self.classify(value, cell_text(value))
            except DataError as error:
                raise DataError(f"y: the label {quoted(value)} {error}") from None
        if labels.dtype.kind not in "biuf":
            return np.array([numbers[value] for value in labels.tolist()], np.float64)
        return np.array([*numbers.values()], np.float64)[np.searchsorted([*numbers], labels)]

    def column_reader(self, name: str) -> ColumnReader:
        return ManyClassColumn(self, name)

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
            if (
                number := self._by_value.get(label, self._by_word.get(_word(class_value(label))))
            ) is None:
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

    def check_not_ids(self, rows: int, source: str) -> None:
        if rows > FEW_ROWS and len(self.classes) > MOST_DISTINCT * rows:
            raise DataError(
                f"{source}: {rows:,} rows have {len(self.classes):,} different labels, which look "
                f"like ids or amounts and not classes; {FOR_AMOUNTS}"
            )

    def _number(self, value: Any) -> int | None:
        """The number of a value's class, if it has one."""
        return self._by_value.get(value, self._by_word.get(_word(value)))

    def _add(self, value: Any) -> int:
        if (number := len(self.classes)) >= limits.MAX_CLASSES:
            raise NotClasses(f"the label {TOO_MANY}")
        self.classes.append([word := _word(value), value])
        self._by_word[word] = self._by_value[value] = number
        return number


class NotClasses(OptionError):
    """The labels are ids or amounts. No one row is to blame, so none is skipped for it."""


def class_value(text: str) -> Any:
    """A label's text as a Python value. Codes such as `007` and `1_2` stay as they are written."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,18})", text := text.strip()) and abs(int(text)) < 2**63:
        return int(text)
    is_number = re.fullmatch(r"[-+]?[0-9]*(\.[0-9]+|\.[0-9]+[eE][-+]?[0-9]{1,2})", text)
    return value_of(text) if is_number or text.casefold() in ("true", "false") else text


def _word(value: Any) -> str:
    """What a class is known by, so that `2`, `2.0` and `"2"` are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and not value.is_integer()


class ManyClassColumn(ClassColumn):
    """Reads a column of many classes, through a cache that the top bits of a key address."""

    classes: ClassLabels

    def __init__(self, classes: ClassLabels, name: str) -> None:
        super().__init__(classes, name)
        self.cached_keys = np.zeros(1 << CACHE_BITS, U64)
        self.cached_numbers = np.zeros(1 << CACHE_BITS)

    def _known(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = (keys >> 64 - CACHE_BITS).view(np.int64)
        return self.cached_numbers.take(places), self.cached_keys.take(places) == keys

    def _remember(self, key: int, target: float) -> None:
        place = key >> 64 - CACHE_BITS
        self.cached_keys[place], self.cached_numbers[place] = key, target

    def _value(self, text: str) -> Any:
        return class_value(text)
