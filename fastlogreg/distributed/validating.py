"""The loss on held-out rows, which the workers measure in shares."""

import numpy as np

from fastlogreg.distributed import worker
from fastlogreg.distributed.connection import Cluster, Future, in_turn
from fastlogreg.distributed.splits import plan_splits
from fastlogreg.distributed.state import State
from fastlogreg.distributed.worker import BufferedReporter
from fastlogreg.errors import no_rows
from fastlogreg.features.examples import Data
from fastlogreg.features.table_featurizer import request_for
from fastlogreg.models.model import ModelSpec
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.training.loader import reweighted
from fastlogreg.training.pipeline import held_out_weights
from fastlogreg.training.sharded import shards
from fastlogreg.training.sharded.shard_reader import batches
from fastlogreg.training.sharded.shards import Shard


class Validation:
    def __init__(self, cluster: Cluster, data: Data, spec: ModelSpec, reporter: Reporter) -> None:
        self.cluster, self.data, self.reporter = cluster, data, reporter
        splits = plan_splits(cluster, data.source, request_for(spec, cluster.run))
        self.shares = shards.deal(splits, cluster.shares)
        self.history: list[float] = []

    def measure(self, state: Future) -> float:
        tests = self.cluster.for_shares(test, self.shares, state, label=self.data.y)
        results = in_turn(tests)
        if not self.history:
            worker.pass_on([minutes for _, minutes in results], self.reporter)
        loss, weight = np.sum([sums for sums, _ in results], axis=0).tolist()
        if not weight:
            raise no_rows(self.data.source[0].name)
        self.history.append(loss / weight)
        return self.history[-1]


def test(
    state: State, shard: Shard, label: str | None, run: RunOptions
) -> tuple[np.ndarray, BufferedReporter]:
    """The sums of the loss and of the weights, on held-out rows."""
    learner = state.learned.learner()
    sums = np.zeros(2)
    minutes = BufferedReporter()
    for batch in batches(state.spec.with_own_classes(), shard, label, run, minutes):
        learner.test(reweighted(batch, *held_out_weights(run)), 0.0, sums)
    return sums, minutes
