"""Choosing the units that a learner works in, and their precision."""

from dataclasses import replace

import numpy as np

from fastlogreg.optim.config import LearnerConfig, Standardization
from fastlogreg.state.spec import ModelSpec

MANY_TERMS = 32
LARGEST_SCALE = 1e12  # a penalty on the raw weight goes with its square, which must fit


def standardization(
    spec: ModelSpec, is_scaled: bool, penalizes_scaled: bool, gradient_unit: float
) -> Standardization:
    """The units for a new learner.

    Scaling only helps the steps: a penalty that the user gave still falls on the raw weights.
    """
    featurizer, fit_intercept = spec.featurizer, spec.settings.fit_intercept
    center, spread = featurizer.term_moments()
    spread = np.where(spread > 0, spread, abs(center))
    if not is_scaled:
        center, spread = np.zeros_like(center), np.ones_like(spread)
    elif not fit_intercept:  # centring would smuggle one in
        center, spread = np.zeros_like(center), np.hypot(center, spread)
    scale = 1 / np.where(spread > 0, spread, 1)
    penalty = np.full(len(scale), featurizer.term_penalty) if penalizes_scaled else scale
    slots = featurizer.slot_scales() if is_scaled else None
    if slots is not None:
        slots = np.column_stack(
            [slots, np.broadcast_to(1 if penalizes_scaled else slots, len(slots))]
        )
    return Standardization.of_terms(center, scale, penalty, fit_intercept, slots, gradient_unit)


def with_float32_terms(config: LearnerConfig, spec: ModelSpec) -> LearnerConfig:
    """The config with its terms in single precision, if they are many. They step twice as fast."""
    fits = (config.standardization.scale < LARGEST_SCALE).all()
    if spec.allows_float32 and config.penalizes_upfront and config.n_terms >= MANY_TERMS and fits:
        return replace(config, term_dtype=np.float32)
    return config
