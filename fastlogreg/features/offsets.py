"""The offset column: a number in each row that is added to its margin, and is never learned."""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.cell_reader import CellReader
from fastlogreg.features.conversions import check_type
from fastlogreg.features.labels import SEED, AmountColumn
from fastlogreg.io.chunk import Chunk


class OffsetColumn(NamedTuple):
    """Reads the offsets of a chunk, for training and for scoring alike."""

    name: str
    mode: int  # how its numbers are spelled

    def read(self, chunk: Chunk, index: int) -> np.ndarray:
        """The offset of each row. A row that has no finite one is rejected, and gets 0."""
        own = chunk.rearranged({0: index})
        check_type(own, 0, self.name, is_list=False)
        cells = CellReader.of(own, {0: self.mode}, SEED).read()
        used = np.ones(chunk.rows, bool)
        offsets = AmountColumn(self.name, "offset", -np.inf).read(own, cells, 0, used)
        return np.where(np.isfinite(offsets), offsets, 0.0)
