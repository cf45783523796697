"""Merging what several shares learned with FTRL from the same start.

Summing their moves overshoots a common weight, which each share has taken all the way. Averaging
under-trains a rare one, which each has only nudged. Like any noisy descent, a share covers the
part  s = 1 - exp(-curvature * rate)  of the way to where its rows would settle a weight. So the
merge is  sum(moves) * S / sum(s),  where S is that part for all the shares' rows together.

That treats each weight alone, and correlated ones can still overshoot together. So rows that the
shares held back choose how far to go from the plain average, which cannot overshoot, toward it.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg.distributed.state import Learned
from fastlogreg.features.batch import Batch
from fastlogreg.models.losses import matching_shift
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.optimizers import Step
from fastlogreg.optim.tables import PENALTY
from fastlogreg.training.sharded.sparse_rows import Sparse, put_rows

BOLDNESS = np.linspace(0, 1, 21) ** 2
PIECE = 1 << 15  # slots at a time, which stay in the cache


class Start(NamedTuple):
    """Some weights as a round found them. A move is of the weight before L1 shrinks it."""

    z: np.ndarray
    root: np.ndarray
    step: Step
    noise: float  # what a unit of curvature adds to the sum of squared gradients

    @classmethod
    def of(cls, cells: np.ndarray, step: Step, noise: float) -> "Start":
        z, root = cells[:, :, 0].T.astype(np.float64, order="C")
        return cls(z, root, step, noise)

    def precision(self, root: np.ndarray) -> np.ndarray:
        return (root + self.step.floor) * self.step.pace + self.step.l2 * self.step.clock

    def settled(self, growth: np.ndarray, root: np.ndarray) -> np.ndarray:
        rate = self.step.gain / self.precision((self.root + root) / 2)
        return -np.expm1(growth * rate / -self.noise)

    def change(self, cells: np.ndarray) -> np.ndarray:
        """Three columns, each of which adds up over the shares."""
        z, root = cells[:, :, 0].T.astype(np.float64, order="C")
        move = self.z / self.precision(self.root) - z / self.precision(root)
        growth = np.maximum(root * root - self.root * self.root, 0)
        return np.column_stack([move, growth, self.settled(growth, root)])

    def ends(self, change: np.ndarray, shares: int) -> np.ndarray:
        """The z of the average, the z of the bold merge, and the root of both."""
        move, growth, settled = change.T
        root = np.sqrt(self.root * self.root + growth)
        factor = np.maximum(self.settled(growth, root) / (settled + 1e-30), 1 / shares)
        before = self.z / self.precision(self.root)
        precision = self.precision(root)
        return np.array(
            [(before - move / shares) * precision, (before - move * factor) * precision, root]
        )


class Changes(NamedTuple):
    """The sums of some shares' changes."""

    hashed: Sparse
    linear: np.ndarray
    shares: int


def _linear_step(learner: Learner) -> Step:
    return learner.step(0, learner.frame[PENALTY])


def changes(learned: Learned, learner: Learner, noise: float) -> tuple[Sparse, np.ndarray]:
    """From `learned` to `learner`: of the slots that moved, and of the linear terms."""
    start = learned.learner()
    differs = (learner.table != start.table).ravel().view(np.uint16)  # both cells at once
    slots = np.flatnonzero(differs != 0).astype(np.int32)
    hashed = np.empty((len(slots), 3), learner.table.dtype)
    for at in range(0, len(slots), PIECE):
        old, new = (each.table.take(slots[at : at + PIECE], axis=0) for each in (start, learner))
        hashed[at : at + PIECE] = Start.of(old, start.step(0), noise).change(new)
    linear = Start.of(start.linear, _linear_step(start), noise).change(learner.linear)
    return Sparse(len(learner.table), slots, hashed), linear


def merge(
    learner: Learner, summed: Changes, noise: float, held: Batch, offset: float, level: float | None
) -> float:
    """Apply the summed changes. Returns how bold the merge was, from 0 to 1.

    `level` is the mean prediction that the model will be given afterwards, if any.
    """
    hashed, linear, shares = summed
    ends = np.empty((3, len(hashed.slots)), learner.table.dtype)
    for at in range(0, len(hashed.slots), PIECE):
        piece = slice(at, at + PIECE)
        start = Start.of(learner.table.take(hashed.slots[piece], axis=0), learner.step(0), noise)
        ends[:, piece] = start.ends(hashed.values[piece], shares)
    linear_ends = Start.of(learner.linear, _linear_step(learner), noise).ends(linear, shares)

    def settle_at(boldness: float) -> None:
        for table, slots, (average, bold, root) in (
            (learner.table, hashed.slots, ends),
            (learner.linear, np.arange(len(linear)), linear_ends),
        ):
            put_rows(table, slots, np.column_stack([average + (bold - average) * boldness, root]))

    margins = []
    for boldness in 0.0, 1.0:
        settle_at(boldness)
        margins.append(learner.margins(held, offset)[:, 0])
    tried = margins[0] + BOLDNESS[:, None] * (margins[1] - margins[0])
    loss = learner.design.loss
    if level:
        tried += [[matching_shift(loss, each, level, held.weights)] for each in tried]
    boldness = _boldest(loss.value(tried, held.labels) * held.row_weights())
    if boldness < 1:
        settle_at(boldness)
    return boldness


def _boldest(losses: np.ndarray) -> float:
    """The last that is not clearly worse than the best, given each one's loss on each row."""
    excess = losses - losses[losses.sum(axis=1).argmin()]
    error = excess.std(axis=1) * np.sqrt(excess.shape[1])
    return float(BOLDNESS[excess.sum(axis=1) <= error].max(initial=0))
