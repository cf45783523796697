"""Giving vectors to the slots that come often enough, in the training kernel."""

from typing import NamedTuple

import numpy as np

from fastlogreg.jit import Lanes, Memory, Value, Var, for_range, if_, traced_kernel
from fastlogreg.models.pair_weights import PairArrays
from fastlogreg.models.row_vectors import FIELD_BITS, RowFields

MAX_COUNT = 1 << 30


class Admission(NamedTuple):
    """When a slot gets its vector, and how that starts."""

    count: Value  # the occurrences that it takes while the table is empty; 0 to admit no more
    capacity: Value
    used: Value  # an array of one: how many vectors there are
    seed: Value
    spreads: Value  # [field, place]: a new vector is uniform within these


def admit(
    arrays: PairArrays, admission: Admission, fields: RowFields, slots: Memory, weight: Lanes
) -> None:
    """Find the vector of each of a row's entries, giving one to a slot that has earned it.

    The occurrences that a slot needs grow as the table fills, so it never quite does.
    """
    counts = (weight > 0) & (admission.count > 0)
    for entry, field, slot in fields.slots(arrays.index, slots):
        code = Var(arrays.index[slot])
        with if_((code.get() <= 0) & counts):
            code.set(np.maximum(code.get() - 1, -MAX_COUNT))
            free = admission.capacity - admission.used[0]
            with if_(free * -code.get() > (admission.count - 1) * admission.capacity):
                code.set(_new_vector(arrays.table, admission, slot, fields.owner(field)))
            arrays.index.store(slot, code.get())
        fields.numbers.store(entry, fields.number(code.get(), field))


@traced_kernel()
def add_vectors(arrays: PairArrays, admission: Admission, slots: Memory, owners: Memory) -> None:
    """Give each slot a vector, whatever its count."""
    for at in for_range(0, slots.size):
        arrays.index.store(slots[at], _new_vector(arrays.table, admission, slots[at], owners[at]))


def _new_vector(table: Memory, admission: Admission, slot: Lanes, owner: Lanes) -> Lanes:
    """Add a vector, and return its code. It starts as a hash of the slot, so alike everywhere."""
    admission.used.store(0, number := admission.used[0] + 1)
    _, segments, _, width = table.shape
    first = owner * segments * width
    for segment in for_range(0, segments):
        start = (segments * number + segment) * 2 * width
        for factor in for_range(0, width, 4):
            place = segment * width + factor
            lanes = place.constant(range(4)) + (slot.astype(np.int64) << 16 | place)
            uniform = _uniform(lanes.astype(np.uint64) + admission.seed)
            table.store(start + factor, uniform * admission.spreads.load(first + place, 4))
            table.store(start + width + factor, table.zeros(4))
    return number << FIELD_BITS | owner


def _uniform(bits: Value) -> Value:
    """A float32 from -1 to 1 for each uint64, by the mixing of SplitMix64."""
    for factor in 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        bits = (bits ^ bits >> 30) * factor
    return (bits >> 40).astype(np.int32).astype(np.float32) * 2.0**-23 - 1
