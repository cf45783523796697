"""A training job, and whether it leaves the way of optimizing to `auto`."""

from dataclasses import dataclass

from fastlogreg.features.batches.data import Data
from fastlogreg.optim.optimizers import optimizer_named
from fastlogreg.options import AUTO, TUNABLE, RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.log import RunOrigin
from fastlogreg.state.spec import ModelSpec


@dataclass(frozen=True)
class TrainingJob:
    """The data and the options of one training run."""

    data: Data
    run: RunOptions
    reporter: Reporter
    validation: Data | None = None
    is_partial: bool = False  # more rows will follow, so one class is enough and so is one epoch
    force: bool = False  # resume although the new rows or the new model look broken
    origin: RunOrigin | None = None  # for its checkpoints to record


def is_all_auto(spec: ModelSpec) -> bool:
    """Whether no setting says how to optimize, so that any way to the optimum will do."""
    settings = spec.settings
    is_open = all(getattr(settings, name) == AUTO for name in (*TUNABLE, "epochs"))
    is_plain = settings.batch_size == settings.decay == 1 and not settings.half_life
    is_adaptive = optimizer_named(settings.optimizer).penalizes_upfront and not spec.uses_solver
    return is_open and is_plain and is_adaptive


def wants_bayes_fit(job: TrainingJob, spec: ModelSpec, is_new: bool) -> bool:
    """Whether a run goes on to `bayes_fit.refine`, provided that its rows fit in memory."""
    return is_new and not job.is_partial and is_all_auto(spec)
