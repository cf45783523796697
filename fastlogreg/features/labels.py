"""Labels and row weights, from columns or from arrays."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features import numbers
from fastlogreg.features.cell_reader import Cells, cells_of
from fastlogreg.features.hashing import U64
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.frames import cell_text

SEED = np.ones(1, U64)
TRUTHS = {"1": 1.0, "t": 1.0, "y": 1.0, "0": 0.0, "-1": 0.0, "f": 0.0, "n": 0.0}
LISTED_CLASSES = 100


def word_of(text: str) -> str:
    """What a label is compared by: its number if it has one, else its folded text."""
    cell = arrays.from_bytes([text.encode(errors="surrogateescape")])
    number = cells_of(cell, SEED, numbers.NUMBER).numbers[0, 0]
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


@dataclass
class Classes:
    """Which labels count as 1 and which as 0. Each is listed as a word and as a Python value."""

    positive: list[Any] | None = None
    negatives: list[list[Any]] = field(default_factory=list)
    named: bool = False  # the positive label was named, so any other may be negative
    settled: bool = False  # the classes are known, and a new label is a mistake
    is_sorted: bool = False  # they came as an array, so scikit-learn expects them in rising order

    @classmethod
    def starting_with(cls, positive: Any) -> "Classes":
        if positive is None:
            return cls()
        value = value_of(positive.strip()) if isinstance(positive, str) else positive
        return cls([word_of(cell_text(positive)), value], named=True)

    @classmethod
    def of_two(cls, negative: Any, positive: Any) -> "Classes":
        # Any two distinct values are classes here, even `a` and `A`.
        words = [word_of(cell_text(value)) for value in (negative, positive)]
        usual = [TRUTHS.get(word) for word in words] == [0, 1]
        return cls([words[1], positive], [[words[0], negative]], named=not usual, settled=True)

    @property
    def values(self) -> list[Any]:
        """The negative and the positive class."""
        if self.positive is None or len(self.negatives) != 1:
            return [0, 1]
        return [self.negatives[0][1], self.positive[1]]

    def settle(self) -> None:
        self.settled = self.positive is not None and len(self.negatives) == 1
        if len(self.negatives) > 1:  # the rest are raw data, and all that matters is that they vary
            self.negatives = [["", ""], ["", ""]]

    def classify(self, value: Any, text: str) -> float:
        """The label as 0 or 1. Raises the rest of a sentence that starts with the label."""
        if self.settled and value in self.values:
            return float(self.values.index(value))
        word = word_of(text)
        known = [listed for listed, _ in self.negatives]
        if self.positive and word == self.positive[0]:
            if not self.settled:
                self.positive[1] = value
            return 1.0
        if word in known:
            return 0.0
        truth = None if self.named else TRUTHS.get(word)
        clashes = word in ("0", "-1") and {"0", "-1"} & set(known)
        if self.settled and (truth is None or clashes):
            classes = " and ".join(map(quoted, self.values))
            raise DataError(f"is not one of the model's labels, {classes}; see --positive")
        if not self.named and (truth is None or clashes):
            raise DataError(
                "is not one of 0/1, -1/1, true/false or yes/no; name the label that counts as 1 "
                "with --positive, or use --loss squared for amounts"
            )
        if truth:
            self.positive = self.positive or [word, value]
        elif not self.settled and len(known) < (LISTED_CLASSES if self.named else 1):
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

    def weights(self, class_weight: dict[str, float]) -> tuple[float, float]:
        """The weights of the negative and the positive class."""
        weights = [1.0, 1.0]
        for label, weight in class_weight.items():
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


class LabelColumn:
    """Reads a column of classes. Each distinct cell is classified once, then known by its key."""

    def __init__(self, classes: Classes, name: str) -> None:
        self.classes, self.name = classes, name
        self.targets: dict[int, float] = {}
        self.usual = [U64(0), U64(0)]  # a key of each class

    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        keys = cells.keys[index, : chunk.rows]
        positive = keys == self.usual[1]
        targets = positive.astype(np.float64)
        others = np.flatnonzero(~positive & (keys != self.usual[0]) & used)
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

    def _classify(self, chunk: Chunk, index: int, key: int, row: int, keys: np.ndarray) -> None:
        [text] = chunk.texts(index, [row])
        text = re.sub(rf"^([-+]?\d+)[{chr(chunk.point)}](\d+)$", r"\1.\2", text)
        try:
            target = self.classes.classify(value_of(text), text)
        except DataError as error:
            chunk.reject(np.flatnonzero(keys == U64(key)), index, f"in {quoted(self.name)} {error}")
            return
        self.targets[key] = target
        self.usual[int(target)] = self.usual[int(target)] or U64(key)
