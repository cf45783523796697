"""What `auto` does differently for a multiclass model. See docs/multiclass.md."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from fastlogreg.models.outputs import class_lanes
from fastlogreg.optim.config import Hyperparams
from fastlogreg.runtime.threads import run_together
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.auto import bayes_fit
from fastlogreg.training.auto.compact_rows import CompactRows
from fastlogreg.training.auto.folds import FEWEST_ROWS
from fastlogreg.training.auto.planner import MAX_EPOCHS, Planner
from fastlogreg.training.auto.search import CrossValidation, progressive_losses, rounded
from fastlogreg.training.grid_search import ParameterGrid
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.loaders.loader import FIRST_ROWS, EpochLoader
from fastlogreg.training.plan import Plan

USUAL_NORM = 40  # the sum of a row's squared inputs that the optimizers' default rates suit
MAX_DOUBLINGS = 6
TRIAL_WORK, SEARCH_WORK = 1 << 24, 1 << 28  # entries times groups of classes, for one candidate
FEWEST_EPOCHS = 4
MIN_GAIN = 2e-3  # the fraction of the loss that an epoch must save
NEWTON_NUMBERS = 1 << 22  # rows and slots, times classes; Newton keeps a dozen arrays of them
SEPARABLE = 0.25  # of the held-out loss, below which the training loss shows rows to be so


class SoftmaxPlanner(Planner):
    """Tries one candidate at a time, since the classes fill the lanes.

    Rows get epochs and early stopping in place of the Bayes fit if their weights are too many for
    it; or if they are nearly separable, as texts are, and `penalty_path` would take too long.
    """

    def __init__(
        self, job: TrainingJob, spec: ModelSpec, loader: EpochLoader, grid: ParameterGrid
    ) -> None:
        super().__init__(job, spec, loader, grid)
        self._searches: dict[tuple[Hyperparams, int | None], CrossValidation] = {}
        self._first_rates: dict[tuple[float, float], float] = {}
        self.is_separable = False
        self.picks_penalty &= spec.uses_solver and self._affords_newton()

    def _prefers_epochs(self) -> bool:
        if self.loader.rows < FEWEST_ROWS:
            return False
        if self.is_small and not bayes_fit.affords_path(self.all_rows):
            search = self._search(Hyperparams(self._one_epoch_rate(0, 0), 0, 0), None)
            self.is_separable = search.training_share() < SEPARABLE
        return self.is_separable or not self._affords_newton()

    def _affords_newton(self) -> bool:
        if not self.loader.memory:
            return False
        rows, config, slots = self.all_rows
        return (len(rows) + len(slots) + config.n_terms) * config.n_classes <= NEWTON_NUMBERS

    def _one_epoch_rate(self, l1: float, l2: float) -> float:
        if self.spec.uses_solver or not self.has_optimum:
            return super()._one_epoch_rate(l1, l2)
        if (l1, l2) not in self._first_rates:
            rows = TRIAL_WORK * len(self.sample) // self._work(self.sample.entries)
            sample = CompactRows.of(self.sample[: max(rows, FIRST_ROWS)], self.config)

            def loss(rate: float) -> float:
                return progressive_losses(sample, [Hyperparams(rate, l1, l2)], self.start, 0.0)[0]

            usual = self._usual_rate(len(self.sample))
            self._first_rates[l1, l2] = line_search(loss, usual, (2, 0.5))
        return self._first_rates[l1, l2]

    def _rate_for_epochs(self, first: Hyperparams, epochs: int | None) -> tuple[float, int]:
        # More epochs may want a lower rate than one does, but never a higher.
        def search(rate: float) -> CrossValidation:
            return self._search(first._replace(learning_rate=rate), epochs)

        rate = line_search(lambda rate: search(rate).least_loss(), first.learning_rate, (0.5,))
        return rate, search(rate).best()[0]

    def _with_chosen_epochs(self, plan: Plan, candidates: list[Hyperparams]) -> Plan:
        plan = super()._with_chosen_epochs(plan, candidates)
        # Such rows end with gradients near zero, so the last steps have no noise to cancel.
        return replace(plan, averages=False) if self.is_separable else plan

    def _search(self, candidate: Hyperparams, epochs: int | None) -> CrossValidation:
        """Cross-validate one candidate. A second thread tries half the rate, a likely next one."""
        if (candidate, epochs) not in self._searches:
            half = candidate._replace(learning_rate=rounded(candidate.learning_rate / 2))
            tried = [candidate, half][: self.loader.threads]

            def run(thread: int) -> None:
                own = tried[thread]
                self._searches[own, epochs] = self._cross_validate([own], epochs, MIN_GAIN)

            run_together(run, len(tried))
        return self._searches[candidate, epochs]

    def _affordable_epochs(self) -> int:
        affordable = SEARCH_WORK // self._work(self.all_rows.rows.entries)
        return min(max(affordable, FEWEST_EPOCHS), MAX_EPOCHS)

    def _work(self, entries: int) -> int:
        classes = self.config.n_classes
        return entries * math.ceil(classes / class_lanes(classes))

    def _usual_rate(self, rows: int) -> float:
        doublings = round(math.log2(USUAL_NORM / (self._squared_norm() + 1)))  # with the intercept
        return super()._usual_rate(rows) * 2.0**doublings


def line_search(loss: Callable[[float], float], rate: float, factors: tuple[float, ...]) -> float:
    """Multiply a rate by each factor in turn, for as long as the loss falls or is infinite."""
    at = functools.cache(lambda rate: loss(rounded(rate)))
    for factor in factors:
        for _ in range(MAX_DOUBLINGS):
            if not (at(rate * factor) < at(rate) or (factor < 1 and at(rate) == math.inf)):
                break
            rate *= factor
    return rounded(rate)
