"""What `auto` does differently where words or lists give about as many weights as there are rows.

Such rows are nearly separable, and empirical Bayes, which takes the losses to be quadratic, then
chooses penalties several times too strong. Epochs with early stopping need no such assumption.
"""

import numpy as np

from fastlogreg.optim.config import Hyperparams
from fastlogreg.optim.objective import dot
from fastlogreg.training.auto.copies import without_copies
from fastlogreg.training.auto.folds import folds
from fastlogreg.training.auto.planner import Planner

FEWEST_ROWS = 200  # fewer cannot tell the two ways apart
SMALL_NORM = 4  # rows whose squared inputs sum to less, as words do, get so many times the rate
ROWS_PER_MEMBER = 2  # with more rows for each member's weight, the Bayes fit is sound


class MemberPlanner(Planner):
    """Takes epochs in place of the Bayes fit, if they do better on the same held-out rows."""

    searched: tuple[float, int] | None = None  # the rate and the epochs, if those won

    def _prefers_epochs(self) -> bool:
        if not self._has_many_members():
            return False
        rows, config, _ = self.all_rows
        self.all_rows = self.all_rows._replace(rows=without_copies(rows, config))
        rates = self._rates(self.loader.rows)
        search = self._cross_validate([Hyperparams(rate, 0, 0) for rate in rates], None)
        epochs, best = search.best()
        if search.losses[epochs - 1, best] < self._bayes_loss():
            self.searched = rates[best], epochs
        return self.searched is not None

    def _usual_rate(self, rows: int) -> float:
        has_values = self.sample.origins is not None and self.sample.values is not None
        is_small = has_values and self._squared_norm() < SMALL_NORM
        return super()._usual_rate(rows) * (SMALL_NORM if is_small else 1)

    def _rate_for_epochs(self, first: Hyperparams, epochs: int | None) -> tuple[float, int]:
        return self.searched or super()._rate_for_epochs(first, epochs)

    def _has_many_members(self) -> bool:
        is_linear = self.has_optimum and not self.settings.interactions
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
        rows, config, _ = self.all_rows
        random = np.random.default_rng([self.settings.random_state, len(rows)])
        total = weight = 0.0
        for kept, held in folds(rows, config.n_classes, random):
            fit = self._bayes_fit(self.all_rows._replace(rows=kept))
            losses = config.loss.value(fit.weights.margins(held) + self.offset, held.labels)
            total += dot(losses, held.row_weights())
            weight += held.row_weights().sum()
        return total / weight
