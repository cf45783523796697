"""From settings that may say `auto` to the numbers that a run uses."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlogreg.errors import OptionError
from fastlogreg.features.batch import Batch, BatchQueue, concatenate
from fastlogreg.features.matrices import Moments
from fastlogreg.models.model import ModelSpec
from fastlogreg.optim.grid import Panel, means
from fastlogreg.optim.learner import Knobs
from fastlogreg.options import AUTO
from fastlogreg.training.loader import Feed, tempered
from fastlogreg.training.search import MOST_EPOCHS, TABLE_PENALTIES, Trials
from fastlogreg.training.search_space import Leeway
from fastlogreg.training.standardization import in_single_precision, scaled_design

TEXTBOOK_STEPS = 1000  # what `auto` epochs give a plain algorithm on a small table
FEWEST_ROWS = 10


@dataclass
class Plan:
    panel: Panel
    epochs: int
    steadies: bool  # the overall level, at the end
    averages: bool = False  # the weights, over the epochs
    reorders: bool = False  # the epochs after the first
    held_out: np.ndarray | None = None  # each setting's loss, if a search measured it
    is_tuning: bool = False
    next_rate: float | None = None  # for later runs, if this run's suits only many epochs

    @classmethod
    def of(cls, spec: ModelSpec, panel: Panel, epochs: int) -> "Plan":
        settings = spec.settings
        return cls(panel, epochs, settings.learning_rate == AUTO and settings.fit_intercept)

    @property
    def can_checkpoint(self) -> bool:
        """A checkpoint holds one setting, and no average."""
        return not (self.is_tuning or self.averages)

    @property
    def choices(self) -> dict[str, Any]:
        [(learner, _), *others] = self.panel
        knobs = {} if others else learner.settings[0]._asdict()
        return knobs | {
            "epochs": self.epochs,
            "next_rate": self.next_rate,
            "reorders": self.reorders,
        }


def make_plan(
    spec: ModelSpec,
    feed: Feed,
    moments: Moments | None,
    offset: float,
    grid: Mapping[str, Sequence[Any]] | None,
    is_partial: bool,
    validation: Feed | None,
) -> Plan:
    """A short table gets many epochs, with crosses held far back, unless one pass does better."""
    planner = functools.partial(Planner, spec, feed, moments, offset, grid, validation=validation)
    usual = planner(is_whole=feed.small and not is_partial)
    if feed.short:
        patient = planner(is_whole=True)
        plan = patient.plan()
        if patient.held_out_loss < _late_loss(usual.plan().panel, feed, offset):
            return plan
    return usual.plan()


def _late_loss(panel: Panel, feed: Feed, offset: float) -> float:
    """The progressive loss of one pass, over its second half."""
    rows = BatchQueue(feed.epoch(0))
    for half in rows.parts(feed.rows // 2), rows:
        panel.begin_epoch(None)
        for batch in half:
            panel.learn(batch, offset)
    return float(means(panel.sums())[0])


class Planner:
    """With a `grid`, the plan has a setting for each of its combinations.

    With `is_whole`, all the rows are at hand, so some can be held out.
    """

    def __init__(
        self,
        spec: ModelSpec,
        feed: Feed,
        moments: Moments | None,
        offset: float,
        grid: Mapping[str, Sequence[Any]] | None,
        is_whole: bool,
        validation: Feed | None,
    ) -> None:
        self.spec, self.settings = spec, spec.settings
        self.feed, self.offset = feed, offset
        self.is_whole = is_whole
        self.rows = _rows_to_choose_on(spec, feed, is_whole)
        self.held_out_loss = math.inf  # of the choice, once rows have been held out for it
        self.is_tuning = bool(grid)
        self.has_validation = bool(validation)
        self.is_lbfgs = self.settings.optimizer == "lbfgs"
        has_all_rows = is_whole and len(self.rows) >= FEWEST_ROWS
        self.leeway = Leeway.of(self.settings, grid or {}, has_all_rows)
        self._design(moments)

    def _design(self, moments: Moments | None) -> None:
        """Under a rate of the user's own, the algorithm starts and steps as the book has it."""
        spec, settings, leeway = self.spec, self.settings, self.leeway
        labels, weights = self.rows.labels, self.rows.row_weights()
        mean = float(np.average(labels, weights=weights + 1e-300))
        self.is_mixed = labels.min() < labels.max() or not spec.is_logistic
        self.rate_unit = 1.0 if spec.is_logistic else float(labels.std()) or abs(mean) or 1.0
        is_warm = leeway.picks_rate and self.is_mixed and settings.fit_intercept
        self.intercept = spec.loss.margin(mean) - self.offset if is_warm else 0.0

        unit = self.rate_unit * (float(weights.mean()) or 1.0) if leeway.picks_rate else 1.0
        scaled = (
            leeway.picks_rate or self.is_lbfgs or bool(spec.feature_spec and not settings.textbook)
        )
        self.design = scaled_design(spec, self.rows, moments, scaled, leeway.picks_penalty, unit)
        if leeway.picks_rate and not self.is_whole:
            self.design = in_single_precision(self.design, settings)
        if settings.holds_back_crosses and not self.is_tuning:
            self.design = replace(self.design, cross_gain=self.design.cross_share)

    @functools.cached_property
    def trials(self) -> Trials:
        return Trials(self.design, self.rows, self.offset, self.intercept, self.rate_unit)

    def plan(self) -> Plan:
        leeway = self.leeway
        rate, epochs = leeway.rates[0], self._stated_epochs()
        if leeway.holds_out:
            rate, l2, epochs = self._by_holding_out(epochs)
            if leeway.picks_penalty:
                leeway = self.leeway = leeway._replace(l2s=[l2])
        elif leeway.picks_rate:
            rate = self._one_pass_rate
        suits_many_epochs = leeway.holds_out and leeway.picks_rate and epochs > 1
        rates = [rate if own == AUTO else own for own in leeway.rates]
        knobs = list(itertools.starmap(Knobs, itertools.product(rates, leeway.l1s, leeway.l2s)))

        held_out = None
        if leeway.picks_epochs and not leeway.is_settled_by_holding_out:
            losses = self.trials.held_out(knobs, None, True, self.settings.random_state)
            epochs = self.trials.best(losses, last_only=False)[0]
            held_out = losses.min(axis=0)

        plan = self._plan_of(knobs, epochs)
        plan.held_out = None if self.has_validation else held_out
        plan.next_rate = self._one_pass_rate if suits_many_epochs and self.design.upfront else None
        return plan

    def _plan_of(self, knobs: list[Knobs], epochs: int) -> Plan:
        plan = Plan.of(self.spec, Panel.of(self.design, knobs), epochs)
        plan.panel.start_at(self.intercept)
        plan.is_tuning = self.is_tuning
        plan.steadies &= self.leeway.rates == [AUTO]
        if self.leeway.picks_epochs:
            plan.reorders = self.settings.shuffle == AUTO
            plan.averages = epochs > 1 and not self.has_validation
            plan.epochs = max(epochs, MOST_EPOCHS) if self.has_validation else epochs
        return plan

    def _stated_epochs(self) -> int:
        if self.settings.epochs != AUTO:
            return 1 if self.is_lbfgs else self.settings.epochs
        if not (self.is_whole and self.settings.textbook):
            return 1
        rows = len(self.rows)
        return math.ceil(TEXTBOOK_STEPS / math.ceil(rows / min(self.design.batch_size, rows)))

    @functools.cached_property
    def _one_pass_rate(self) -> float:
        if self.is_lbfgs or not self.is_mixed:
            return self.design.rule.usual_rate * self.rate_unit
        return self.trials.one_pass_rate(self.leeway.l1s[0], self.leeway.l2s[0])

    def _cross_gains(self) -> list[float]:
        """Over many epochs, crosses that tell nothing must be held back twice over."""
        share = self.design.cross_gain
        return sorted({share**2} if self.feed.short else {share**2, share})

    def _by_holding_out(self, epochs: int) -> tuple[float, float, int]:
        """The rate, the L2 penalty and the epochs."""
        trials, leeway = self.trials, self.leeway
        l2 = None if leeway.picks_penalty else leeway.l2s[0]
        if self.is_lbfgs:  # only a rate that converges says which penalty suits the optimum
            candidates = trials.candidates(None, 0.0, None)[-len(TABLE_PENALTIES) :]
        else:
            candidates = trials.candidates(
                None if leeway.picks_rate else leeway.rates[0], leeway.l1s[0], l2
            )
        is_open = leeway.picks_epochs or self.is_lbfgs
        shuffled = self.feed.shuffled or (is_open and self.settings.shuffle == AUTO)
        if leeway.picks_epochs and min(leeway.l1s) > 0:  # L1's zeros take many epochs to settle
            is_open, epochs = False, MOST_EPOCHS
        outcomes = []
        for gain in self._cross_gains():
            losses = trials.with_cross_gain(gain).held_out(
                candidates, None if is_open else epochs, shuffled, self.settings.random_state
            )
            count, best = trials.best(losses, last_only=self.is_lbfgs or not is_open)
            outcomes.append((float(losses[count - 1, best]), gain, count, best))
        self.held_out_loss, gain, best_epochs, best = min(outcomes)
        self.design = replace(self.design, cross_gain=gain)
        rate = self._one_pass_rate if self.is_lbfgs else candidates[best].learning_rate
        return rate, candidates[best].l2, epochs if self.is_lbfgs else best_epochs


def _rows_to_choose_on(spec: ModelSpec, feed: Feed, is_whole: bool) -> Batch:
    """All the rows of a short table without its crosses choose better than a few rows with them."""
    if not (feed.short and is_whole and spec.feature_spec):
        return tempered(feed.first_rows())
    singles = spec.feature_spec.singles
    return tempered(concatenate([batch.narrowed(singles) for batch in feed.epoch(0)]))


def start_from(panel: Panel, coef_init: Any, intercept_init: Any) -> None:
    if coef_init is None and intercept_init is None:
        return
    terms = panel.design.terms
    size = max(panel.design.slots, panel.design.terms)
    coefficients = np.ravel(np.zeros(size) if coef_init is None else coef_init).astype(float)
    intercept = np.ravel(0 if intercept_init is None else intercept_init).astype(float)
    if len(coefficients) != size or len(intercept) != 1:
        raise OptionError(f"coef_init must have {size:,} weights, and intercept_init one")
    if not np.isfinite(coefficients).all() or not np.isfinite(intercept).all():
        raise OptionError("coef_init and intercept_init must be finite")
    slots = np.flatnonzero(coefficients[terms:]) + terms
    for learner, lane in panel:
        learner.set_slot_weights(slots, coefficients[slots], lane)
        learner.set_linear_weights(coefficients[:terms], float(intercept[0]), lane)
