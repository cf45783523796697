"""The labelled input of a job."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.batches.matrices import MatrixShape

Source = Any  # paths, a table in memory, or a matrix


@dataclass(frozen=True)
class Data:
    """A source with its labels and row weights. `y` names a column or is an array."""

    source: Source
    y: str | np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    y_name: str | None = None  # of the series that the array came from
    shape: MatrixShape | None = None  # of all the LIBSVM files of a job, once a pass has found it

    @property
    def label_column(self) -> str | None:
        """The column that `y` names, if it names one."""
        return self.y if isinstance(self.y, str) else None

    def check_length(self, rows: int, is_final: bool) -> None:
        """Refuse arrays that are too short for the rows so far, or in the end too long."""
        for name, array in ("y", self.y), ("sample_weight", self.sample_weight):
            if isinstance(array, np.ndarray) and (
                rows > len(array) or (is_final and rows < len(array))
            ):
                count = f"{rows:,}" if is_final else "more"
                raise DataError(f"{name} has {len(array):,} values, but X has {count} rows")
