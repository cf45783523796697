"""A table of latent vectors as kernels read it: finding each entry's vector, and pooling them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.jit import Lanes, Memory, Value, Var, for_range
from fastlogreg.models.interaction import LINE, FieldVectors

# A slot's *code* is its vector's number times MAX_FIELDS, plus the field that the vector belongs
# to. Vector 0 is all zeros, and stands for none. In training, a negative code counts occurrences.
FIELD_BITS = limits.MAX_FIELDS.bit_length() - 1
PREFETCH_ROWS = 3


def numbered_codes(owners: np.ndarray) -> np.ndarray:
    """The codes of vectors that are numbered from 1, and belong to these fields."""
    return (np.arange(1, len(owners) + 1) << FIELD_BITS | owners).astype(np.int32)


class FieldRows(NamedTuple):
    """Rows as the kernels of interactions take them. See `Fields` for the values and bounds."""

    starts: Value
    numbers: Value  # of each entry's vector
    values: Value
    bounds: Value


class RowFields:
    """The fields of one row, and the entries of each, which are counted from the row's first."""

    def __init__(self, rows: FieldRows, row: Value) -> None:
        self.start = rows.starts[row]
        self.length = self.count = rows.starts[row + 1] - self.start
        self.numbers = rows.numbers.after(self.start)
        self.values = None if rows.values is None else rows.values.after(self.start)
        self.bounds = None
        if rows.bounds is not None:
            self.count = rows.bounds.shape[1]
            own = np.minimum(rows.bounds.shape[0] - 1, row)
            self.bounds = rows.bounds.after(own * self.count * 2)

    def entries(self, field: Value) -> Iterator[Lanes]:
        """Emit a loop over a field's entries."""
        if self.bounds is None:
            yield field
        else:
            yield from for_range(self.bounds[field * 2], self.bounds[field * 2 + 1], unrolls=False)

    def owner(self, field: Lanes) -> Lanes:
        """The field as codes hold it. The columns of a matrix share no slots, so need none."""
        return field * 0 if self.bounds is None else field

    def number(self, code: Lanes, field: Lanes) -> Value:
        """The vector that a code gives an entry. Another field's is a collision, and gives none."""
        is_own = (code > 0) & (code & limits.MAX_FIELDS - 1 == self.owner(field))
        return np.where(is_own, code >> FIELD_BITS, 0)

    def slots(self, index: Memory, slots: Memory) -> Iterator[tuple[Lanes, Lanes, Lanes]]:
        """Emit a loop that gives each entry with its field and its slot, to look up in `index`."""
        slots = slots.after(self.start)
        ahead = slots.after(self._ahead())
        for field in for_range(0, self.count):
            for entry in self.entries(field):
                index.prefetch(ahead[entry])
                yield entry, field, slots[entry]

    def _ahead(self) -> Value:
        """How far on the entries are that are worth fetching now."""
        return np.minimum(self.length * PREFETCH_ROWS, self.numbers.size - self.length)


class RowVectors(RowFields, FieldVectors):
    """Reads a table [vector, segment, state, factor], whose first state is the vector itself."""

    states_used = 1

    def __init__(
        self, table: Memory, field_weights: Memory, width: int, rows: FieldRows, row: Value
    ) -> None:
        super().__init__(rows, row)
        self.table, self.field_weights, self.width = table, field_weights, width
        self.later_numbers = self.numbers.after(self._ahead())

    def load(self, field: Value, segment: Value) -> Lanes:
        table, total = self._segments(segment), Var(self.table.zeros(self.width))
        for entry in self.entries(field):
            later = self._place(self.later_numbers[entry])
            for line in range(0, self.width * self.states_used, LINE):
                table.prefetch(later + line)
            vector = table.load(self._place(self.numbers[entry]), self.width)
            total.add(self._times_value(vector, entry))
        return total.get()

    def load_all(self, segment: Value) -> Callable[[Value], Lanes]:
        if self.bounds is None:  # there may be any number, and none needs pooling
            return lambda field: self.load(field, segment)
        pooled = self.table.on_stack(limits.MAX_FIELDS * self.width)
        for field in for_range(0, self.count):
            pooled.store(field * self.width, self.load(field, segment))
        return lambda field: pooled.load(field * self.width, self.width)

    def apply_gradient(self, field: Value, segment: Value, gradient: Lanes) -> None:
        raise NotImplementedError("these vectors only score")

    def field_weight_steps(self) -> Iterator[None]:
        raise NotImplementedError("these vectors only score")

    def apply_field_gradient(self, place: Lanes, gradient: Lanes) -> None:
        raise NotImplementedError("these vectors only score")

    def _segments(self, segment: Value) -> Memory:
        """The table from that segment of its first vector on."""
        return self.table.after(self.table.shape[2] * self.width * segment)

    def _place(self, number: Lanes) -> Lanes:
        _, segments, states, _ = self.table.shape
        return number.astype(np.uint32).astype(np.int64) * (segments * states * self.width)

    def _times_value(self, vector: Lanes, entry: Lanes) -> Lanes:
        return vector if self.values is None else vector * self.values[entry]
