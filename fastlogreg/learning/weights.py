"""Weights in the form that scores fastest, and scoring with them."""

from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.jit import Lanes, Memory, Total, kernel, steps, traced


@dataclass
class Weights:
    table: np.ndarray  # by slot
    linear: np.ndarray  # by linear term, in the data's own units
    intercept: float

    def margins(self, batch: Batch) -> np.ndarray:
        margins, start = np.empty(len(batch)), 0
        for part in batch.steps():
            out = margins[start : start + len(part)]
            score(*part.for_kernels(), self.table, self.linear, self.intercept, out)
            start += len(part)
        return margins

    def add_scaled(self, batch: Batch, factors: np.ndarray) -> None:
        """Add each row's features, times its factor: a gradient, if the factors are slopes."""
        add_rows(*batch.for_kernels(), factors, self.table, self.linear)
        self.intercept += float(factors.sum())


@traced(np.float64)
def row_margin(
    starts: Memory, slots: Memory, values: Memory | None, dense: Memory, table: Memory,
    linear: Memory, row: Lanes,
) -> Lanes:  # fmt: skip
    def product(entry: Lanes, count: int) -> Lanes:
        own = [slots[entry + index].astype(np.uint32) for index in range(count)]
        weights = table.gather(own).astype(np.float64)
        return weights if values is None else weights * values.load(entry, count)

    start, end = starts[row], starts[row + 1]
    split = start + (end - start & -4)
    fours, rest = Total(linear.zeros(4)), Total(linear.zeros(1))
    for entry in steps(start, split, 4):
        fours.add(product(entry, 4))
    for entry in steps(split, end):
        rest.add(product(entry, 1))
    terms, sixteens = dense.shape[1], Total(linear.zeros(16))
    for term in steps(0, terms, 16):
        inputs = dense.load_some(terms * row + term, 16, terms - term)
        sixteens.add(linear.load_some(term, 16, terms - term) * inputs)
    return (fours.get() + sixteens.get().fold(4)).fold() + rest.get()


@kernel
def score(
    starts: np.ndarray, slots: np.ndarray, values: np.ndarray | None, dense: np.ndarray,
    table: np.ndarray, linear: np.ndarray, intercept: float, margins: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(margins)):
        margins[row] = intercept + row_margin(starts, slots, values, dense, table, linear, row)


@kernel
def add_rows(
    starts: np.ndarray, slots: np.ndarray, values: np.ndarray | None, dense: np.ndarray,
    factors: np.ndarray, table: np.ndarray, linear: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(factors)):
        factor = factors[row]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            table[np.uint32(slots[entry])] += factor if values is None else factor * values[entry]
        for term in range(len(linear)):
            linear[term] += factor * dense[row, term]
