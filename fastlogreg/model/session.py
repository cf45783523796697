"""A model while it learns: whole tables that change in place, made from a model and back."""

import contextlib
import copy
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.errors import DataError, TrainingError
from fastlogreg.features.batch import Batch
from fastlogreg.features.census import Census
from fastlogreg.features.matrices import Moments
from fastlogreg.learning.learner import Design, Knobs, Learner
from fastlogreg.learning.rules import RULES
from fastlogreg.model.model import Model, Record, Schema
from fastlogreg.model.shifts import shift_curve
from fastlogreg.system.threads import in_order

WIDE = 1 << 16  # columns of a sparse matrix
PIECE_SLOTS = 1 << 17
DIVERGED = "training diverged; lower --learning-rate (learning_rate), or leave it at 'auto'"


def design_for(
    schema: Schema,
    frame: np.ndarray,
    scales: np.ndarray | None,
    gradient_unit: float,
    is_dense: bool,
) -> Design:
    settings, encoding = schema.settings, schema.encoding
    # Single precision halves the main job's memory traffic. Everything else is exact to the book.
    is_wide = encoding or (schema.width > WIDE and not is_dense and scales is None)
    is_main_job = is_wide and schema.is_logistic and settings.optimizer == "ftrl"
    batch_size = math.inf if settings.batch_size == "all" else settings.batch_size
    slots = encoding.size if encoding else 0 if is_dense else schema.width
    return Design(
        rule=RULES[settings.optimizer],
        loss=schema.loss,
        slots=slots,
        dtype=np.float32 if is_main_job else np.float64,
        frame=frame,
        scales=scales,
        gradient_unit=gradient_unit,
        batch_size=1 if settings.optimizer == "lbfgs" else batch_size,
        decay=settings.decay,
        half_life=settings.half_life,
        crosses=encoding.cross_places if encoding else None,
    )


@dataclass
class Session:
    schema: Schema
    record: Record
    learner: Learner
    census: Census | None
    moments: Moments | None
    probe: Batch | None = None  # a few of the rows learned, which are never saved
    threads: int = 1

    @classmethod
    def resume(cls, model: Model) -> "Session":
        state, schema, census = model.state, model.schema, None
        if state is None:
            raise DataError("a selected model only scores; resume the model that it came from")
        *knobs, unit = state["knobs"].tolist()
        scales = state["scales"].astype(np.float64) if "scales" in state else None
        design = design_for(schema, state["frame"], scales, unit, is_dense=len(model.linear) > 0)
        learner = Learner(design, [Knobs(*knobs)])
        learner.table[model.slots, :, 0] = state["cells"]
        learner.linear[: design.terms + 1, :, 0] = state["linear"]
        learner.clock[:] = state["clock"]
        learner.losses[:] = state["losses"]
        record = copy.deepcopy(model.record)
        if schema.encoding and model.tally:
            census = new_census(schema)
            census.restore(model.slots, model.tally, record.rows)
            if record.unfinished:
                census.restore_exactly(state["census"], *record.unfinished["census"])
        schema = replace(schema, classes=copy.deepcopy(schema.classes))
        return cls(schema, record, learner, census, model.moments)

    def model(self) -> Model:
        learner, design = self.learner, self.learner.design
        slots, cells, hashed, *by_slot = self._used_slots()
        linear, intercept = learner.linear_weights()
        if not (np.isfinite(linear).all() and math.isfinite(intercept)):
            raise TrainingError(DIVERGED)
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
        record = copy.deepcopy(self.record)
        if self.census and record.unfinished:
            state["census"] = self.census.exactly()
            record.unfinished["census"] = [self.census.rows, int(self.census.named[0])]
        schema = replace(self.schema, classes=copy.deepcopy(self.schema.classes))
        tally = self.census.tally(*by_slot) if self.census else None
        model = Model(schema, record, slots, hashed, linear, intercept, tally, self.moments, state)
        if self.probe:
            record.shifts = shift_curve(model, learner, self.probe)
        return model

    def _used_slots(self) -> list[np.ndarray]:
        """What a model keeps of the tables, gathered in pieces that stay in the cache."""
        learner = self.learner
        starts = range(0, max(self.learner.design.slots, 1), PIECE_SLOTS)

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

        slots = np.concatenate(list(in_order(used, starts, self.threads)))
        parts = [
            np.empty((len(slots), *like.shape[1:]), like.dtype) for like in gathered(slots[:0])
        ]
        deque(in_order(fill, range(0, len(slots), PIECE_SLOTS), self.threads), maxlen=0)
        return [slots, *parts]

    @contextlib.contextmanager
    def undone_on_failure(self, slots: np.ndarray | None) -> Iterator[None]:
        """Put everything back if the body fails. It may touch only `slots`, if they are given."""
        learner, census = self.learner, self.census
        tables = [learner.table, *([census.records] if census else [])]
        saved = [table.copy() if slots is None else table.take(slots, axis=0) for table in tables]
        small = [learner.linear, learner.clock, learner.losses, learner.knobs]
        small += [census.named] if census else []
        copies = [array.copy() for array in small]
        kept, settings = dict(vars(self)), learner.settings
        census_kept = vars(census) | {"pieces": list(census.pieces)} if census else {}
        self.record = Record(**{name: copy.copy(part) for name, part in vars(self.record).items()})
        try:
            yield
        except BaseException:
            for table, rows in zip(tables, saved, strict=True):
                table[slice(None) if slots is None else slots] = rows
            for array, before in zip(small, copies, strict=True):
                array[:] = before
            for array in learner.pending or ():
                array[:] = 0
            vars(self).update(kept)
            learner.settings = settings
            if census:
                vars(census).update(census_kept)
            raise


def new_census(schema: Schema) -> Census:
    assert schema.encoding is not None
    settings = schema.settings
    return Census(schema.encoding, settings.min_name_count if settings.names else None)
