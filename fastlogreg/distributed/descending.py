"""L-BFGS on a cluster: the client takes the steps, and the workers sum each gradient."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.distributed.connection import Cluster, Future
from fastlogreg.distributed.state import Learned, State
from fastlogreg.distributed.worker import BufferedReporter
from fastlogreg.models.weights import Weights
from fastlogreg.optim import lbfgs
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training import solver
from fastlogreg.training.loader import reweighted
from fastlogreg.training.sharded import sparse_rows
from fastlogreg.training.sharded.shard_reader import batches
from fastlogreg.training.sharded.shards import Shard
from fastlogreg.training.sharded.sparse_rows import Sparse


class Point(NamedTuple):
    hashed: np.ndarray  # the weights of the state's slots
    linear: np.ndarray
    intercept: float


class Gradient(NamedTuple):
    hashed: Sparse
    rest: np.ndarray  # of the linear terms and the intercept; then the loss


def converge(
    cluster: Cluster,
    state: Future,
    dealt: list[Shard],
    label: Any,
    history: list[float],
    reporter: Reporter,
) -> Future:
    """The state at the optimum. Each step adds its loss to `history`."""
    fetched = cluster.submit(without_rows, state).result()
    session, slots = fetched.session(), fetched.learned.cells.slots

    def add_gradient(weights: Weights, sums: Weights) -> float:
        point = cluster.put(Point(weights.table[slots], weights.linear, weights.intercept))
        parts = cluster.for_shares(gradient, dealt, state, point, label=label)
        hashed, rest = cluster.tree(add_gradients, parts).result()
        sums.table[hashed.slots] += hashed.values
        sums.linear += rest[:-2]
        sums.intercept += rest[-2]
        return float(rest[-1])

    session.record.history = history
    reporter.restart()
    solver.converge(session, add_gradient, reporter)
    reporter.clear()
    return cluster.submit(with_weights, state, learned=Learned.of(session.learner))


def without_rows(state: State) -> State:
    return replace(state, probe=None)


def gradient(
    state: State, point: Point, shard: Shard, label: str | None, run: RunOptions
) -> Gradient:
    spec, cells = state.spec.with_own_classes(), state.learned.cells
    weights = Weights(np.zeros(cells.size), point.linear.copy(), point.intercept)
    weights.table[cells.slots] = point.hashed
    sums = Weights(np.zeros(cells.size), np.zeros(len(point.linear)), 0.0)
    rows = (
        reweighted(batch, *state.record.choices["class_weights"])
        for batch in batches(spec, shard, label, run, BufferedReporter())
    )
    offset = spec.offset(run.negative_rate)
    loss = lbfgs.add_gradient(spec.loss, rows, offset, weights, sums, run.n_jobs or 1)
    hashed = Sparse.of(sums.table, np.flatnonzero(sums.table != 0))
    return Gradient(hashed, np.append(sums.linear, [sums.intercept, loss]))


def add_gradients(*parts: Gradient) -> Gradient:
    hashed = sparse_rows.add(*(part.hashed for part in parts))
    return Gradient(hashed, np.sum([part.rest for part in parts], axis=0))


def with_weights(state: State, learned: Learned) -> State:
    return replace(state, learned=learned)
