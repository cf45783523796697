"""From settings that may say `auto` to the numbers that a run uses."""

import functools
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.options import AUTO
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.grid_search import ParameterGrid
from fastlogreg.training.loader import EpochLoader, clip_weights
from fastlogreg.training.plan import Plan
from fastlogreg.training.search import MOST_EPOCHS, TABLE_PENALTIES, HyperparameterSearch
from fastlogreg.training.search_space import SearchSpace
from fastlogreg.training.standardization import standardization, with_float32_terms

TEXTBOOK_STEPS = 1000  # what `auto` epochs give a plain algorithm on a small table
FEWEST_ROWS = 10


class Setup(NamedTuple):
    """A new model's plan, and the learners that it starts with."""

    plan: Plan
    config: LearnerConfig
    candidates: list[Hyperparams]
    intercept: float
    next_rate: float | None  # for later runs, if this run's suits only many epochs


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
        self.has_all_rows = loader.is_small and not is_partial  # so that some can be held out
        self.rows = clip_weights(loader.first_rows())
        self.space = SearchSpace.of(spec, grid, self.has_all_rows and len(self.rows) >= FEWEST_ROWS)
        self._configure()

    def setup(self) -> Setup:
        space = self.space
        rate, epochs = space.rates[0], self._stated_epochs()
        if space.holds_out:
            rate, l2, epochs = self._cross_validate(epochs)
            if space.picks_penalty:
                space = self.space = space._replace(l2s=[l2])
        elif space.picks_rate:
            rate = self._one_pass_rate
        suits_many_epochs = space.holds_out and space.picks_rate and epochs > 1
        rates = [rate if own == AUTO else own for own in space.rates]
        candidates = [Hyperparams(*each) for each in itertools.product(rates, space.l1s, space.l2s)]
        search_losses = None
        if space.picks_epochs and not space.is_settled_by_holding_out:
            losses = self.search.cross_validate(candidates, None, True, self.settings.random_state)
            epochs, search_losses = self.search.best(losses, last_only=False)[0], losses.min(axis=0)
        stops_early = space.picks_epochs and self.has_validation
        plan = Plan(
            epochs=max(epochs, MOST_EPOCHS) if stops_early else epochs,
            converges=self.spec.uses_solver,
            averages=space.picks_epochs and epochs > 1 and not stops_early,
            reshuffles=space.picks_epochs and self.settings.shuffle == AUTO,
            is_tuning=self.is_tuning,
            search_losses=search_losses,
        )
        has_next_rate = suits_many_epochs and self.config.penalizes_upfront
        next_rate = self._one_pass_rate if has_next_rate else None
        return Setup(plan, self.config, candidates, self.intercept, next_rate)

    def _configure(self) -> None:
        """Under a rate of the user's own, the algorithm starts and steps as it is published."""
        spec, settings, space = self.spec, self.settings, self.space
        labels, weights = self.rows.labels, self.rows.row_weights()
        mean = float(np.average(labels, weights=weights + 1e-300))
        self.is_mixed = spec.loss.has_finite_optimum(labels)
        self.rate_unit = spec.loss.margin_scale(labels, mean)
        starts_at_mean = space.picks_rate and self.is_mixed and settings.fit_intercept
        self.intercept = spec.loss.link(mean) - self.offset if starts_at_mean else 0.0
        unit = self.rate_unit * (float(weights.mean()) or 1.0) if space.picks_rate else 1.0
        is_usual = spec.featurizer.is_standardized and not settings.textbook
        is_scaled = space.picks_rate or spec.uses_solver or is_usual
        config = spec.learner_config(standardization(spec, is_scaled, space.picks_penalty, unit))
        if space.picks_rate and not self.has_all_rows:
            config = with_float32_terms(config, spec)
        if settings.holds_back_crosses and not self.is_tuning:
            config = replace(config, cross_rate_scale=config.balanced_cross_scale)
        self.config = config

    @functools.cached_property
    def search(self) -> HyperparameterSearch:
        return HyperparameterSearch(
            self.config, self.rows, self.offset, self.intercept, self.rate_unit
        )

    def _stated_epochs(self) -> int:
        if self.settings.epochs != AUTO or not (self.has_all_rows and self.settings.textbook):
            return self.settings.online_epochs
        rows = len(self.rows)
        return math.ceil(TEXTBOOK_STEPS / math.ceil(rows / min(self.config.batch_size, rows)))

    @functools.cached_property
    def _one_pass_rate(self) -> float:
        if self.spec.uses_solver or not self.is_mixed:
            return self.config.optimizer.default_rate * self.rate_unit
        return self.search.one_pass_rate(self.space.l1s[0], self.space.l2s[0])

    def _cross_validate(self, epochs: int) -> tuple[float, float, int]:
        """The rate, the L2 penalty and the epochs."""
        search, space, converges = self.search, self.space, self.spec.uses_solver
        if converges:  # only a rate that converges says which penalty suits the optimum
            candidates = search.candidates(None, 0.0, None)[-len(TABLE_PENALTIES) :]
        else:
            rate = None if space.picks_rate else space.rates[0]
            l2 = None if space.picks_penalty else space.l2s[0]
            candidates = search.candidates(rate, space.l1s[0], l2)
        is_open = space.picks_epochs or converges
        shuffles = self.loader.shuffles or (is_open and self.settings.shuffle == AUTO)
        if space.picks_epochs and min(space.l1s) > 0:  # L1's zeros take many epochs to settle
            is_open, epochs = False, MOST_EPOCHS
        outcomes, usual = [], self.config.cross_rate_scale
        for scale in sorted({usual**2, usual}):  # many epochs may need crosses slower still
            losses = search.with_cross_rate_scale(scale).cross_validate(
                candidates, None if is_open else epochs, shuffles, self.settings.random_state
            )
            count, best = search.best(losses, last_only=converges or not is_open)
            outcomes.append((float(losses[count - 1, best]), scale, count, best))
        _, scale, best_epochs, best = min(outcomes)
        self.config = replace(self.config, cross_rate_scale=scale)
        if converges:
            return self._one_pass_rate, candidates[best].l2, epochs
        return candidates[best].learning_rate, candidates[best].l2, best_epochs
