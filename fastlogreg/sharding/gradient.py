"""The gradient over all the rows, summed by the workers, for L-BFGS on the client."""

from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches import sparse_rows
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.outputs import Intercept
from fastlogreg.models.weights import Weights
from fastlogreg.optim.objective import add_gradient
from fastlogreg.options import RunOptions
from fastlogreg.sharding.messages import BufferedReporter
from fastlogreg.sharding.pool import Future, WorkerPool
from fastlogreg.sharding.rounds import SharedState
from fastlogreg.sharding.shard_reader import ShardInput, read_shard
from fastlogreg.sharding.shards import Shard


class ShardGradient(NamedTuple):
    """The gradient and the sum of losses of some shards."""

    slots: SparseRows
    terms: np.ndarray  # of the linear terms and the intercept
    loss: float


def sharded_gradient(
    pool: WorkerPool,
    state: Future,
    slots: np.ndarray,
    shards: list[Shard],
    source: ShardInput,
    weights: Weights,
    gradient: Weights,
) -> float:
    """A `GradientFunction`, once its first arguments are given. `slots` are the state's."""
    point = pool.put((weights.table[weights.rows(slots)], weights.linear, weights.intercept))
    parts = pool.map_shards(_of_shard, shards, state, point, source=source)
    sparse, terms, loss = pool.reduce(_add, parts).result()
    gradient.table[sparse.slots] += sparse.values  # whose rows are alike on the workers
    gradient.linear += terms[:-1]
    gradient.intercept += terms[-1]
    return loss


def _of_shard(
    state: SharedState,
    point: tuple[np.ndarray, np.ndarray, Intercept],
    shard: Shard,
    source: ShardInput,
    run: RunOptions,
) -> ShardGradient:
    spec, (size, slots, _) = state.spec.with_own_labels(), state.learner.slot_state
    hashed, linear, intercept = point
    weights = Weights.zeros(spec.kind, size, slots, len(linear), linear.shape[1:])
    weights.table[weights.rows(slots)], weights.linear[:] = hashed, linear
    weights.intercept = intercept
    rows, sums = read_shard(spec, shard, source, run, BufferedReporter()), weights.zeros_like()
    offset = spec.loss.sampling_offset(run.negative_rate)
    loss = add_gradient(spec.loss, rows, offset, run.n_jobs or 1, weights, sums)
    is_used = (sums.table != 0).reshape(len(sums.table), -1).any(axis=1)
    sparse = SparseRows.of(sums.table, np.flatnonzero(is_used))
    return ShardGradient(sparse, np.concatenate([sums.linear, [sums.intercept]]), loss)


def _add(*parts: ShardGradient) -> ShardGradient:
    slots, terms, losses = zip(*parts, strict=True)
    return ShardGradient(sparse_rows.add(*slots), np.sum(terms, axis=0), sum(losses))
