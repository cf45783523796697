"""A session in the form that moves between workers. Tasks never change one; they make the next."""

import copy
from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.models.model import ModelSpec, Record
from fastlogreg.optim.learner import Design, Knobs, Learner
from fastlogreg.training.sharded.sketch_merge import Votes
from fastlogreg.training.sharded.sparse_rows import Sparse
from fastlogreg.training.state import TrainState


@dataclass
class Learned:
    """A learner's state."""

    design: Design
    knobs: Knobs
    cells: Sparse
    linear: np.ndarray
    clock: np.ndarray

    @classmethod
    def of(cls, learner: Learner) -> "Learned":
        cells = Sparse.of(learner.table, learner.touched())
        return cls(learner.design, learner.settings[0], cells, learner.linear, learner.clock)

    def learner(self) -> Learner:
        learner = Learner(self.design, [self.knobs])
        self.cells.put_in(learner.table)
        learner.linear[:], learner.clock[:] = self.linear, self.clock
        return learner


@dataclass
class State:
    spec: ModelSpec
    record: Record
    learned: Learned
    probe: Batch | None  # a few rows, which stay on the workers

    @classmethod
    def of(cls, session: TrainState) -> "State":
        return cls(session.spec, session.record, Learned.of(session.learner), session.probe)

    def session(self, votes: Votes | None = None) -> TrainState:
        spec, record = self.spec.with_own_classes(), copy.deepcopy(self.record)
        census = votes and votes.census(spec, record.rows)
        return TrainState(spec, record, self.learned.learner(), census, None, self.probe)
