"""The first rows of each column, from which its role is worked out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyarrow import types

from fastlogreg.features import numbers
from fastlogreg.features.cell_reader import CellReader, Cells
from fastlogreg.features.conversions import check_type, is_inexact
from fastlogreg.features.hashing import U64, missing_key
from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 1 << 21
FEWEST_ROWS = 256
GLANCED_VALUES = 20


def sample_rows(columns: int) -> int:
    return max(min(SAMPLE_ROWS, SAMPLE_CELLS // max(columns, 1)), FEWEST_ROWS)


@dataclass
class Sample:
    """One column of the first rows, read as if it held numbers."""

    chunks: list[Chunk]
    index: int
    keys: np.ndarray
    numbers: np.ndarray
    present: np.ndarray
    inexact: bool

    def texts(self, rows: np.ndarray) -> list[str]:
        found, start = [], 0
        for chunk in self.chunks:
            own = rows[(rows >= start) & (rows < start + chunk.rows)] - start
            found += chunk.texts(self.index, own) if len(own) else []
            start += chunk.rows
        return found

    def distinct_texts(self, mask: np.ndarray, limit: int) -> list[str]:
        rows = np.flatnonzero(mask)
        return self.texts(np.sort(rows[np.unique(self.keys[rows], return_index=True)[1]])[:limit])

    def looks_like(self, form: re.Pattern[str], mask: np.ndarray) -> bool:
        """Whether the first few cells under the mask all have this form."""
        return all(map(form.fullmatch, self.texts(np.flatnonzero(mask)[:GLANCED_VALUES])))


def take_samples(chunks: list[Chunk], names: Sequence[str], modes: dict[int, int]) -> list[Sample]:
    """`chunks` hold exactly the sampled rows."""
    seeds = np.ones(len(names), U64)
    parts = []
    for chunk in chunks:
        flat, nested = {}, []
        for index, name in enumerate(names):
            array = chunk.cells[index]
            if isinstance(array, int) or not types.is_nested(arrays.value_type(array.type)):
                flat[index] = modes.get(index, numbers.NUMBER)
            else:
                check_type(chunk, index, name, is_list=True)
                nested.append(index)
        cells = CellReader.of(chunk, flat, seeds).read()
        cells.keys[nested], cells.numbers[nested] = 0, np.nan
        parts.append(cells)
    joined = Cells(0, seeds)
    joined.rows = sum(cells.rows for cells in parts)
    joined.keys = np.hstack([cells.keys[:, : cells.rows] for cells in parts])
    joined.numbers = np.hstack([cells.numbers[:, : cells.rows] for cells in parts])
    present = joined.keys != missing_key(seeds[:1])
    large = abs(joined.numbers) >= numbers.EXACT_LIMIT
    samples = []
    for index, (keys, values) in enumerate(zip(joined.keys, joined.numbers, strict=True)):
        inexact = bool(large[index].any() and is_inexact(joined, index).any())
        samples.append(Sample(chunks, index, keys, values, present[index], inexact))
    return samples
