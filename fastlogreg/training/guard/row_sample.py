"""A sample of bounded size from a stream of weighted rows."""

from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.batch import Batch, concatenate

MAX_ENTRIES = 1 << 18
MIN_ROW_ENTRIES, MAX_ROW_ENTRIES = 64, 2048  # what a row counts for, so 128 to 4,096 are kept
STRETCHES = 64  # at most, and more than half as many
GOLDEN_RATIO = np.uint32(0x9E3779B9)  # its multiples are spread evenly, in no rhythm of a log


class RowSample:
    """Priority sampling (Duffield, Lund and Thorup, 2007), with totals of all the rows.

    A row's priority follows from its position and its weight, so chunks make no difference, and
    a row that outweighs many others is always kept.
    """

    def __init__(self, max_entries: int = MAX_ENTRIES) -> None:
        self.max_entries = max_entries
        self.rows = 0
        self.squared_weight_sum = 0.0
        self.stretch_rows = 1
        self.sums = np.zeros((STRETCHES, 2))  # of the weights and the labels, by stretch
        self.parts: list[Batch] = []
        self.priorities: list[np.ndarray] = []
        self.entries = 0
        self.threshold = 0.0  # the highest priority that was dropped

    @property
    def stretches(self) -> np.ndarray:
        """The sums of the weights and of the labels, in stretches of equally many rows."""
        return self.sums[: -(-self.rows // self.stretch_rows)]

    @property
    def weight_sum(self) -> float:
        """The weight of all the rows."""
        return float(self.sums[:, 0].sum())

    @property
    def typical_weight(self) -> float:
        """The mean weight of the row that a unit of weight belongs to."""
        return self.squared_weight_sum / self.weight_sum

    def add(self, batch: Batch) -> None:
        """Offer the next rows."""
        rows, weights = len(batch), batch.weights
        draws = np.arange(self.rows, self.rows + rows).astype(np.uint32) * GOLDEN_RATIO
        priorities = (2.0**32 if weights is None else 2.0**32 * weights) / (draws + 1.0)
        self._add_sums(batch)
        self.squared_weight_sum += rows if weights is None else float((weights * weights).sum())
        if len(kept := np.flatnonzero(priorities > self.threshold)):
            sizes = _sizes(batch, kept)
            if sizes.sum() > self.max_entries:
                best = self._best(priorities[kept], sizes)
                kept, sizes = kept[best], sizes[best]
            self.parts.append(batch if len(kept) == rows else batch.take(kept))
            self.priorities.append(priorities[kept])
            self.entries += int(sizes.sum())
        if self.entries > 2 * self.max_entries:
            self._shrink()

    def batch(self) -> Batch | None:
        """The sample, weighted so that its sums estimate those of all the rows."""
        if not self.parts:
            return None
        if self.threshold or self.entries > self.max_entries:
            self._shrink()
        whole = concatenate(self.parts)
        return replace(whole, weights=np.maximum(whole.row_weights(), self.threshold))

    def _add_sums(self, batch: Batch) -> None:
        start, self.rows = self.rows, self.rows + len(batch)
        while self.rows > STRETCHES * self.stretch_rows:
            self.stretch_rows *= 2
            if start:
                joined = self.sums[::2] + self.sums[1::2]
                self.sums = np.concatenate([joined, np.zeros_like(joined)])
        first = start // self.stretch_rows
        cuts = np.maximum(
            np.arange(first * self.stretch_rows, self.rows, self.stretch_rows) - start, 0
        )
        own, weights = self.sums[first : first + len(cuts)], batch.row_weights()
        own[:, 0] += np.add.reduceat(weights, cuts)
        own[:, 1] += np.add.reduceat(weights * batch.labels, cuts)

    def _shrink(self) -> None:
        whole, priorities = concatenate(self.parts), np.concatenate(self.priorities)
        sizes = _sizes(whole, np.arange(len(whole)))
        best = self._best(priorities, sizes)
        self.parts, self.priorities = [whole.take(best)], [priorities[best]]
        self.entries = int(sizes[best].sum())

    def _best(self, priorities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The places of as many of the highest priorities as there is room for."""
        order = np.argsort(-priorities)
        if len(dropped := order[sizes[order].cumsum() > self.max_entries]):
            self.threshold = max(self.threshold, float(priorities[dropped[0]]))
        return np.flatnonzero(priorities > self.threshold)


def _sizes(batch: Batch, rows: np.ndarray) -> np.ndarray:
    entries = batch.starts[rows + 1] - batch.starts[rows] + batch.dense.shape[1]
    return np.minimum(np.maximum(entries, MIN_ROW_ENTRIES), MAX_ROW_ENTRIES)
