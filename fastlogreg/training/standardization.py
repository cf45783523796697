"""The units that a learner works in, which need not be the data's."""

from dataclasses import replace

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.columns import RAW
from fastlogreg.features.matrices import Moments, is_tame
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.models.model import ModelSpec
from fastlogreg.optim.learner import Design
from fastlogreg.optim.tables import SCALE
from fastlogreg.options import Settings
from fastlogreg.training.state import design_for

MANY_TERMS = 32
LARGEST_SCALE = 1e12  # a penalty on the raw weight goes with its square, which must fit
TREND_PENALTY = 0.25  # a chosen penalty suits many small bins, and would flatten one linear term


def scaled_design(
    spec: ModelSpec,
    rows: Batch,
    moments: Moments | None,
    scaled: bool,
    standard_penalty: bool,
    unit: float,
) -> Design:
    """Scaling only helps the steps. A penalty that the user gave still falls on the raw weights."""
    settings, scales = spec.settings, None
    if feature_spec := spec.feature_spec:
        terms = [(feature_spec.columns[index], kind) for index, kind in feature_spec.terms]
        center = np.array([column.center if kind == RAW else 0 for column, kind in terms], float)
        spread = np.array([column.spread if kind == RAW else 1 for column, kind in terms], float)
    else:
        assert moments is not None
        center, spread = (part[: rows.dense.shape[1]] for part in (moments.center, moments.spread))
        spread = np.where(spread > 1e-12 * abs(center), spread, abs(center))
        if scaled and not rows.is_dense and not is_tame(moments):
            by_slot = 1 / moments.at(np.arange(spec.width)).largest
            scales = np.column_stack(
                [by_slot, np.ones(len(by_slot)) if standard_penalty else by_slot]
            )
    if not scaled:
        center, spread = np.zeros_like(center), np.ones_like(spread)
    elif not settings.fit_intercept:  # centring would smuggle one in
        center, spread = np.zeros_like(center), np.hypot(center, spread)
    scale = 1 / np.where(spread > 0, spread, 1)
    penalty = (
        np.full(len(scale), TREND_PENALTY if feature_spec else 1.0) if standard_penalty else scale
    )
    frame = np.column_stack([[center, scale, penalty], [0, settings.fit_intercept, 0]])
    return design_for(spec, frame, scales, unit, is_dense=rows.is_dense)


def in_single_precision(design: Design, settings: Settings) -> Design:
    """Many standardised terms step twice as fast that way, and lose nothing by it."""
    scale = design.frame[SCALE, :-1]
    is_main_job = settings.optimizer == "ftrl" and design.loss is LOGISTIC and design.upfront
    if is_main_job and design.terms >= MANY_TERMS and (scale < LARGEST_SCALE).all():
        return replace(design, linear_dtype=np.float32)
    return design
