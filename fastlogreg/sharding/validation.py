"""The loss on validation data, which the workers measure in shards."""

import numpy as np

from fastlogreg.errors import no_rows
from fastlogreg.features.batches.data import Data
from fastlogreg.optim.learner import Learner
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.sharding.messages import BufferedReporter, replay
from fastlogreg.sharding.pool import Future, WorkerPool, gather
from fastlogreg.sharding.rounds import SharedState
from fastlogreg.sharding.shard_reader import ShardInput, read_shard
from fastlogreg.sharding.shards import Shard, make_shards
from fastlogreg.sharding.splits import plan_splits
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.loaders.pipeline import validation_weights


class ShardedValidation:
    """Validation data, cut into shards once and read again for each measurement."""

    def __init__(self, pool: WorkerPool, data: Data, spec: ModelSpec, reporter: Reporter) -> None:
        self.pool, self.name, self.reporter = pool, data.source[0].name, reporter
        request = spec.featurizer.read_request(pool.run)
        self.shards = make_shards(plan_splits(pool, data.source, request), pool.n_shards)
        self.source = ShardInput(data.label_column, validation_weights(pool.run))
        self.has_reported = False

    def mean_loss(self, state: Future) -> float:
        tasks = self.pool.map_shards(_loss_sums, self.shards, state, source=self.source)
        sums, messages = zip(*gather(tasks), strict=True)
        if not self.has_reported:
            replay(messages, self.reporter)
            self.has_reported = True
        loss, weight = np.sum(sums, axis=0).tolist()
        if not weight:
            raise no_rows(self.name)
        return loss / weight


def _loss_sums(
    state: SharedState, shard: Shard, source: ShardInput, run: RunOptions
) -> tuple[np.ndarray, BufferedReporter]:
    learner, sums, messages = Learner.from_snapshot(state.learner), np.zeros(2), BufferedReporter()
    for batch in read_shard(state.spec.with_own_labels(), shard, source, run, messages):
        learner.add_losses(batch, 0.0, sums)
    return sums, messages
