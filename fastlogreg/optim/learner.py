"""The state of online learning, for one setting or for several side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.models.losses import Loss
from fastlogreg.optim import kernel
from fastlogreg.optim.optimizers import Cells, Rule, Step
from fastlogreg.optim.step_state import Clock, Knob, step_of
from fastlogreg.optim.tables import (
    BLOCK_BYTES,
    CELLS,
    CENTER,
    PENALTY,
    SCALE,
    SHORT_BLOCK,
    State,
)

LANES = 8
NOTHING = np.empty(0)


class Knobs(NamedTuple):
    """The settings that may differ between lanes."""

    learning_rate: float
    l1: float
    l2: float


@dataclass(frozen=True)
class Design:
    """All that learners of one model have in common."""

    rule: Rule
    loss: Loss
    slots: int
    dtype: Any
    frame: np.ndarray  # rows CENTER, SCALE and PENALTY; a column for each term and the intercept
    scales: np.ndarray | None = None
    gradient_unit: float = 1.0
    batch_size: float = 1  # infinite for all the rows
    decay: float = 1.0
    half_life: float | None = None
    linear_dtype: Any = np.float64
    crosses: np.ndarray | None = None  # the first and the end of their places in a row
    cross_gain: float = 1.0  # multiplies the rate of crosses, and divides their penalties

    @property
    def terms(self) -> int:
        return self.frame.shape[1] - 1

    @property
    def cross_share(self) -> float:
        """The gain at which the crosses together step no further than the other features."""
        if self.crosses is None:
            return 1.0
        singles, end = self.crosses.tolist()
        return min(max(singles, 1) / (end - singles), 1.0)

    @property
    def upfront(self) -> bool:
        return self.rule.upfront and self.batch_size == 1


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no slot's cells straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Learner:
    def __init__(self, design: Design, settings: Sequence[Knobs]) -> None:
        self.design, self.settings = design, list(settings)
        self.lanes = 1 if len(settings) == 1 else LANES
        rates, l1, l2 = np.array([*settings, *[settings[-1]] * (self.lanes - len(settings))]).T
        floor = np.full(self.lanes, design.rule.floor * design.gradient_unit)
        self.knobs = np.array([rates, 1 / rates, l1, l2, floor], np.float64)
        record = design.rule.cells, self.lanes
        block = BLOCK_BYTES // np.dtype(design.linear_dtype).itemsize
        padded = (design.terms // block + 1) * block
        self.table = aligned_zeros((design.slots, *record), design.dtype)
        self.linear = aligned_zeros((padded, *record), design.linear_dtype)
        self.frame = np.zeros((3, padded))
        self.frame[:, : design.terms + 1] = design.frame
        self.clock = np.zeros(len(Clock))
        self.clock[[Clock.CLOCK, Clock.GAIN, Clock.DECAY]] = design.upfront, 1, design.decay
        self.clock[Clock.CROSS_GAIN] = design.cross_gain
        self.clock[Clock.FORGET] = 1 - 0.5 ** (1 / design.half_life) if design.half_life else 0
        self.losses = np.zeros(self.lanes + 1)
        self.stash = self._stash(0, design.dtype)
        self.linear_stash = self._stash(padded, design.linear_dtype)
        self.pending = None
        if design.batch_size > 1:
            sums, listed, slots = (np.zeros(design.slots + 1, kind) for kind in ("f8", "u1", "i4"))
            self.pending = kernel.Pending(sums, listed, slots, np.zeros(padded))
        self.spread_penalty(None)

    def _stash(self, features: int, dtype: Any) -> np.ndarray:
        room = (features // 16 + 2) * 16 * self.lanes  # whole cache lines, and a block to spare
        return aligned_zeros((CELLS + self.design.rule.cells, room), dtype)

    def spread_penalty(self, rows: float | None) -> None:
        """Charge the penalties once over so many rows; with None, as on a first pass."""
        self.clock[Clock.SPREAD] = 1 / rows if rows else (0 if self.design.upfront else -1)

    def learn(self, batch: Batch, offset: float = 0.0) -> None:
        for part in batch.steps():
            self._sweep(part, offset, True, NOTHING, self.losses, NOTHING)

    def end_epochs(self, batch: Batch, offset: float, epochs: int = 1) -> np.ndarray:
        """Learn a batch as the end of an epoch, or as whole epochs. Returns the sums of loss."""
        ends = np.empty(epochs)
        self._sweep(batch, offset, True, NOTHING, self.losses, ends)
        return ends

    def test(self, batch: Batch, offset: float, losses: np.ndarray) -> None:
        """Add to sums like `self.losses`, learning nothing."""
        for part in batch.steps():
            self._sweep(part, offset, False, NOTHING, losses, NOTHING)

    def margins(self, batch: Batch, offset: float = 0.0) -> np.ndarray:
        margins = np.empty((len(batch), self.lanes))
        self._sweep(batch, offset, False, margins.ravel(), np.zeros_like(self.losses), NOTHING)
        return margins

    def _sweep(
        self,
        batch: Batch,
        offset: float,
        learning: bool,
        margins: np.ndarray,
        losses: np.ndarray,
        ends: np.ndarray,
    ) -> None:
        design = self.design
        longest = np.diff(batch.starts).max(initial=0) if batch.width is None else batch.width
        if self.pending:
            added = int(batch.starts[-1] - batch.starts[0])
            longest = min(design.slots, int(self.clock[Clock.LISTED]) + added) + longest
        if self.stash.shape[1] < (longest + SHORT_BLOCK) * self.lanes:
            self.stash = self._stash(2 * longest, design.dtype)
        state = State(
            self.table,
            self.linear,
            self.frame,
            design.scales,
            design.crosses,
            self.knobs,
            self.clock,
            losses,
            self.stash,
            self.linear_stash,
        )
        weights = NOTHING if batch.weights is None else batch.weights
        rows = kernel.Rows(*batch.for_kernels(), batch.labels, weights, float(offset))
        task = kernel.Task(learning, float(design.batch_size), margins, ends)
        sweep = kernel.sweep_kernel(design.rule, design.loss, self.lanes, design.terms > 0)
        sweep(state, rows, task, self.pending)

    def touched(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The slots that have any state."""
        words = (
            self.table[start:stop].reshape(-1, self.design.rule.cells * self.lanes).view(np.int64)
        )
        return start + np.flatnonzero(
            words[:, 0] != 0 if words.shape[1] == 1 else words.any(axis=1)
        )

    def step(self, lane: int, penalty: Any = 1.0) -> Step:
        return step_of(self.knobs[:, lane].tolist(), self.clock.tolist(), penalty)

    def _hashed(self, slots: np.ndarray, lane: int, cells: Any = None) -> tuple[Cells, Step, Any]:
        """The slots' cells, their step, and what takes their weights to the data's units."""
        scale, penalty = (1.0, 1.0) if self.design.scales is None else self.design.scales[slots].T
        cells = self.table.take(slots, axis=0)[:, :, lane] if cells is None else cells
        return tuple(cells.T), self.step(lane, penalty), scale

    def _linear(self, lane: int) -> tuple[Cells, Step]:
        cells = self.linear[: self.design.terms + 1, :, lane].T
        return tuple(cells), self.step(lane, self.design.frame[PENALTY])

    def slot_weights(self, slots: np.ndarray, lane: int = 0, cells: Any = None) -> np.ndarray:
        """`cells` are the slots' own, if they have been gathered already."""
        weights = np.empty(len(slots), self.design.dtype)
        for start in range(0, len(slots), 1 << 15):  # in pieces that stay in the cache
            piece = slice(start, start + (1 << 15))
            own, step, scale = self._hashed(
                slots[piece], lane, None if cells is None else cells[piece]
            )
            np.multiply(self.design.rule.weight(own, step), scale, out=weights[piece])
        return weights

    def linear_weights(self, lane: int = 0) -> tuple[np.ndarray, float]:
        """The linear terms' weights in the data's units, and the intercept."""
        frame = self.design.frame
        weights = self.design.rule.weight(*self._linear(lane)) * frame[SCALE] + 0.0
        return weights[:-1], float(weights[-1] - weights[:-1] @ frame[CENTER, :-1])

    def nonzero_weights(self, lane: int) -> int:
        hashed = self.slot_weights(self.touched(), lane)
        return int(np.count_nonzero(hashed) + np.count_nonzero(self.linear_weights(lane)[0]))

    def set_slot_weights(self, slots: np.ndarray, weights: np.ndarray, lane: int = 0) -> None:
        cells, step, scale = self._hashed(slots, lane)
        self._put(self.table, slots, lane, self.design.rule.holding(cells, weights / scale, step))

    def set_linear_weights(self, weights: np.ndarray, intercept: float, lane: int = 0) -> None:
        frame = self.design.frame
        raw = np.append(weights, intercept + weights @ frame[CENTER, :-1])
        scaled = np.divide(raw, frame[SCALE], out=np.zeros_like(raw), where=frame[SCALE] != 0)
        cells, step = self._linear(lane)
        self._put(self.linear, slice(len(raw)), lane, self.design.rule.holding(cells, scaled, step))

    def shift(self, amount: float, lane: int = 0) -> None:
        weights, intercept = self.linear_weights(lane)
        self.set_linear_weights(weights, intercept + amount, lane)

    @property
    def needs_recount(self) -> bool:
        return bool(self.design.upfront and self.clock[Clock.CLOCK] != 1)

    def start_run(self, rate: float | None = None) -> None:
        """Get ready for new rows: undo the decay, and count old rows once, not once an epoch."""
        if self.needs_recount:
            slots, once = self.touched(), self.design.rule.counted_once
            self._put(self.table, slots, 0, once(*self._hashed(slots, 0)[:2]))
            self._put(self.linear, slice(self.design.terms + 1), 0, once(*self._linear(0)))
            self.clock[Clock.CLOCK] = 1
            if rate:
                hashed, linear = self.slot_weights(slots), self.linear_weights()
                self.settings = [self.settings[0]._replace(learning_rate=rate)]
                self.knobs[[Knob.RATE, Knob.PACE], 0] = rate, 1 / rate
                self.set_slot_weights(slots, hashed)
                self.set_linear_weights(*linear)
        self.clock[Clock.GAIN] = 1
        self.clock[Clock.CROSS_GAIN] = max(self.clock[Clock.CROSS_GAIN], self.design.cross_share)
        self.spread_penalty(None)

    @staticmethod
    def _put(memory: np.ndarray, places: Any, lane: int, cells: Cells) -> None:
        for index, cell in enumerate(cells):
            memory[places, index, lane] = cell

    def alone(self, lane: int) -> "Learner":
        """A copy of one lane."""
        single = Learner(self.design, [self.settings[lane]])
        single.table[:, :, 0] = self.table[:, :, lane]
        single.linear[:, :, 0] = self.linear[:, :, lane]
        single.clock = self.clock.copy()
        single.losses = self.losses[[lane, -1]]
        return single
