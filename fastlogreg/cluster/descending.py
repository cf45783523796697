"""L-BFGS on a cluster: the client takes the steps, and the workers sum each gradient."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlogreg.cluster import sparse
from fastlogreg.cluster.connection import Cluster, Future
from fastlogreg.cluster.lessons import batches
from fastlogreg.cluster.shares import Share
from fastlogreg.cluster.sparse import Sparse
from fastlogreg.cluster.state import Learned, State
from fastlogreg.cluster.worker import Minutes
from fastlogreg.jobs.training import converging
from fastlogreg.learning import lbfgs
from fastlogreg.learning.feed import reweighted
from fastlogreg.learning.weights import Weights
from fastlogreg.options import Run
from fastlogreg.system.voice import Voice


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
    dealt: list[Share],
    label: Any,
    history: list[float],
    voice: Voice,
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
    voice.restart()
    converging.converge(session, add_gradient, voice)
    voice.clear()
    return cluster.submit(with_weights, state, learned=Learned.of(session.learner))


def without_rows(state: State) -> State:
    return replace(state, probe=None)


def gradient(state: State, point: Point, share: Share, label: str | None, run: Run) -> Gradient:
    schema, cells = state.schema.with_own_classes(), state.learned.cells
    weights = Weights(np.zeros(cells.size), point.linear.copy(), point.intercept)
    weights.table[cells.slots] = point.hashed
    sums = Weights(np.zeros(cells.size), np.zeros(len(point.linear)), 0.0)
    rows = (
        reweighted(batch, *state.record.choices["class_weights"])
        for batch in batches(schema, share, label, run, Minutes())
    )
    offset = schema.offset(run.negative_rate)
    loss = lbfgs.add_gradient(schema.loss, rows, offset, weights, sums, run.n_jobs or 1)
    hashed = Sparse.of(sums.table, np.flatnonzero(sums.table != 0))
    return Gradient(hashed, np.append(sums.linear, [sums.intercept, loss]))


def add_gradients(*parts: Gradient) -> Gradient:
    hashed = sparse.add(*(part.hashed for part in parts))
    return Gradient(hashed, np.sum([part.rest for part in parts], axis=0))


def with_weights(state: State, learned: Learned) -> State:
    return replace(state, learned=learned)
