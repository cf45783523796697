"""Telling from the rows whether they are mixed, sorted by something, or in time order."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch, BatchQueue
from fastlogreg.features.featurizer import TimeFeature

# A run is too long when chance would give it with a probability of e^-300. A click rate that
# falls tenfold overnight stays well short of that.
RUN_LOG_CHANCE = -300
FEWEST_CHANGES = 0.1  # of the changes of label that a random order has
SAMPLED_ENTRIES = 1 << 16
FEWEST_PAIRS = 32  # that differ in a feature, for it to say anything of the order
BLOCK_ROWS = 64
MIN_BLOCK_GAP, MAX_BLOCK_GAP = 1 << 13, 1 << 17  # in rows; it doubles


class Order(Enum):
    """What is known of the order of some rows."""

    MIXED = auto()  # nothing shows, though the rows may drift
    TIME = auto()  # a time column rises
    SORTED = auto()  # by the label, or by a column that is not a rising time


class LabelSummary(NamedTuple):
    """Enough of one part's labels to tell whether an input is sorted."""

    weight: float
    mean: float
    variance: float
    is_sorted: bool  # within this part


def feature_order(batches: Sequence[Batch], times: Sequence[TimeFeature]) -> Order:
    """The order that the features show.

    Rows are sorted if some feature is mostly nearer to the next row's than to a random row's.
    """
    rows, entries = sum(map(len, batches)), sum(batch.entries for batch in batches)
    pairs = min(rows - 1, max(SAMPLED_ENTRIES * rows // entries, 8 * FEWEST_PAIRS))
    if pairs < FEWEST_PAIRS:
        return Order.MIXED
    picked = np.arange(pairs) * (rows - 1) // pairs
    count = min(batch.width or int(np.diff(batch.starts).min()) for batch in batches)
    own, following = (_features_at(batches, picked + step, count) for step in (0, 1))
    others = own[np.random.default_rng(0).permutation(pairs)]
    near, far = abs(own - following), abs(own - others)
    for distances in near, far:  # slots are only alike or not
        distances[:, :count] = distances[:, :count] != 0
    differing = np.count_nonzero(far, axis=0)
    is_grouped = (differing >= FEWEST_PAIRS) & (np.sign(far - near).sum(axis=0) > differing / 2)
    directions = [time.direction(own[:, time.place]) for time in times if is_grouped[time.place]]
    if directions and directions[-1] > 0:
        return Order.TIME
    if is_grouped.any():
        return Order.SORTED
    # So many rows may all be of one hour.
    return Order.TIME if times and not any(differing[time.place] for time in times) else Order.MIXED


def _features_at(batches: Sequence[Batch], rows: np.ndarray, count: int) -> np.ndarray:
    """For some rising rows: their first slots, and then their linear terms."""
    parts, first = [], 0
    for batch in batches:
        own = rows[rows.searchsorted(first) : rows.searchsorted(first + len(batch))] - first
        slots = batch.slots[batch.starts[own, None] + np.arange(count)]
        parts.append(np.hstack([slots, batch.dense[own]], dtype=float))
        first += len(batch)
    return np.vstack(parts)


class LabelRuns:
    """Watches for long runs of one label, given the rate of positives in the first rows."""

    def __init__(self, labels: np.ndarray) -> None:
        self.cut = 0.5
        if not ((labels == 0) | (labels == 1)).all():  # amounts are high or low
            self.cut = float(min(np.median(labels), np.nextafter(labels.max(), -np.inf)))
        positive = labels > self.cut
        rate = (np.count_nonzero(positive) + 0.5) / (len(labels) + 1)
        self.limits = [math.ceil(RUN_LOG_CHANCE / math.log(chance)) for chance in (1 - rate, rate)]
        self.label = self.length = 0
        changes = np.count_nonzero(positive[1:] != positive[:-1])
        expected = 2 * len(labels) * rate * (1 - rate)
        self.one_class = not changes
        self.is_sorted = (
            bool(0 < changes < expected * FEWEST_CHANGES) or self.too_long(labels) is not None
        )
        self.label = self.length = 0  # the same rows will pass again, to be learned

    def too_long(self, labels: np.ndarray) -> int | None:
        """How many of these next rows come before a run passes its limit, if one does."""
        is_high = (labels > self.cut).tobytes()
        first, last = is_high[0], is_high[-1]
        before = self.length if first == self.label else 0
        lead = len(is_high) - len(is_high.lstrip(is_high[:1]))
        trail = len(is_high) - len(is_high.rstrip(is_high[-1:]))
        self.label, self.length = last, trail + (before if trail == len(is_high) else 0)
        if before + lead > self.limits[first]:
            return self.limits[first] - before
        ends = [
            start + limit
            for label, limit in enumerate(self.limits)
            if limit < len(is_high) and (start := is_high.find(bytes([label]) * (limit + 1))) >= 0
        ]
        return min(ends, default=None)


def has_new_constant(block: Batch | None, n_fixed: int, constants: list[int]) -> bool:
    """Whether a feature has one value throughout a block of rows, and had another in an earlier.

    `constants` has each feature's latest such slot, or -1. It starts empty, and is updated.
    """
    if block is None or len(block) < BLOCK_ROWS or not n_fixed:
        return False
    slots = block.slots[block.starts[:BLOCK_ROWS, None] + np.arange(n_fixed)]
    now = np.where((slots == slots[0]).all(axis=0), slots[0], -1)
    before = np.array(constants or now)
    constants[:] = np.where(now >= 0, now, before).tolist()
    return bool(((now != before) & (now >= 0) & (before >= 0)).any())


def while_mixed(rows: BatchQueue, runs: LabelRuns, n_fixed: int) -> Iterator[Batch]:
    """The rows up to the first sign that they are sorted after all. The rest stay in the queue."""
    constants: list[int] = []
    position = next_block = 0
    while batch := rows.peek():
        if position == next_block:
            if n_fixed and has_new_constant(rows.peek_rows(BLOCK_ROWS), n_fixed, constants):
                return
            next_block += min(max(position, MIN_BLOCK_GAP), MAX_BLOCK_GAP)
        labels = batch.labels[: next_block - position]
        cut = runs.too_long(labels)
        yield from rows.parts(len(labels) if cut is None else cut)
        if cut is not None:
            return
        position += len(labels)
