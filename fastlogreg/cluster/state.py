"""A session in the form that moves between workers. Tasks never change one; they make the next."""

import copy
from dataclasses import dataclass

import numpy as np

from fastlogreg.cluster.sparse import Sparse
from fastlogreg.cluster.votes import Votes
from fastlogreg.features.batch import Batch
from fastlogreg.learning.learner import Design, Knobs, Learner
from fastlogreg.model.model import Record, Schema
from fastlogreg.model.session import Session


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
    schema: Schema
    record: Record
    learned: Learned
    probe: Batch | None  # a few rows, which stay on the workers

    @classmethod
    def of(cls, session: Session) -> "State":
        return cls(session.schema, session.record, Learned.of(session.learner), session.probe)

    def session(self, votes: Votes | None = None) -> Session:
        schema, record = self.schema.with_own_classes(), copy.deepcopy(self.record)
        census = votes and votes.census(schema, record.rows)
        return Session(schema, record, self.learned.learner(), census, None, self.probe)
