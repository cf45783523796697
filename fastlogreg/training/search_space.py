"""What the settings leave for a run to choose, given the rows that it can choose on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastlogreg.options import AUTO, TUNABLE
from fastlogreg.state.spec import ModelSpec


class SearchSpace(NamedTuple):
    """The hyperparameters that are given, and which are left to choose."""

    rates: Sequence[Any]  # these three have one value each, except in a grid
    l1s: list[float]
    l2s: list[float]
    picks_rate: bool
    picks_epochs: bool
    picks_penalty: bool
    holds_out: bool  # whether the rate and the penalty are picked on held-out rows

    @classmethod
    def of(
        cls, spec: ModelSpec, grid: Mapping[str, Sequence[Any]], has_all_rows: bool
    ) -> "SearchSpace":
        settings, is_lbfgs = spec.settings, spec.uses_solver
        rates, l1s, l2s = (grid.get(name, [getattr(settings, name)]) for name in TUNABLE)
        can_hold_out = has_all_rows and not settings.textbook
        picks_rate = AUTO in rates
        picks_epochs = can_hold_out and settings.epochs == AUTO and not is_lbfgs
        has_passes = picks_epochs or (picks_rate and settings.epochs != 1)
        # One penalty given means that the other is not wanted, and one pass needs none.
        no_penalty = l1s == l2s == [AUTO]
        picks_penalty = can_hold_out and no_penalty and (has_passes or is_lbfgs)
        return cls(
            rates,
            [0.0 if l1 == AUTO else l1 for l1 in l1s],
            [float(is_lbfgs and no_penalty) if l2 == AUTO else l2 for l2 in l2s],
            picks_rate,
            picks_epochs,
            picks_penalty,
            picks_penalty or (can_hold_out and picks_rate and has_passes and not is_lbfgs),
        )

    @property
    def is_settled_by_holding_out(self) -> bool:
        """Whether that search tries the very setting that will run, and so finds its epochs too."""
        is_one = len(self.rates) == len(self.l1s) == len(self.l2s) == 1
        return is_one and (self.picks_rate or self.picks_penalty)
