"""Rows in memory, renumbered so that a trial model needs only the slots that they have."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.config import LearnerConfig


class CompactRows(NamedTuple):
    """Some rows with their slots numbered from 0, so that their weights are close together."""

    rows: Batch
    config: LearnerConfig
    slots: np.ndarray  # the original of each new number

    @classmethod
    def of(cls, rows: Batch, config: LearnerConfig) -> "CompactRows":
        if not config.n_slots:
            return cls(rows, config, np.empty(0, np.int32))
        rows, slots = rows.renumbered(config.n_slots)
        units = config.standardization
        units = units._replace(slots=None if units.slots is None else units.slots[slots])
        return cls(rows, replace(config, n_slots=len(slots), standardization=units), slots)
