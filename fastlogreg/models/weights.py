"""Weights in the form that scores fastest, and scoring with them."""

from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.jit import Lanes, Memory, Var, for_range, kernel, traced, traced_kernel

AHEAD = 512  # entries between a slot's prefetch and its use


@dataclass
class Weights:
    table: np.ndarray  # by slot
    linear: np.ndarray  # by linear term, in the data's own units
    intercept: float

    def margins(self, batch: Batch) -> np.ndarray:
        margins, start = np.empty(len(batch)), 0
        for part in batch.steps():
            out = margins[start : start + len(part)]
            score(part.for_kernels(), self.table, self.linear, self.intercept, out)
            start += len(part)
        return margins

    def add_scaled(self, batch: Batch, factors: np.ndarray) -> None:
        """Add each row's features, times its factor: a gradient, if the factors are slopes."""
        add_rows(*batch.for_kernels(), factors, self.table, self.linear)
        self.intercept += float(factors.sum())


@traced(np.float64)
def row_margin(
    starts: Memory,
    slots: Memory,
    values: Memory | None,
    dense: Memory,
    table: Memory,
    linear: Memory,
    row: Lanes,
) -> Lanes:
    def product(entry: Lanes, count: int) -> Lanes:
        own = [slots[entry + index].astype(np.uint32) for index in range(count)]
        weights = table.gather(own).astype(np.float64)
        return weights if values is None else weights * values.load(entry, count)

    start, end = starts[row], starts[row + 1]
    split = start + (end - start & -4)
    fours, rest = Var(linear.zeros(4)), Var(linear.zeros(1))
    for entry in for_range(start, split, 4):
        for index in range(4):
            table.prefetch(
                slots[np.minimum(entry + AHEAD, slots.size - 4) + index].astype(np.uint32)
            )
        fours.add(product(entry, 4))
    for entry in for_range(split, end):
        rest.add(product(entry, 1))
    terms, sixteens = dense.shape[1], Var(linear.zeros(16))
    for term in for_range(0, terms, 16):
        for line in 0, 8:
            dense.prefetch(terms * row + term + line + AHEAD)
        inputs = dense.load_some(terms * row + term, 16, terms - term)
        sixteens.add(linear.load_some(term, 16, terms - term) * inputs)
    return (fours.get() + sixteens.get().fold(4)).fold() + rest.get()


@kernel
def score(
    rows: tuple, table: np.ndarray, linear: np.ndarray, intercept: float, margins: np.ndarray
) -> None:
    for row in range(len(margins)):
        margins[row] = intercept + row_margin(*rows, table, linear, row)


@traced_kernel()
def add_rows(
    starts: Memory,
    slots: Memory,
    values: Memory | None,
    dense: Memory,
    factors: Memory,
    table: Memory,
    linear: Memory,
) -> None:
    terms = dense.shape[1]
    for row in for_range(0, factors.size):
        factor = factors[row]
        for entry in for_range(starts[row], starts[row + 1]):
            slot = slots[entry].astype(np.uint32)
            table.store(slot, table[slot] + (factor if values is None else factor * values[entry]))
        whole = terms & -8
        for first, end, width in (0, whole, 8), (whole, terms, 1):
            for term in for_range(first, end, width):
                inputs = dense.load(terms * row + term, width).astype(np.float64)
                linear.store(term, linear.load(term, width) + inputs * factor)
