"""What is particular to training many settings at once: their grid, and their ranking."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import OptionError
from fastlogreg.optim.grid import Panel
from fastlogreg.options import Settings
from fastlogreg.training.state import TrainState

Grid = Mapping[str, Sequence[Any]]


def checked_grid(settings: Settings, grid: Grid) -> Grid:
    if not grid:
        raise OptionError("give the values to try for --learning-rate, --l1 or --l2")
    if settings.optimizer == "lbfgs":
        raise OptionError("tune runs the online optimizers side by side; lbfgs is not one")

    def checked(name: str, value: Any) -> Any:
        return getattr(Settings.of(vars(settings) | {name: value}), name)

    grid = {name: list(dict.fromkeys(checked(name, v) for v in grid[name])) for name in grid}
    if not 0 < math.prod(map(len, grid.values())) <= limits.MAX_SETTINGS:
        raise OptionError(f"tune takes from 1 to {limits.MAX_SETTINGS} combinations of settings")
    return grid


def rank(session: TrainState, panel: Panel, scores: np.ndarray, grid: Grid) -> list[dict[str, Any]]:
    """The settings, best first. The session has the best, and now takes it as its own."""
    metric = "log_loss" if session.spec.is_logistic else "loss"
    ranking = []
    for place, setting in enumerate(np.argsort(scores, kind="stable").tolist()):
        learner, lane = panel[setting] if place else (session.learner, 0)
        with np.errstate(all="ignore"):  # some may have diverged
            count = learner.nonzero_weights(lane)
        score = float(scores[setting]) if np.isfinite(scores[setting]) else None
        ranking.append(learner.settings[lane]._asdict() | {metric: score, "nonzero_weights": count})
    best: dict[str, Any] = {name: ranking[0][name] for name in grid}
    session.spec.settings = replace(session.spec.settings, **best)
    return ranking
