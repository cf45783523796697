"""The loss on held-out rows, which the workers measure in shares."""

import numpy as np

from fastlogreg.cluster import shares, worker
from fastlogreg.cluster.connection import Cluster, Future, in_turn
from fastlogreg.cluster.lessons import batches
from fastlogreg.cluster.shares import Share
from fastlogreg.cluster.state import State
from fastlogreg.cluster.survey import survey
from fastlogreg.cluster.worker import Minutes
from fastlogreg.errors import no_rows
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.training.intake import held_out_weights
from fastlogreg.jobs.walking import request_for
from fastlogreg.learning.feed import reweighted
from fastlogreg.model.model import Schema
from fastlogreg.options import Run
from fastlogreg.system.voice import Voice


class Validation:
    def __init__(self, cluster: Cluster, data: Data, schema: Schema, voice: Voice) -> None:
        self.cluster, self.data, self.voice = cluster, data, voice
        units = survey(cluster, data.source, request_for(schema, cluster.run))
        self.shares = shares.deal(units, cluster.shares)
        self.history: list[float] = []

    def measure(self, state: Future) -> float:
        tests = self.cluster.for_shares(test, self.shares, state, label=self.data.y)
        results = in_turn(tests)
        if not self.history:
            worker.pass_on([minutes for _, minutes in results], self.voice)
        loss, weight = np.sum([sums for sums, _ in results], axis=0).tolist()
        if not weight:
            raise no_rows(self.data.source[0].name)
        self.history.append(loss / weight)
        return self.history[-1]


def test(state: State, share: Share, label: str | None, run: Run) -> tuple[np.ndarray, Minutes]:
    """The sums of the loss and of the weights, on held-out rows."""
    learner = state.learned.learner()
    sums = np.zeros(2)
    minutes = Minutes()
    for batch in batches(state.schema.with_own_classes(), share, label, run, minutes):
        learner.test(reweighted(batch, *held_out_weights(run)), 0.0, sums)
    return sums, minutes
