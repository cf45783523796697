"""The arrays that hold a learner's state, with a weight for each candidate or for each class."""

import math
from dataclasses import replace

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import OptionError
from fastlogreg.features.batches.batch import Batch, renumber
from fastlogreg.features.batches.sparse_rows import put_rows
from fastlogreg.models.outputs import MAX_CLASS_LANES, class_lanes
from fastlogreg.optim.config import LearnerConfig
from fastlogreg.optim.minibatch import GradientSums
from fastlogreg.optim.tables import BLOCK_BYTES, STATE, TAIL_BLOCK

CACHED_WEIGHTS = 1 << 15  # as many as NumPy can work on within the processor's cache
SPARE_ROWS = 2  # which the lanes past the last row's classes read
FIRST_BYTES = 1 << 29  # that are reserved for slots with classes; the system gives them when used


def aligned_zeros(shape: tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    """Zeros that start on a pair of cache lines, so that no slot's state straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 128, np.uint8)
    start = -memory.ctypes.data % 128
    return memory[start : start + size].view(dtype).reshape(shape)


class Storage:
    """The state by slot, by kind of state and by lane. Each lane is a candidate."""

    def __init__(self, config: LearnerConfig, lanes: int, rows: int, width: int) -> None:
        """A kernel takes `lanes` at a time, of the `width` that each of so many `rows` has."""
        self.config, self.lanes = config, lanes
        block = BLOCK_BYTES // np.dtype(config.term_dtype).itemsize
        padded, size = (config.n_terms // block + 1) * block, config.optimizer.state_size
        self.slot_state = aligned_zeros((rows, size, width), config.slot_dtype)
        self.term_state = aligned_zeros((padded, size, width + -width % lanes), config.term_dtype)
        self.slot_scaling = config.standardization.slots
        self.term_scaling = np.zeros((3, padded))
        self.term_scaling[:, : config.n_terms + 1] = config.standardization[:3]
        self.slot_scratch = self._scratch(0, config.slot_dtype)
        self.term_scratch = self._scratch(padded, config.term_dtype)
        self.clear_sums()

    def clear_sums(self) -> None:
        """Drop the gradient of an unfinished mini-batch."""
        rows, (terms, _, width) = len(self.slot_state), self.term_state.shape
        self.sums = GradientSums.zeros(rows, terms, width) if self.config.batch_size > 1 else None

    def slots_at(self, slots: np.ndarray, lane: int = 0) -> np.ndarray:
        """A copy of one candidate's state at some slots."""
        return self.slot_state.take(slots, axis=0)[:, :, lane]

    def put_slots(self, slots: np.ndarray, state: np.ndarray, lane: int = 0) -> None:
        """The inverse of `slots_at`."""
        if self.lanes == 1:
            put_rows(self.slot_state, slots, state)
        else:
            self.slot_state[slots, :, lane] = state

    def terms(self, lane: int = 0) -> np.ndarray:
        """A view of one candidate's state for the linear terms and the intercept."""
        return self.term_state[: self.config.n_terms + 1, :, lane]

    def used_slots(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The slots that have any state."""
        state = self.slot_state[start:stop]
        words = state.reshape(-1, math.prod(state.shape[1:])).view(np.int64)
        is_used = words[:, 0] != 0 if words.shape[1] == 1 else words.any(axis=1)
        return start + np.flatnonzero(is_used)

    def changed_slots(self, earlier: "Storage") -> np.ndarray:
        """The slots whose FTRL state differs from that in an earlier copy."""
        differs = (self.slot_state != earlier.slot_state).ravel().view(np.uint16)  # z or n
        return np.flatnonzero(differs != 0)

    def clear_slots(self) -> None:
        self.slot_state[:] = 0

    def set_classes(self, sources: np.ndarray) -> None:
        """Give each class the state of the class with some old number; or for -1, none."""
        raise NotImplementedError("only a multiclass model has classes")

    def for_kernel(self, batch: Batch, learns: bool, summed_slots: int) -> Batch:
        """The batch with rows of `slot_state` for its slots, once there is room to work on it."""
        longest = np.diff(batch.starts).max(initial=0) if batch.width is None else batch.width
        if self.sums:  # a mini-batch is stepped as one long row
            added = int(batch.starts[-1] - batch.starts[0])
            longest += min(len(self.slot_state), summed_slots + added)
        if self.slot_scratch.shape[2] < (longest + TAIL_BLOCK) * self.lanes:
            self.slot_scratch = self._scratch(2 * longest, self.config.slot_dtype)
        return batch

    def _scratch(self, features: int, dtype: type | np.dtype) -> np.ndarray:
        _, size, width = self.term_state.shape
        room = (features // 16 + 2) * 16 * self.lanes  # whole cache lines, and a block to spare
        return aligned_zeros((width // self.lanes, STATE + size, room), dtype)


class ClassStorage(Storage):
    """One candidate, with a class in each lane.

    A row for every slot would be too many, so a slot gets one when it is first learned. Row 0 stays
    zero, and serves all the others.
    """

    def __init__(self, config: LearnerConfig) -> None:
        self.n_classes, self.n_rows = config.n_classes, 1
        self.numbers = np.zeros(config.n_slots, np.int32)  # one more than each slot's row
        self.row_slots = np.zeros(config.n_slots + 2, np.int32)
        self._allocate(config, 0, config.n_classes)

    def slots_at(self, slots: np.ndarray, lane: int = 0) -> np.ndarray:
        return self.slot_state.take(self._rows(slots), axis=0)[:, :, : self.n_classes]

    def put_slots(self, slots: np.ndarray, state: np.ndarray, lane: int = 0) -> None:
        rows = self._added(np.ascontiguousarray(slots, np.int32))
        self.slot_state[rows, :, : self.n_classes] = state

    def terms(self, lane: int = 0) -> np.ndarray:
        return self.term_state[: self.config.n_terms + 1, :, : self.n_classes]

    def used_slots(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        slots = start + np.flatnonzero(self.numbers[start:stop] != 0)
        is_used = self.slot_state[self._rows(slots), 0, 0] != 0
        is_used[~is_used] = self.slots_at(slots[~is_used]).any(axis=(1, 2))
        return slots[is_used]

    def changed_slots(self, earlier: Storage) -> np.ndarray:
        parts = np.array_split(slots := self.used_slots(), self._parts(len(slots)))
        changed = ((self.slots_at(own) != earlier.slots_at(own)).any(axis=(1, 2)) for own in parts)
        return slots[np.concatenate(list(changed))]

    def clear_slots(self) -> None:
        self.slot_state[: self.n_rows] = 0

    def set_classes(self, sources: np.ndarray) -> None:
        old, new, width = self.n_classes, len(sources), self.slot_state.shape[2]
        _check_size(self.n_rows, new)
        if new > width or class_lanes(new) != self.lanes:
            spare = new // 4 if new > MAX_CLASS_LANES else 0  # so that few additions copy it all
            self._reallocate(self.n_rows, new + spare)
        self.n_classes = new
        if sources.tolist() == [*range(old), *[-1] * (new - old)]:  # only appended
            return
        for table in self.slot_state[: self.n_rows], self.term_state:
            for part in np.array_split(table, self._parts(len(table))):
                taken = part.take(sources, axis=2)
                taken[:, :, sources < 0] = 0
                part[:, :, :new], part[:, :, new:] = taken, 0

    def for_kernel(self, batch: Batch, learns: bool, summed_slots: int) -> Batch:
        batch = batch.tight()
        slots = np.ascontiguousarray(batch.slots, np.int32)
        rows = self._added(slots) if learns else self._rows(slots)
        return super().for_kernel(replace(batch, slots=rows), learns, summed_slots)

    def _parts(self, rows: int) -> int:
        return rows * self.n_classes // CACHED_WEIGHTS + 1

    def _rows(self, slots: np.ndarray) -> np.ndarray:
        return np.maximum(self.numbers.take(slots) - 1, 0)

    def _added(self, slots: np.ndarray) -> np.ndarray:
        """The rows of some slots, each of which is given one if it has none."""
        rows = np.empty(len(slots), np.int32)
        count = renumber(slots, self.numbers, rows, self.row_slots, self.n_rows)
        new = self.row_slots[self.n_rows : count]
        try:
            _check_size(count, self.n_classes)
            if count + SPARE_ROWS > len(self.slot_state):
                self._reallocate(count, self.slot_state.shape[2])
        except BaseException:
            self.numbers[new] = 0
            raise
        if (scaling := self.config.standardization.slots) is not None:
            self.slot_scaling[self.n_rows : count] = scaling[new]  # type: ignore[index]
        self.n_rows = count
        return rows

    def _allocate(self, config: LearnerConfig, rows: int, classes: int) -> None:
        """Room for at least twice so many rows, and for so many classes."""
        row_bytes = classes * config.optimizer.state_size * np.dtype(config.slot_dtype).itemsize
        capacity = min(max(2 * rows, FIRST_BYTES // row_bytes), config.n_slots + 1) + SPARE_ROWS
        Storage.__init__(self, config, class_lanes(classes), capacity, classes)
        if (scaling := config.standardization.slots) is not None:
            self.slot_scaling = np.ones((capacity, 2))
            self.slot_scaling[1 : self.n_rows] = scaling[self.row_slots[1 : self.n_rows]]

    def _reallocate(self, rows: int, classes: int) -> None:
        slots, terms, sums = self.slot_state[: self.n_rows], self.term_state, self.sums
        self._allocate(self.config, rows, classes)
        kept = slice(min(self.n_classes, classes))
        self.slot_state[: self.n_rows, :, kept] = slots[:, :, kept]
        self.term_state[:, :, kept] = terms[:, :, kept]
        if sums and self.sums:
            self.sums.take_from(sums, self.n_rows, kept)


def _check_size(rows: int, n_classes: int) -> None:
    if (rows - 1) * n_classes > limits.MAX_WEIGHTS:
        bits = (limits.MAX_WEIGHTS // n_classes).bit_length() - 1
        raise OptionError(
            f"{n_classes:,} classes times {rows - 1:,} features are over the limit of "
            f"{limits.MAX_WEIGHTS:,} weights; train a new model with --bits {bits}, or on fewer "
            "columns"
        )


def new_storage(config: LearnerConfig, lanes: int) -> Storage:
    """The storage of a learner with so many lanes for candidates."""
    if config.n_classes:
        return ClassStorage(config)
    return Storage(config, lanes, config.n_slots, lanes)
