"""Readers that turn the cells of a label, weight, offset or impressions column into numbers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pyarrow import types

from fastlogreg.errors import DataError, quoted
from fastlogreg.features.cells.cell_reader import Cells, cells_of_column, cells_of_texts
from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.cells.modes import TEXT
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk

CACHE_BITS = 16


class ColumnReader(ABC):
    """Turns the cells of one column, which were read as numbers, into a number for each row."""

    def prepare(self, chunk: Chunk, cells: Cells) -> None:
        """Correct the keys of a label column, which is column 0. Safe on any thread."""

    @abstractmethod
    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        """A number for each row. A bad cell in a used row is rejected through the chunk."""


@dataclass
class AmountColumn(ColumnReader):
    """Reads a column of finite numbers. `what` names one of them in messages."""

    name: str
    what: str
    least: float = -np.inf

    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        amounts = cells.numbers_of(index).copy()
        bad = np.flatnonzero(~(np.isfinite(amounts) & (amounts >= self.least)) & used)
        wanted = "a finite number that is not negative" if self.least == 0 else "a finite number"
        chunk.reject(bad, index, f"in {quoted(self.name)} is no {self.what}; give {wanted}")
        return amounts


class ClassColumn(ColumnReader):
    """Reads a column of classes. Each distinct cell is classified once, then known by its key."""

    class_words: ClassVar[tuple[str, ...]]  # classes here, though among numbers they are missing

    def __init__(self, name: str, classify: Callable[[str], float]) -> None:
        self.name, self.classify = name, classify
        self.by_key: dict[int, float] = {}

    def prepare(self, chunk: Chunk, cells: Cells) -> None:
        is_missing, is_by_text = cells.is_missing(0), self._compares_text(chunk)
        if is_by_text or is_missing.any():
            keys = cells_of_column(chunk, 0, TEXT).keys_of(0)
            is_word = np.isin(keys, cells_of_texts(self.class_words, TEXT).keys_of(0))
            np.copyto(cells.keys_of(0), keys, where=np.where(is_missing, is_word, is_by_text))

    def read(self, chunk: Chunk, cells: Cells, index: int, used: np.ndarray) -> np.ndarray:
        keys = cells.keys_of(index)
        classes, is_cached = self._cached(keys)
        if len(rows := np.flatnonzero(~is_cached & used)):
            distinct, firsts, places = np.unique(keys[rows], return_index=True, return_inverse=True)
            for at in np.argsort(firsts).tolist():
                if (key := int(distinct[at])) not in self.by_key:
                    self._add(chunk, index, key, rows[firsts[at]], keys)
            classes[rows] = np.array([self.by_key.get(key, 0) for key in distinct.tolist()])[places]
        return classes

    def _add(self, chunk: Chunk, index: int, key: int, row: int, keys: np.ndarray) -> None:
        """Classify the cell in which a key first appears, or reject all the rows that have it."""
        [text] = chunk.texts(index, [row])
        text = re.sub(rf"^([-+]?\d+)[{chr(chunk.point)}](\d+)$", r"\1.\2", text)
        try:
            self.by_key[key] = self.classify(text)
        except DataError as error:
            chunk.reject(np.flatnonzero(keys == U64(key)), index, f"in {quoted(self.name)} {error}")
        else:
            self._cache(key, self.by_key[key])

    def _compares_text(self, chunk: Chunk) -> bool:
        """Whether cells that read as the same number may be different classes."""
        return False

    @abstractmethod
    def _cached(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The classes of the keys that are in the cache, and a mask of those."""

    @abstractmethod
    def _cache(self, key: int, number: float) -> None: ...


class TwoClassColumn(ClassColumn):
    """Reads a column of two classes. Its cache is one key of each."""

    class_words = ("none",)  # but `None` is how Python writes a missing label

    def __init__(self, name: str, classify: Callable[[str], float]) -> None:
        super().__init__(name, classify)
        self.cached_keys = [U64(0), U64(0)]

    def _cached(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_positive = keys == self.cached_keys[1]
        return is_positive.astype(np.float64), is_positive | (keys == self.cached_keys[0])

    def _cache(self, key: int, number: float) -> None:
        self.cached_keys[int(number)] = self.cached_keys[int(number)] or U64(key)


class ManyClassColumn(ClassColumn):
    """Reads a column of many classes. Its cache is a table that the top bits of a key address."""

    class_words = "none", "None", "NONE"

    def __init__(self, name: str, classify: Callable[[str], float]) -> None:
        super().__init__(name, classify)
        self.cached_keys = np.zeros(1 << CACHE_BITS, U64)
        self.cached_numbers = np.zeros(1 << CACHE_BITS)

    def _compares_text(self, chunk: Chunk) -> bool:
        # As numbers, `yes` is 1 and fractions are rounded to 24 bits.
        cells = chunk.cells[0]
        return isinstance(cells, int) or not types.is_integer(arrays.value_type(cells.type))

    def _cached(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = (keys >> 64 - CACHE_BITS).view(np.int64)
        return self.cached_numbers.take(places), self.cached_keys.take(places) == keys

    def _cache(self, key: int, number: float) -> None:
        place = key >> 64 - CACHE_BITS
        self.cached_keys[place], self.cached_numbers[place] = key, number
