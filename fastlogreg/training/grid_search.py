"""What is particular to `tune`: the grid of hyperparameters, and the ranking of its candidates."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import OptionError
from fastlogreg.models.metrics import Figures
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.optim.learner import Learner
from fastlogreg.options import Settings

ParameterGrid = Mapping[str, Sequence[float | str]]  # the values to try, by option


def checked_grid(settings: Settings, grid: ParameterGrid) -> ParameterGrid:
    """The grid with its values checked as options, and without repeats."""
    if not grid:
        raise OptionError("give the values to try for --learning-rate, --l1 or --l2")
    if settings.uses_solver:
        raise OptionError("tune runs the online optimizers side by side; lbfgs is not one")
    if settings.interactions:
        raise OptionError("tune compares linear models; train chooses an interaction's settings")

    def checked(name: str, value: float | str) -> float | str:
        return getattr(Settings.of(vars(settings) | {name: value}), name)

    grid = {name: list(dict.fromkeys(checked(name, v) for v in grid[name])) for name in grid}
    if not 0 < math.prod(map(len, grid.values())) <= limits.MAX_SETTINGS:
        raise OptionError(f"tune takes from 1 to {limits.MAX_SETTINGS} combinations of settings")
    return grid


def rank(grid: LearnerGrid, losses: np.ndarray, best: Learner) -> list[Figures]:
    """Each candidate's hyperparameters, loss and size, best first."""
    ranking = []
    for place, candidate in enumerate(np.argsort(losses, kind="stable").tolist()):
        learner, lane = grid[candidate] if place else (best, 0)
        with np.errstate(all="ignore"):  # some may have diverged
            count = learner.nonzero_weights(lane)
        loss = float(losses[candidate]) if np.isfinite(losses[candidate]) else None
        figures = {grid.config.loss.key: loss, "nonzero_weights": count}
        ranking.append(learner.candidates[lane]._asdict() | figures)
    return ranking
