"""Saving what training changes in place. Each function adds to `undo` what puts it back."""

from contextlib import ExitStack

import numpy as np

from fastlogreg.features.sketch import SlotSketch
from fastlogreg.optim.learner import Learner


def keep_learner(undo: ExitStack, learner: Learner, slots: np.ndarray | None) -> None:
    _keep_rows(undo, learner.table, slots)
    for array in learner.linear, learner.clock, learner.losses, learner.knobs:
        _keep_rows(undo, array)
    undo.callback(setattr, learner, "settings", learner.settings)
    undo.callback(_clear_pending, learner)


def keep_census(undo: ExitStack, census: SlotSketch, slots: np.ndarray | None) -> None:
    _keep_rows(undo, census.records, slots)
    _keep_rows(undo, census.named)
    undo.callback(vars(census).update, vars(census) | {"pieces": list(census.pieces)})


def _keep_rows(undo: ExitStack, array: np.ndarray, rows: np.ndarray | None = None) -> None:
    if rows is None:
        undo.callback(np.copyto, array, array.copy())
    else:
        undo.callback(array.__setitem__, rows, array.take(rows, axis=0))


def _clear_pending(learner: Learner) -> None:
    for array in learner.pending or ():
        array[:] = 0
