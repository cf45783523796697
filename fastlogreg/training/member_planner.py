"""What `auto` does differently where words or lists give about as many weights as there are rows.

Such rows are nearly separable, and empirical Bayes, which takes the losses to be quadratic, then
chooses penalties several times too strong. Epochs with early stopping need no such assumption.
"""

import numpy as np

from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import Hyperparams
from fastlogreg.optim.objective import dot
from fastlogreg.training import bayes_fit
from fastlogreg.training.copies import without_copies
from fastlogreg.training.folds import folds
from fastlogreg.training.planner import WORTHWHILE, Planner, Setup
from fastlogreg.training.search import rates_around

FEWEST_ROWS = 200  # fewer cannot tell the two ways apart
LONGER = 4  # the steps that are tried, where the squared inputs of a row sum to less than this
ROWS_PER_MEMBER = 2  # with more rows for each member's weight, the Bayes fit is sound


class MemberPlanner(Planner):
    """Takes epochs in place of the Bayes fit, if they do better on the same held-out rows."""

    def setup(self) -> Setup:
        self.searched: tuple[float, int] | None = None  # the rate and the epochs
        if self.refines and self._has_many_members():
            rows, config, _ = self.all_rows
            self.all_rows = self.all_rows._replace(rows=without_copies(rows, config))
            rates = self._rates(self.loader.rows)
            search = self._run_search([Hyperparams(rate, 0, 0) for rate in rates], None, WORTHWHILE)
            epochs, best = search.best(last_only=False)
            if search.losses[epochs - 1, best] < self._bayes_loss():
                self.refines, self.holds_out, self.searched = False, True, (rates[best], epochs)
        return super().setup()

    def _rates(self, rows: int) -> list[float]:
        """A step moves a margin by the rate times its row's squared inputs, small for words."""
        sample = self.sample.tight()
        if sample.origins is None or sample.values is None:
            return super()._rates(rows)
        norm = np.square(sample.values, dtype=float).sum() / len(sample) + self.config.n_terms
        return rates_around(self.config, rows, self.rate_unit * (LONGER if norm < LONGER else 1))

    def _rate_for_epochs(self, first: Hyperparams, epochs: int | None) -> tuple[float, int]:
        return self.searched or super()._rate_for_epochs(first, epochs)

    def _has_many_members(self) -> bool:
        is_linear = self.is_mixed and not self.settings.interactions
        if self.sample.origins is None or self.loader.rows < FEWEST_ROWS or not is_linear:
            return False
        is_member, last_fixed = np.zeros(self.config.n_slots, bool), self._last_fixed()
        for batch in self.loader.all_rows().steps():
            batch = batch.tight()
            is_member[batch.slots[batch.origins > last_fixed]] = True
        return bool(np.count_nonzero(is_member) * ROWS_PER_MEMBER > self.loader.rows)

    def _last_fixed(self) -> int:
        """The number of the last feature that every row has once. Those of members follow it."""
        count = self.spec.featurizer.n_fixed
        return int(self.sample.origins[self.sample.starts[0] + count - 1]) if count else -1

    def _bayes_loss(self) -> float:
        """The mean loss of the Bayes fit on the folds that `CrossValidation` holds out."""
        rows, config, slots = self.all_rows
        random = np.random.default_rng([self.settings.random_state, len(rows)])
        start, total, weight = Weights(config.kind, np.zeros(len(slots)), *self.start), 0.0, 0.0
        for kept, held in folds(rows, config.n_classes, random):
            compact = self.all_rows._replace(rows=kept)
            fit = bayes_fit.fit(compact, start, self.offset, self.loader.threads)
            losses = config.loss.value(fit.weights.margins(held) + self.offset, held.labels)
            total += dot(losses, held.row_weights())
            weight += held.row_weights().sum()
        return total / weight
