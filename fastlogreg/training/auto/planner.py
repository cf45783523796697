"""From settings that may say `auto` to the numbers that a run uses. See docs/learning.md."""

import functools
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.outputs import as_intercept
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.options import AUTO, TUNABLE
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.auto import bayes_fit
from fastlogreg.training.auto.compact_rows import CompactRows
from fastlogreg.training.auto.folds import FEWEST_ROWS
from fastlogreg.training.auto.search import CrossValidation, Start, progressive_losses, rounded
from fastlogreg.training.auto.standardization import standardization, with_float32_terms
from fastlogreg.training.grid_search import ParameterGrid
from fastlogreg.training.job import TrainingJob, is_all_auto, wants_bayes_fit
from fastlogreg.training.loaders.loader import EpochLoader, clip_weights
from fastlogreg.training.plan import Plan

TEXTBOOK_STEPS = 1000  # what `auto` epochs give a plain algorithm on a small table
MAX_EPOCHS = 30
MIN_GAIN = 3e-5  # the fraction of the loss that an epoch must save
RATE_FACTORS = 2.0 ** np.arange(-3, 5)
START_ENTRIES = 1 << 20  # that the first weights of the linear terms are fitted to


class Setup(NamedTuple):
    """A new model's plan, and the learners that it starts with."""

    plan: Plan
    config: LearnerConfig
    candidates: list[Hyperparams]
    start: Start
    next_rate: float | None  # for later runs, if this run's suits only many epochs


class Planner:
    """Chooses the learning rate, the penalties and the epochs that were left at `auto`."""

    def __init__(
        self, job: TrainingJob, spec: ModelSpec, loader: EpochLoader, grid: ParameterGrid
    ) -> None:
        self.spec, self.settings, self.loader = spec, spec.settings, loader
        self.offset = spec.loss.sampling_offset(job.run.negative_rate)
        self.is_tuning, self.has_validation = bool(grid), bool(job.validation)
        self.rates, self.l1s, self.l2s = (
            grid.get(name, [getattr(spec.settings, name)]) for name in TUNABLE
        )
        self.picks_rate, self.is_all_auto = AUTO in self.rates, is_all_auto(spec) and not grid
        self.uses_bayes_fit = wants_bayes_fit(job, spec, is_new=True) and not grid
        self.uses_bayes_fit &= loader.fullness is not None  # the rows fit in memory
        self.is_small = loader.is_small and not job.is_partial
        self.sample = clip_weights(loader.first_rows())
        self.holds_out = self.is_small and loader.rows >= FEWEST_ROWS
        self.holds_out &= not (self.uses_bayes_fit or self.settings.textbook)
        # One penalty given means that the other is not wanted, and one epoch needs none.
        has_epochs = (
            spec.uses_solver
            or self.settings.epochs == AUTO
            or (self.picks_rate and self.settings.epochs > 1)
        )
        self.picks_penalty = self.holds_out and has_epochs and self.l1s == self.l2s == [AUTO]
        self._configure()

    def setup(self) -> Setup:
        """Run the trials, and settle the plan."""
        if self.uses_bayes_fit and self._prefers_epochs():
            self.uses_bayes_fit, self.holds_out = False, True
        settings, converges = self.settings, self.spec.uses_solver or self.uses_bayes_fit
        l1s, l2s = (
            [0.0 if each == AUTO else float(each) for each in own] for own in (self.l1s, self.l2s)
        )
        if self.picks_penalty:
            l2s = [self._bayes_fit(self.all_rows).l2]
        elif self.spec.uses_solver and self.l1s == self.l2s == [AUTO]:
            l2s = [1.0]
        rate = first_rate = self._one_epoch_rate(l1s[0], l2s[0]) if self.picks_rate else math.nan
        plan = Plan(self._stated_epochs(), converges, is_tuning=self.is_tuning)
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

    def _prefers_epochs(self) -> bool:
        """Whether epochs with early stopping are to take the place of the Bayes fit."""
        return False

    def _bayes_fit(self, compact: CompactRows) -> bayes_fit.BayesFit:
        start = self.start.weights(compact.config)
        return bayes_fit.fit(compact, start, self.offset, self.loader.threads)

    def _configure(self) -> None:
        """Settle the learners' `config` and their `start`.

        Under a rate of the user's own, the algorithm starts and steps as it is published.
        """
        spec, settings, picks_rate = self.spec, self.settings, self.picks_rate
        labels, weights = self.sample.labels, self.sample.row_weights()
        self.has_optimum = spec.loss.has_finite_optimum(labels)
        self.rate_unit = spec.loss.margin_scale(self.sample)
        unit = self.rate_unit * (float(weights.mean()) or 1.0) if picks_rate else 1.0
        is_usual = spec.featurizer.is_standardized and not settings.textbook
        is_scaled = picks_rate or spec.uses_solver or is_usual
        chooses_penalty = self.picks_penalty or self.is_all_auto
        config = spec.learner_config(standardization(spec, is_scaled, chooses_penalty, unit))
        config = replace(config, n_classes=self._first_classes())
        if picks_rate and not (self.is_small or self.uses_bayes_fit):
            config = with_float32_terms(config, spec)
        if settings.holds_back_crosses and not self.is_tuning:
            config = replace(config, cross_rate_scale=config.balanced_cross_scale)
        self.config = config
        is_warm = picks_rate and self.has_optimum and settings.fit_intercept
        intercept = as_intercept(np.zeros(config.outputs))
        if is_warm:
            intercept = spec.loss.best_intercept(self.sample, config.n_classes) - self.offset
        self.start = Start(np.zeros((config.n_terms, *config.outputs)), intercept)
        fits_terms = self.is_all_auto and self.has_optimum and not self.loader.is_small
        if fits_terms and config.n_terms > 1:
            self.start = self._fitted_terms()

    def _first_classes(self) -> int:
        """How many classes a learner starts with.

        Reading runs ahead by whole chunks, so until it ends only the sample's classes count.
        """
        labels = self.spec.labels
        if self.loader.is_cached or not labels.n_classes:
            return labels.n_classes
        return max(labels.n_expected, int(self.sample.labels.max()) + 1)

    def _fitted_terms(self) -> Start:
        """A start with the linear terms fitted to the sample.

        Steps on one weight at a time would take too long to tell correlated numbers apart.
        """
        rows = self.sample[: max(START_ENTRIES // self.config.n_terms, 1)]
        terms = Batch.of_width(rows.slots[:0], 0, rows.dense)
        terms = replace(terms, labels=rows.labels, weights=rows.weights, offsets=rows.offsets)
        weights = self._bayes_fit(CompactRows.of(terms, replace(self.config, n_slots=0))).weights
        return Start(weights.linear, weights.intercept)

    @functools.cached_property
    def all_rows(self) -> CompactRows:
        return CompactRows.of(clip_weights(self.loader.all_rows()), self.config)

    def _stated_epochs(self) -> int:
        if self.settings.epochs != AUTO or not (self.is_small and self.settings.textbook):
            return self.settings.online_epochs
        rows = self.loader.rows
        return math.ceil(TEXTBOOK_STEPS / math.ceil(rows / min(self.config.batch_size, rows)))

    def _usual_rate(self, rows: int) -> float:
        """The rate that a search on so many rows starts from."""
        optimizer = self.config.optimizer
        rate = optimizer.default_rate * self.rate_unit
        if not optimizer.is_bounded:  # a step on the mean gradient of many rows can be longer
            rate *= min(math.sqrt(min(self.config.batch_size, rows)), 16)
        return rate

    def _squared_norm(self) -> float:
        """The mean sum of a row's squared inputs. A step moves a margin by the rate times this."""
        rows, units = self.sample.tight(), self.config.standardization
        values = (1 if rows.values is None else rows.values) * units.of_slots(rows.slots)[0]
        squares = np.square(values, dtype=float).sum() if np.ndim(values) else len(rows.slots)
        return squares / len(rows) + self.config.n_terms

    def _rates(self, rows: int) -> list[float]:
        """The rates to try side by side."""
        usual = self._usual_rate(rows)
        return [rounded(usual * factor) for factor in RATE_FACTORS]

    def _one_epoch_rate(self, l1: float, l2: float) -> float:
        if self.spec.uses_solver or not self.has_optimum:
            return self.config.optimizer.default_rate * self.rate_unit
        rates = self._rates(len(self.sample))
        candidates = [Hyperparams(rate, l1, l2) for rate in rates]
        noise = self.config.standardization.gradient_unit * self.rate_unit
        sample = CompactRows.of(self.sample, self.config)
        losses = progressive_losses(sample, candidates, self.start, self.offset)
        # A rate far from the usual one must win by more than chance: a nat for each doubling.
        return rates[(losses + noise * abs(np.log2(RATE_FACTORS))).argmin()]

    def _rate_for_epochs(self, first: Hyperparams, epochs: int | None) -> tuple[float, int]:
        """The best rate, and the epochs unless they are given. `first` suits one epoch."""
        rates = self._rates(self.loader.rows)
        tried = [first._replace(learning_rate=rate) for rate in rates]
        epochs, best = self._cross_validate(tried, epochs).best()
        return rates[best], epochs

    def _with_chosen_epochs(self, plan: Plan, candidates: list[Hyperparams]) -> Plan:
        if len(candidates) > 1 or not self.picks_rate:  # or the rate's search has found them
            search = self._cross_validate(candidates, None)
            plan = replace(plan, epochs=search.best()[0], search_losses=search.losses.min(axis=0))
        plan = replace(plan, reshuffles=self.settings.shuffle == AUTO)
        if self.has_validation:  # which will stop the run instead
            return replace(plan, epochs=max(plan.epochs, MAX_EPOCHS))
        return replace(plan, averages=plan.epochs > 1)

    def _affordable_epochs(self) -> int:
        return min(max(bayes_fit.affordable_passes(self.all_rows) // 2, 1), MAX_EPOCHS)

    def _cross_validate(
        self, candidates: list[Hyperparams], epochs: int | None, min_gain: float = MIN_GAIN
    ) -> CrossValidation:
        """Try some candidates for so many epochs; or with None, for as many as help."""
        # L1's zeros take many epochs to settle, so it gets them all.
        can_stop = (len(candidates) > 1 and self.is_tuning) or not candidates[0].l1
        return CrossValidation.run(
            self.all_rows,
            candidates,
            self.start,
            self.offset,
            epochs or self._affordable_epochs(),
            stops_early=epochs is None and can_stop,
            shuffles=self.loader.shuffles or (epochs is None and self.settings.shuffle == AUTO),
            seed=self.settings.random_state,
            min_gain=min_gain,
        )
