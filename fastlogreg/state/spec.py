"""The definition of a model: all of it but what it has learned."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastlogreg.features.batches.data import Data
from fastlogreg.features.featurizer import Examples, Featurizer
from fastlogreg.features.labels.base import Labels
from fastlogreg.models.kind import ModelKind
from fastlogreg.models.losses import Loss
from fastlogreg.optim.config import LearnerConfig, Standardization
from fastlogreg.optim.optimizers import optimizer_named
from fastlogreg.options import RunOptions, Settings
from fastlogreg.runtime.reporter import Reporter


@dataclass(frozen=True)
class ModelSpec:
    """A model's kind, loss and settings, and how rows become its features and labels."""

    kind: ModelKind
    loss: Loss
    settings: Settings
    labels: Labels
    featurizer: Featurizer

    @property
    def uses_solver(self) -> bool:
        """Whether a new model is taken to the optimum by L-BFGS, after one online epoch."""
        return self.settings.uses_solver

    def with_own_labels(self) -> "ModelSpec":
        """A copy for whatever reads labelled rows, which may add to the labels."""
        return replace(self, labels=self.labels.copy())

    def examples(self, data: Data, run: RunOptions, reporter: Reporter) -> Examples:
        """Open labelled data to train or validate on."""
        return self.featurizer.examples(data, self.labels, self.settings, run, reporter)

    def learner_config(self, standardization: Standardization) -> LearnerConfig:
        """The online learner that the settings ask for."""
        settings, optimizer = self.settings, optimizer_named(self.settings.optimizer)
        # Single precision halves the main job's memory traffic. All else is in double precision.
        is_wide = self.featurizer.is_wide and standardization.slots is None
        batch_size = math.inf if settings.batch_size == "all" else settings.batch_size
        return LearnerConfig(
            kind=self.kind,
            loss=self.loss,
            optimizer=optimizer,
            n_slots=self.featurizer.n_slots,
            standardization=standardization,
            slot_dtype=np.float32 if is_wide and self.allows_float32 else np.float64,
            batch_size=1 if self.uses_solver else batch_size,
            decay=settings.decay,
            half_life=settings.half_life,
            crosses=self.featurizer.cross_places,
            n_classes=self.labels.n_classes,
        )

    @property
    def allows_float32(self) -> bool:
        """Whether the optimizer's state may be in single precision."""
        optimizer = optimizer_named(self.settings.optimizer)
        return self.loss.allows_float32 and optimizer.allows_float32 and not self.uses_solver
