"""A model while it learns: whole tables that change in place, made from a model and back."""

import contextlib
import copy
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.features.batch import Batch
from fastlogreg.features.matrices import Moments
from fastlogreg.features.sketch import SlotSketch
from fastlogreg.inspection.shifts import shift_curve
from fastlogreg.models.losses import Loss
from fastlogreg.models.model import Model, ModelSpec, Record
from fastlogreg.optim.learner import Design, Knobs, Learner
from fastlogreg.optim.optimizers import RULES
from fastlogreg.options import Settings
from fastlogreg.runtime.threads import ordered_map
from fastlogreg.training import rollback

WIDE = 1 << 16  # columns of a sparse matrix
PIECE_SLOTS = 1 << 17
DIVERGED = "training diverged; lower --learning-rate (learning_rate), or leave it at 'auto'"


class Blueprint(NamedTuple):
    """What a new model starts from."""

    loss: Loss
    settings: Settings
    classes: np.ndarray | None = None
    coef_init: Any = None
    intercept_init: Any = None


def design_for(
    spec: ModelSpec,
    frame: np.ndarray,
    scales: np.ndarray | None,
    gradient_unit: float,
    is_dense: bool,
) -> Design:
    settings, feature_spec = spec.settings, spec.feature_spec
    # Single precision halves the main job's memory traffic. Everything else is exact to the book.
    is_wide = feature_spec or (spec.width > WIDE and not is_dense and scales is None)
    is_main_job = is_wide and spec.is_logistic and settings.optimizer == "ftrl"
    batch_size = math.inf if settings.batch_size == "all" else settings.batch_size
    matrix_slots = 0 if is_dense else spec.width
    return Design(
        rule=RULES[settings.optimizer],
        loss=spec.loss,
        slots=feature_spec.size if feature_spec else matrix_slots,
        dtype=np.float32 if is_main_job else np.float64,
        frame=frame,
        scales=scales,
        gradient_unit=gradient_unit,
        batch_size=1 if settings.optimizer == "lbfgs" else batch_size,
        decay=settings.decay,
        half_life=settings.half_life,
        crosses=feature_spec.cross_places if feature_spec else None,
    )


@dataclass
class TrainState:
    spec: ModelSpec
    record: Record
    learner: Learner
    census: SlotSketch | None
    moments: Moments | None
    probe: Batch | None = None  # a few of the rows learned, which are never saved
    threads: int = 1

    @classmethod
    def resume(cls, model: Model) -> "TrainState":
        model.check_resumable()
        state = model.state
        assert state is not None
        spec, record = model.spec.with_own_classes(), copy.deepcopy(model.record)
        learner = _restored_learner(model, state)
        census = None
        if spec.feature_spec and model.tally:
            census = new_sketch(spec)
            census.restore(model.slots, model.tally, record.rows)
            if record.unfinished:
                census.restore_exactly(state["census"], *record.unfinished["census"])
        return cls(spec, record, learner, census, model.moments)

    def model(self) -> Model:
        slots, cells, hashed, *by_slot = self._used_slots()
        linear, intercept = self.learner.linear_weights()
        if not (np.isfinite(linear).all() and math.isfinite(intercept)):
            raise TrainingError(DIVERGED)
        state = _saved_state(self.learner, cells)
        spec, record = self.spec.with_own_classes(), copy.deepcopy(self.record)
        if self.census and record.unfinished:
            state["census"] = self.census.exactly()
            record.unfinished["census"] = [self.census.rows, int(self.census.named[0])]
        tally = self.census.tally(*by_slot) if self.census else None
        model = Model(spec, record, slots, hashed, linear, intercept, tally, self.moments, state)
        if self.probe:
            record.shifts = shift_curve(model, self.learner, self.probe)
        return model

    def _used_slots(self) -> list[np.ndarray]:
        """What a model keeps of the tables, gathered in pieces that stay in the cache."""
        learner = self.learner
        starts = range(0, max(learner.design.slots, 1), PIECE_SLOTS)

        def used(start: int) -> np.ndarray:
            return learner.touched(start, start + PIECE_SLOTS).astype(np.int32)

        def gathered(slots: np.ndarray) -> list[np.ndarray]:
            cells = learner.table.take(slots, axis=0)[:, :, 0]
            with np.errstate(all="ignore"):
                hashed = learner.slot_weights(slots, cells=cells)
            if not (np.isfinite(cells).all() and np.isfinite(hashed).all()):
                raise TrainingError(DIVERGED)
            return [cells, hashed, *(self.census.by_slot(slots) if self.census else ())]

        def fill(start: int) -> None:
            piece = slice(start, start + PIECE_SLOTS)
            for whole, part in zip(parts, gathered(slots[piece]), strict=True):
                whole[piece] = part

        slots = np.concatenate(list(ordered_map(used, starts, self.threads)))
        empty = gathered(slots[:0])
        parts = [np.empty((len(slots), *like.shape[1:]), like.dtype) for like in empty]
        deque(ordered_map(fill, range(0, len(slots), PIECE_SLOTS), self.threads), maxlen=0)
        return [slots, *parts]

    @contextlib.contextmanager
    def undone_on_failure(self, slots: np.ndarray | None) -> Iterator[None]:
        """Put everything back if the body fails. It may touch only `slots`, if they are given."""
        with contextlib.ExitStack() as undo:
            rollback.keep_learner(undo, self.learner, slots)
            if self.census:
                rollback.keep_census(undo, self.census, slots)
            undo.callback(vars(self).update, dict(vars(self)))
            parts = {name: copy.copy(part) for name, part in vars(self.record).items()}
            self.record = Record(**parts)
            yield
            undo.pop_all()


def new_sketch(spec: ModelSpec) -> SlotSketch:
    assert spec.feature_spec is not None
    settings = spec.settings
    return SlotSketch(spec.feature_spec, settings.min_name_count if settings.names else None)


def _saved_state(learner: Learner, cells: np.ndarray) -> dict[str, np.ndarray]:
    design = learner.design
    state = {
        "cells": cells,
        "linear": learner.linear[: design.terms + 1, :, 0].copy(),
        "frame": design.frame,
        "clock": learner.clock.copy(),
        "losses": learner.losses.copy(),
        "knobs": np.array([*learner.settings[0], design.gradient_unit], np.float64),
    }
    if design.scales is not None:
        state["scales"] = design.scales
    return state


def _restored_learner(model: Model, state: dict[str, np.ndarray]) -> Learner:
    *knobs, unit = state["knobs"].tolist()
    scales = state["scales"].astype(np.float64) if "scales" in state else None
    design = design_for(model.spec, state["frame"], scales, unit, model.is_dense)
    learner = Learner(replace(design, linear_dtype=state["linear"].dtype), [Knobs(*knobs)])
    learner.table[model.slots, :, 0] = state["cells"]
    learner.linear[: design.terms + 1, :, 0] = state["linear"]
    learner.clock[:] = state["clock"]
    learner.losses[:] = state["losses"]
    return learner
