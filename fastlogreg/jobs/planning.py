"""From settings that may say `auto` to the numbers that a run uses."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.columns import RAW
from fastlogreg.features.matrices import Moments
from fastlogreg.learning.feed import Feed
from fastlogreg.learning.learner import Design, Knobs
from fastlogreg.learning.panel import Panel
from fastlogreg.learning.search import MOST_EPOCHS, Trials
from fastlogreg.model.model import Schema
from fastlogreg.model.session import design_for
from fastlogreg.options import AUTO, TUNABLE

TREND_PENALTY = 0.25  # a chosen penalty suits many small bins, and would flatten one linear term
TEXTBOOK_STEPS = 1000
TAME = 16  # a sparse matrix whose columns peak within this factor of 1 needs no scaling


@dataclass
class Plan:
    panel: Panel
    epochs: int
    held_out: np.ndarray | None = None  # each setting's loss, if a search measured it


def plan_run(
    schema: Schema, feed: Feed, moments: Moments | None, offset: float,
    grid: Mapping[str, Sequence[Any]] | None, is_partial: bool, has_validation: bool,
) -> Plan:  # fmt: skip
    """With a `grid`, the panel has a setting for each of its combinations."""
    settings, rows = schema.settings, feed.first_rows()
    values = [(grid or {}).get(name, [getattr(settings, name)]) for name in TUNABLE]
    rates, l1s, l2s = values
    is_lbfgs = settings.optimizer == "lbfgs"
    auto_rate, auto_penalty = AUTO in rates, l1s == l2s == [AUTO]
    searches = feed.small and not is_partial and not settings.textbook and len(rows) >= 10
    picks_epochs = searches and settings.epochs == AUTO and not is_lbfgs
    picks_penalty = (
        searches
        and auto_penalty
        and (picks_epochs or is_lbfgs or (auto_rate and settings.epochs != 1))
    )

    # Under a rate of the user's own, the algorithm runs as the book has it.
    mean = float(np.average(rows.labels, weights=rows.row_weights() + 1e-300))
    rate_unit = 1.0 if schema.is_logistic else float(rows.labels.std()) or abs(mean) or 1.0
    unit = rate_unit * (float(rows.row_weights().mean()) or 1.0) if auto_rate else 1.0
    is_mixed = rows.labels.min() < rows.labels.max() or not schema.is_logistic
    warm = auto_rate and is_mixed and settings.fit_intercept
    intercept = schema.loss.margin(mean) - offset if warm else 0.0
    scaled = auto_rate or is_lbfgs or (schema.encoding is not None and not settings.textbook)
    design = _design(schema, rows, moments, scaled, picks_penalty, unit)

    epochs = 1 if is_lbfgs or settings.epochs == AUTO else settings.epochs
    if settings.epochs == AUTO and feed.small and settings.textbook and not is_partial:
        epochs = min(
            math.ceil(TEXTBOOK_STEPS / math.ceil(len(rows) / min(design.batch_size, len(rows)))),
            TEXTBOOK_STEPS,
        )
    l1s = [0.0 if l1 == AUTO else l1 for l1 in l1s]
    l2s = [float(is_lbfgs and auto_penalty) if l2 == AUTO else l2 for l2 in l2s]
    rate, held_out = None if auto_rate else rates[0], None
    if auto_rate or picks_epochs or picks_penalty:
        trials = Trials(design, rows, offset, intercept, rate_unit)
        own_epochs = None if picks_epochs or is_lbfgs else epochs
        seed, shuffled = settings.random_state, feed.shuffled or picks_epochs or is_lbfgs
        if picks_penalty or (
            searches and auto_rate and not is_lbfgs and (picks_epochs or epochs > 1)
        ):
            candidates = trials.candidates(rate, l1s[0], None if picks_penalty else l2s[0])
            losses = trials.held_out(candidates, own_epochs, shuffled, seed)
            best_epoch, best = trials.best(losses, last_only=not picks_epochs)
            rate, l2s = (
                candidates[best].learning_rate,
                [candidates[best].l2] if picks_penalty else l2s,
            )
            epochs, picks_epochs = best_epoch if picks_epochs else epochs, False
        elif auto_rate:
            rate = (
                trials.one_pass_rate(l1s[0], l2s[0])
                if is_mixed and not is_lbfgs
                else trials.usual_rate
            )
    knobs = [
        Knobs(*each)
        for each in itertools.product([rate if r == AUTO else r for r in rates], l1s, l2s)
    ]
    if picks_epochs or (searches and len(knobs) > 1 and settings.epochs == AUTO):
        losses = trials.held_out(knobs, None, True, settings.random_state)
        epochs, held_out = trials.best(losses, last_only=False)[0], losses.min(axis=0)
    if searches and settings.epochs == AUTO and not is_lbfgs:
        feed.reorders = settings.shuffle == AUTO
        epochs = max(epochs, MOST_EPOCHS) if has_validation else epochs
    panel = Panel.of(design, knobs)
    panel.start_at(intercept)
    return Plan(panel, epochs, held_out)


def _design(
    schema: Schema,
    rows: Batch,
    moments: Moments | None,
    scaled: bool,
    standard_penalty: bool,
    unit: float,
) -> Design:
    """Scaling only helps the steps. A penalty that the user gave still falls on the raw weights."""
    settings, scales = schema.settings, None
    if encoding := schema.encoding:
        terms = [(encoding.columns[index], kind) for index, kind in encoding.terms]
        center = np.array([column.center if kind == RAW else 0 for column, kind in terms], float)
        spread = np.array([column.spread if kind == RAW else 1 for column, kind in terms], float)
    else:
        assert moments is not None
        center, spread = (moments.center, moments.spread) if rows.width == 0 else np.empty((2, 0))
        spread = np.where(spread > 1e-12 * abs(center), spread, abs(center))
        sizes = np.where(moments.size > 0, moments.size, 1)
        if scaled and rows.width != 0 and not 1 / TAME <= sizes.min() <= sizes.max() <= TAME:
            scales = np.column_stack(
                [1 / sizes, np.ones(len(sizes)) if standard_penalty else 1 / sizes]
            )
    if not scaled:
        center, spread = np.zeros_like(center), np.ones_like(spread)
    elif not settings.fit_intercept:  # centring would smuggle one in
        center, spread = np.zeros_like(center), np.hypot(center, spread)
    scale = 1 / np.where(spread > 0, spread, 1)
    penalty = np.full(len(scale), TREND_PENALTY if encoding else 1.0) if standard_penalty else scale
    frame = np.column_stack([[center, scale, penalty], [0, settings.fit_intercept, 0]])
    return design_for(schema, frame, scales, unit, is_dense=rows.width == 0)
