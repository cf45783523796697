"""A trained model. It is never changed once made, so any number of threads may share it."""

import copy
import functools
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.errors import DataError
from fastlogreg.features.encoding.drift import DriftMonitor
from fastlogreg.features.encoding.names import Names
from fastlogreg.features.encoding.sketch import SketchSnapshot, SlotCounts
from fastlogreg.features.feature_stats import FeatureStats
from fastlogreg.models.outputs import Intercept
from fastlogreg.models.pair_weights import PairWeights
from fastlogreg.models.weights import Weights
from fastlogreg.optim.learner import LearnerSnapshot
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.spec import ModelSpec


@dataclass(frozen=True)
class FittedModel:
    """A model's definition, its log and its weights. It holds only the slots that are in use.

    A multiclass model's weights have a last axis, in the order of its labels' `values`.
    """

    spec: ModelSpec
    log: TrainingLog
    slots: np.ndarray  # in rising order
    hashed: np.ndarray  # the slots' weights
    linear: np.ndarray  # the linear terms' weights
    intercept: Intercept
    counts: SlotCounts | None = None
    learner: LearnerSnapshot | None = None  # what resuming needs
    sketch: SketchSnapshot | None = None  # and what resuming a checkpoint needs too
    is_selected: bool = False  # it has only some of the weights that were trained
    pairs: PairWeights | None = None  # of an interaction, beside the linear weights
    file_version: int | None = None  # of the file that it was loaded from

    @functools.cached_property
    def weights(self) -> Weights:
        """The weights in the form that scores fastest."""
        if self.counts and (outputs := self.hashed.shape[1:]):  # most hashed slots are unused
            sizes = self.spec.featurizer.n_slots, self.slots, len(self.linear), outputs
            weights = Weights.zeros(self.spec.kind, *sizes, self.hashed.dtype)
            weights.table[1:] = self.hashed
            return replace(weights, linear=self.linear, intercept=self.intercept)
        arrays = self.spec.featurizer.scoring_arrays(self.slots, self.hashed, self.linear)
        pairs = self.pairs.scorer() if self.pairs else None
        return Weights(self.spec.kind, *arrays, self.intercept, pairs)

    @property
    def stats(self) -> FeatureStats:
        """The counts, moments and names beside `stored_weights`."""
        return self.spec.featurizer.stats(
            self.slots, self.counts, self.log.rows, self.log.term_powers
        )

    @property
    def nonzero_weights(self) -> int:
        return int(np.count_nonzero(self.hashed) + np.count_nonzero(self.linear))

    @property
    def n_vectors(self) -> int:
        """How many features have a latent vector."""
        return len(self.pairs.codes.slots) if self.pairs else 0

    @property
    def n_names(self) -> int:
        """How many values from the data it holds as text."""
        return int(np.count_nonzero(self.counts.names.sizes)) if self.counts else 0

    def stored_weights(self) -> np.ndarray:
        """The slots' weights, then the linear terms'."""
        return np.concatenate([self.hashed, self.linear])

    def coefficients(self) -> np.ndarray:
        """The weights as scikit-learn's `coef_` has them, but with any classes last."""
        return self.spec.featurizer.coefficients(self.slots, self.hashed, self.linear)

    def drift_monitor(self) -> DriftMonitor:
        return self.stats.drift_monitor(self.is_selected)

    def for_scoring(self) -> "FittedModel":
        """A copy with no more than scoring reads, which lets go of the bytes of its file."""
        counts = self.counts and replace(self.counts, names=Names.join([]), votes=np.empty(0))
        return replace(
            self,
            slots=self.slots.astype(np.int32),
            hashed=self.hashed.copy(),
            linear=self.linear.copy(),
            counts=copy.deepcopy(counts),
            learner=None,
            sketch=None,
            pairs=self.pairs and self.pairs.copy(),
        )

    def learner_to_resume(self) -> LearnerSnapshot:
        """The optimizer's state, or an error if the model has none."""
        if self.learner is None:
            raise DataError("a selected model only scores; resume the model that it came from")
        return self.learner
