"""From settings that may say `auto` to the numbers that a run uses. See docs/learning.md."""

import functools
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.models.outputs import as_intercept
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.optimizers import optimizer_named
from fastlogreg.options import AUTO, TUNABLE
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training import bayes_fit
from fastlogreg.training.bayes_fit import CompactRows
from fastlogreg.training.folds import FEWEST_ROWS
from fastlogreg.training.grid_search import ParameterGrid
from fastlogreg.training.loader import EpochLoader, clip_weights
from fastlogreg.training.plan import Plan
from fastlogreg.training.search import (
    WORTHWHILE,
    CrossValidation,
    Start,
    best_for_one_epoch,
    rates_around,
)
from fastlogreg.training.standardization import standardization, with_float32_terms

TEXTBOOK_STEPS = 1000  # what `auto` epochs give a plain algorithm on a small table
MAX_EPOCHS = 30
START_ENTRIES = 1 << 20


class Setup(NamedTuple):
    """A new model's plan, and the learners that it starts with."""

    plan: Plan
    config: LearnerConfig
    candidates: list[Hyperparams]
    start: Start
    next_rate: float | None  # for later runs, if this run's suits only many epochs


def is_all_auto(spec: ModelSpec) -> bool:
    """Whether no setting says how to optimize, so that any way to the optimum will do."""
    settings = spec.settings
    is_open = all(getattr(settings, name) == AUTO for name in (*TUNABLE, "epochs"))
    is_plain = settings.batch_size == settings.decay == 1 and not settings.half_life
    is_adaptive = optimizer_named(settings.optimizer).penalizes_upfront and not spec.uses_solver
    return is_open and is_plain and is_adaptive


class Planner:
    """Chooses the learning rate, the penalties and the epochs that were left at `auto`."""

    def __init__(
        self,
        spec: ModelSpec,
        loader: EpochLoader,
        offset: float,
        grid: ParameterGrid,
        is_partial: bool,
        has_validation: bool,
    ) -> None:
        self.spec, self.settings, self.loader, self.offset = spec, spec.settings, loader, offset
        self.is_tuning, self.has_validation = bool(grid), has_validation
        self.rates, self.l1s, self.l2s = (
            grid.get(name, [getattr(spec.settings, name)]) for name in TUNABLE
        )
        self.picks_rate, self.is_all_auto = AUTO in self.rates, is_all_auto(spec) and not grid
        self.refines = self.is_all_auto and not is_partial and loader.fullness is not None
        self.is_small = loader.is_small and not is_partial
        self.sample = clip_weights(loader.first_rows())
        self.holds_out = self.is_small and loader.rows >= FEWEST_ROWS
        self.holds_out &= not (self.refines or self.settings.textbook)
        # One penalty given means that the other is not wanted, and one epoch needs none.
        has_epochs = (
            spec.uses_solver
            or self.settings.epochs == AUTO
            or (self.picks_rate and self.settings.epochs > 1)
        )
        self.picks_penalty = self.holds_out and has_epochs and self.l1s == self.l2s == [AUTO]
        self._configure()

    def setup(self) -> Setup:
        settings, converges = self.settings, self.spec.uses_solver
        l1s, l2s = (
            [0.0 if each == AUTO else float(each) for each in own] for own in (self.l1s, self.l2s)
        )
        if self.picks_penalty:
            hashed = np.zeros((len(self.all_rows.slots), *self.config.outputs))
            start = Weights(self.spec.kind, hashed, *self.start)
            l2s = [bayes_fit.fit(self.all_rows, start, self.offset, self.loader.threads).l2]
        elif converges and self.l1s == self.l2s == [AUTO]:
            l2s = [1.0]
        rate = first_rate = self._one_epoch_rate(l1s[0], l2s[0]) if self.picks_rate else math.nan
        plan = Plan(self._stated_epochs(), converges or self.refines, is_tuning=self.is_tuning)
        picks_epochs = self.holds_out and settings.epochs == AUTO and not converges
        if self.picks_rate and self.holds_out and (picks_epochs or plan.epochs > 1):
            first = Hyperparams(rate, l1s[0], l2s[0])
            rate, epochs = self._rate_for_epochs(first, None if picks_epochs else plan.epochs)
            plan = replace(plan, epochs=epochs)
        rates = [rate if own == AUTO else float(own) for own in self.rates]
        candidates = [Hyperparams(*each) for each in itertools.product(rates, l1s, l2s)]
        if picks_epochs:
            plan = self._with_chosen_epochs(plan, candidates)
        has_next_rate = self.picks_rate and plan.epochs > 1 and self.config.penalizes_upfront
        return Setup(
            plan, self.config, candidates, self.start, first_rate if has_next_rate else None
        )

    def _configure(self) -> None:
        """Under a rate of the user's own, the algorithm starts and steps as it is published."""
        spec, settings, picks_rate = self.spec, self.settings, self.picks_rate
        labels, weights = self.sample.labels, self.sample.row_weights()
        self.is_mixed = spec.loss.has_finite_optimum(labels)
        self.rate_unit = spec.loss.margin_scale(self.sample)
        unit = self.rate_unit * (float(weights.mean()) or 1.0) if picks_rate else 1.0
        is_usual = spec.featurizer.is_standardized and not settings.textbook
        is_scaled = picks_rate or spec.uses_solver or is_usual
        chooses_penalty = self.picks_penalty or self.is_all_auto
        config = spec.learner_config(standardization(spec, is_scaled, chooses_penalty, unit))
        config = replace(config, n_classes=self._first_classes())
        if picks_rate and not (self.is_small or self.refines):
            config = with_float32_terms(config, spec)
        if settings.holds_back_crosses and not self.is_tuning:
            config = replace(config, cross_rate_scale=config.balanced_cross_scale)
        self.config = config
        is_warm = picks_rate and self.is_mixed and settings.fit_intercept
        intercept = as_intercept(np.zeros(config.outputs))
        if is_warm:
            intercept = spec.loss.best_intercept(self.sample, config.n_classes) - self.offset
        self.start = Start(np.zeros((config.n_terms, *config.outputs)), intercept)
        if self.is_all_auto and self.is_mixed and config.n_terms > 1 and not self.loader.is_small:
            self.start = self._fitted_terms()

    def _first_classes(self) -> int:
        """Reading runs ahead by whole chunks, so until it ends only the sample's classes count."""
        labels = self.spec.labels
        if self.loader.is_cached or not labels.n_classes:
            return labels.n_classes
        return max(labels.n_expected, int(self.sample.labels.max()) + 1)

    def _fitted_terms(self) -> Start:
        """Steps on one weight at a time would take too long to tell correlated numbers apart."""
        rows = self.sample[: max(START_ENTRIES // self.config.n_terms, 1)]
        terms = Batch.of_width(rows.slots[:0], 0, rows.dense)
        terms = replace(terms, labels=rows.labels, weights=rows.weights, offsets=rows.offsets)
        compact = CompactRows.of(terms, replace(self.config, n_slots=0))
        start = Weights(self.spec.kind, self.start.linear[:0], *self.start)
        weights = bayes_fit.fit(compact, start, self.offset).weights
        return Start(weights.linear, weights.intercept)

    @functools.cached_property
    def all_rows(self) -> CompactRows:
        return CompactRows.of(clip_weights(self.loader.all_rows()), self.config)

    def _stated_epochs(self) -> int:
        if self.settings.epochs != AUTO or not (self.is_small and self.settings.textbook):
            return self.settings.online_epochs
        rows = self.loader.rows
        return math.ceil(TEXTBOOK_STEPS / math.ceil(rows / min(self.config.batch_size, rows)))

    def _rates(self, rows: int) -> list[float]:
        """Those to try side by side."""
        return rates_around(self.config, rows, self.rate_unit)

    def _one_epoch_rate(self, l1: float, l2: float) -> float:
        if self.spec.uses_solver or not self.is_mixed:
            return self.config.optimizer.default_rate * self.rate_unit
        rates = self._rates(len(self.sample))
        candidates = [Hyperparams(rate, l1, l2) for rate in rates]
        noise = self.config.standardization.gradient_unit * self.rate_unit
        sample = CompactRows.of(self.sample, self.config)
        return best_for_one_epoch(sample, candidates, self.start, self.offset, noise).learning_rate

    def _rate_for_epochs(self, first: Hyperparams, epochs: int | None) -> tuple[float, int]:
        """The best rate, and the epochs unless they are given. `first` suits one epoch."""
        rates = self._rates(self.loader.rows)
        tried = [first._replace(learning_rate=rate) for rate in rates]
        epochs, best, _ = self._cross_validate(tried, epochs)
        return rates[best], epochs

    def _with_chosen_epochs(self, plan: Plan, candidates: list[Hyperparams]) -> Plan:
        if len(candidates) > 1 or not self.picks_rate:  # or the rate's search has found them
            epochs, _, losses = self._cross_validate(candidates, None)
            plan = replace(plan, epochs=epochs, search_losses=losses)
        plan = replace(plan, reshuffles=self.settings.shuffle == AUTO)
        if self.has_validation:  # which will stop the run instead
            return replace(plan, epochs=max(plan.epochs, MAX_EPOCHS))
        return replace(plan, averages=plan.epochs > 1)

    def _cross_validate(
        self, candidates: list[Hyperparams], epochs: int | None
    ) -> tuple[int, int, np.ndarray]:
        """The epochs, unless they are given; the best candidate; and each one's held-out loss."""
        result = self._run_search(candidates, epochs, WORTHWHILE)
        last_only = not self._stops_early(candidates, epochs)
        return *result.best(last_only), result.losses.min(axis=0)

    def _stops_early(self, candidates: list[Hyperparams], epochs: int | None) -> bool:
        """L1's zeros take many epochs to settle, so it gets them all."""
        return epochs is None and ((len(candidates) > 1 and self.is_tuning) or not candidates[0].l1)

    def _affordable_epochs(self) -> int:
        return min(max(self.all_rows.affordable_passes() // 2, 1), MAX_EPOCHS)

    def _run_search(
        self, candidates: list[Hyperparams], epochs: int | None, worthwhile: float
    ) -> CrossValidation:
        return CrossValidation.run(
            self.all_rows,
            candidates,
            self.start,
            self.offset,
            epochs or self._affordable_epochs(),
            self._stops_early(candidates, epochs),
            self.loader.shuffles or (epochs is None and self.settings.shuffle == AUTO),
            self.settings.random_state,
            worthwhile,
        )
