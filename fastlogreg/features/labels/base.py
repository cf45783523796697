"""How label values become numbers: the interface, and its kind for a regression."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastlogreg.errors import DataError, quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import cells_of_texts
from fastlogreg.features.labels.label_columns import AmountColumn, ColumnReader
from fastlogreg.features.roles import scales
from fastlogreg.features.roles.samples import COMPARED_VALUES
from fastlogreg.io.values import cell_text


def word_of(text: str) -> str:
    """What a label is compared by: its number if it has one, else its folded text."""
    [number] = cells_of_texts([text], modes.NUMBER).numbers_of(0)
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


class Labels(ABC):
    """What a model knows of its labels. Each loss has one kind, and reading rows may add to it."""

    is_frozen = False
    n_expected = 0  # the classes that were known before any row was read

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
        """What turns a label column into those numbers."""

    def expect(self, values: list[Any]) -> None:
        """Take these as the classes, unless there are some already."""

    def copy(self, positive: object = None) -> "Labels":
        """A copy for another read to add to; with `positive`, for data with labels of its own."""
        return self

    def merge(self, other: Self, name: str | None) -> None:
        """Add what a copy has met in the column of that name."""

    def freeze(self) -> None:
        """Make any unknown label an error, as it is once training is over."""

    def unfreeze(self) -> None:
        """Let more training bring new classes, if the model can take them."""

    def for_validation(self) -> "Labels":
        """What reads validation rows, whose batches then go through `renumbered`."""
        return self

    def renumbered(self, batch: Batch, source: Self) -> Batch:
        """Rows that `source` has read, with these labels' numbers and without unknown classes."""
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
        """The class weights that give every class the same total."""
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
        return AmountColumn(name, "label")


def distinct_labels(labels: np.ndarray) -> list[Any]:
    """The different values of an array `y`, sorted. Quick for the usual two."""
    if labels.dtype.kind in "biuf" and len(labels):
        low, high = labels.min(), labels.max()
        quick = ((labels == low) | (labels == high)).all()
        values = sorted({low.item(), high.item()}) if quick else np.unique(labels).tolist()
    else:
        values = list(set(labels.tolist()))
    if any(not cell_text(value).strip() for value in values):
        row = next(row for row, value in enumerate(labels) if not cell_text(value).strip())
        raise DataError(f"y: the label of row {row + 1} is missing (NaN); drop or label that row")
    try:
        return sorted(values)
    except TypeError:
        raise DataError("y mixes labels of different types, such as numbers and text") from None


def classified(labels: np.ndarray, classify: Callable[[Any, str], float]) -> dict[Any, float]:
    """The class of each distinct value of an array `y`, in rising order of the values."""
    classes = {}
    for value in distinct_labels(labels):
        try:
            classes[value] = classify(value, cell_text(value))
        except DataError as error:
            raise DataError(f"y: the label {quoted(value)} {error}") from None
    return classes
