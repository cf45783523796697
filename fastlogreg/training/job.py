"""Training on this machine, from data to a state: a new model, or more rows for an old one."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastlogreg.errors import OptionError, TrainingError
from fastlogreg.features.data import Data
from fastlogreg.features.featurizer import Examples
from fastlogreg.features.inference import infer_featurizer
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import Loss
from fastlogreg.models.metrics import Figures
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.options import AUTO, RunOptions, Settings
from fastlogreg.runtime.outputs import check_output
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import Choices, TrainingLog
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import fingerprints, grid_search, resume
from fastlogreg.training.loader import EpochLoader
from fastlogreg.training.local_executor import LocalExecutor
from fastlogreg.training.order import LabelSummary
from fastlogreg.training.pipeline import InputPipeline, validation_weights
from fastlogreg.training.plan import Calibration, Plan
from fastlogreg.training.planner import Planner
from fastlogreg.training.summary import report_choices
from fastlogreg.training.trainer import Trainer


@dataclass(frozen=True)
class TrainingJob:
    """The data and the options of one training run."""

    data: Data
    run: RunOptions
    reporter: Reporter
    validation: Data | None = None
    is_partial: bool = False  # more rows will follow, so one class is enough and so is one epoch

    def __post_init__(self) -> None:
        if self.run.checkpoint:
            check_output(self.run.checkpoint)


@dataclass(frozen=True)
class NewModel:
    """What is given of a model before it has seen any data."""

    loss: Loss
    settings: Settings
    classes: np.ndarray | None = None
    coef_init: ArrayLike | None = None
    intercept_init: ArrayLike | None = None
    grid: grid_search.ParameterGrid = field(default_factory=dict)  # for `tune`


class RunResult(NamedTuple):
    """What a run on this machine leaves."""

    state: TrainState
    rows: int
    ranking: list[Figures]  # of the candidates, if it was tuning
    labels: LabelSummary


def train(job: TrainingJob, new: NewModel) -> RunResult:
    """Train a new model."""
    result = train_head(job, new)
    result.state.spec.labels.freeze()
    return result


def tune_model(job: TrainingJob, new: NewModel) -> RunResult:
    """Train every candidate of a grid in one read. The best becomes the model, settings and all."""
    result = train(job, replace(new, grid=grid_search.checked_grid(new.settings, new.grid)))
    state = result.state
    best = {name: getattr(state.log.choices, name) for name in new.grid}
    state.spec = replace(state.spec, settings=replace(new.settings, **best))
    return result


def train_head(job: TrainingJob, new: NewModel) -> RunResult:
    """`train` for the start of a larger input, whose other rows may still add to the labels."""
    settings, loss, reporter = new.settings, new.loss, job.reporter
    labels = loss.new_labels(settings, job.data.y, new.classes)
    offset = loss.sampling_offset(job.run.negative_rate)
    with InputPipeline(job.run, reporter) as pipeline:
        featurizer, examples = infer_featurizer(
            job.data, labels, settings, job.run, reporter, loss.wants_linear_terms
        )
        for line in featurizer.summary():
            reporter.note(line)
        spec = ModelSpec(LINEAR, loss, settings, labels, featurizer)
        sketch = featurizer.new_sketch(settings)
        loader = pipeline.loader(pipeline.open(examples, 0), spec, sketch)
        validation = _validation_loader(job, spec, pipeline)
        if loader.is_cached:
            pipeline.check_totals(spec, examples.name, job.is_partial)

        setup = Planner(spec, loader, offset, new.grid, job.is_partial, bool(validation)).setup()
        grid = LearnerGrid.of(setup.config, setup.candidates, setup.intercept)
        _set_initial_weights(grid, new)
        plan = setup.plan
        if new.intercept_init is None and list(new.grid.get("learning_rate", [AUTO])) == [AUTO]:
            plan = replace(plan, calibration=_calibration(job, spec, plan, loader, is_new=True))
        choices = Choices(
            *setup.candidates[0], plan.epochs, reshuffles=plan.reshuffles, next_rate=setup.next_rate
        )
        report_choices(spec, choices, bool(validation), reporter, len(grid) > 1)

        state = TrainState(spec, TrainingLog(choices), grid.learners[0], sketch)
        result = _run(job, state, grid, plan, pipeline, examples, loader, validation)
        pipeline.check_totals(spec, examples.name, job.is_partial)
    return result


def train_more(
    job: TrainingJob, trained: FittedModel | TrainState, given: Mapping[str, object]
) -> RunResult:
    """Learn more rows. A state changes in place, and is as it was if that fails."""
    spec = resume.resumed_spec(trained.spec, trained.log, given)
    resume.check_negative_rate(trained.log, job.run)
    if trained.log.unfinished:  # it ends as it began, whichever method is used to go on
        job = replace(job, is_partial=trained.log.unfinished.is_partial)
    state = trained if isinstance(trained, TrainState) else TrainState.from_model(trained)
    with contextlib.ExitStack() as rollback, InputPipeline(job.run, job.reporter) as pipeline:
        source = pipeline.open(
            spec.examples(job.data, job.run, job.reporter), spec.featurizer.n_slots
        )
        if state is trained:  # the pipeline's threads stop before it is put back
            touched = None if state.learner.counts_rows_repeatedly else source.slots
            rollback.enter_context(state.rollback_on_failure(touched))
        state.spec, log, sketch = spec, state.log, state.sketch
        must_shuffle = bool(log.unfinished and log.choices.shuffle)
        sketched = sketch.rows - log.unfinished.rows_before if sketch and log.unfinished else 0
        loader = pipeline.loader(
            source, spec, sketch, log.choices.class_weights, must_shuffle, sketched
        )
        validation = _validation_loader(job, spec, pipeline)
        if not log.unfinished:
            resume.start_run(state.learner, log, spec.settings)
        converges = spec.uses_solver and not log.runs
        if spec.uses_solver and not converges:
            job.reporter.note(resume.GOES_ON_WITH_FTRL)
        plan = Plan(log.choices.epochs, converges, reshuffles=log.choices.reshuffles)
        plan = replace(plan, calibration=_calibration(job, spec, plan, loader, is_new=not log.runs))
        grid = LearnerGrid([state.learner])
        result = _run(job, state, grid, plan, pipeline, source.examples, loader, validation)
        spec.labels.freeze()
    return result


def _run(
    job: TrainingJob,
    state: TrainState,
    grid: LearnerGrid,
    plan: Plan,
    pipeline: InputPipeline,
    examples: Examples,
    loader: EpochLoader,
    validation: EpochLoader | None,
) -> RunResult:
    """Carry out a plan, and record the run in the log."""
    log, files = state.log, fingerprints.identities(list(examples.files), pipeline.threads)
    progress = resume.take_progress(log, files, job.is_partial)
    log.negative_rate = pipeline.run.negative_rate
    log.choices = replace(log.choices, shuffle=loader.shuffles, class_weights=loader.class_weights)
    try:
        executor = LocalExecutor(
            state, grid, plan, progress, pipeline, examples, loader, validation
        )
        losses = Trainer(executor, pipeline.reporter).run()
    except TrainingError:
        examples.check_values()
        raise
    log.label_sum += float(pipeline.class_sums[1] * loader.class_weights[1])
    log.end_run(files, examples.passed_over)
    variance = float(executor.probe.labels.var())
    labels = LabelSummary(log.weight_sum, log.mean_label, variance, loader.is_sorted)
    ranking = grid_search.rank(grid, losses, state.learner) if plan.is_tuning else []
    return RunResult(state, pipeline.rows, ranking, labels)


def _validation_loader(
    job: TrainingJob, spec: ModelSpec, pipeline: InputPipeline
) -> EpochLoader | None:
    if job.validation is None:
        return None
    return pipeline.side_loader(spec, job.validation, validation_weights(job.run))


def _calibration(
    job: TrainingJob, spec: ModelSpec, plan: Plan, loader: EpochLoader, is_new: bool
) -> Calibration:
    is_auto = spec.settings.learning_rate == AUTO and spec.settings.fit_intercept
    if not is_auto or plan.converges or (job.is_partial and loader.is_small):
        return Calibration.NONE
    if loader.is_small and is_new and not job.validation:
        return Calibration.MEAN_LABEL
    return Calibration.MOVING_AVERAGE if plan.epochs == 1 else Calibration.NONE


def _set_initial_weights(grid: LearnerGrid, new: NewModel) -> None:
    if new.coef_init is None and new.intercept_init is None:
        return
    terms, size = grid.config.n_terms, max(grid.config.n_slots, grid.config.n_terms)
    coefficients = np.ravel(np.zeros(size) if new.coef_init is None else new.coef_init).astype(
        float
    )
    intercept = np.ravel(0 if new.intercept_init is None else new.intercept_init).astype(float)
    if len(coefficients) != size or len(intercept) != 1:
        raise OptionError(f"coef_init must have {size:,} weights, and intercept_init one")
    if not np.isfinite(coefficients).all() or not np.isfinite(intercept).all():
        raise OptionError("coef_init and intercept_init must be finite")
    slots = np.flatnonzero(coefficients[terms:]) + terms
    for learner, lane in grid:
        learner.set_slot_weights(slots, coefficients[slots], lane)
        learner.set_linear_weights(coefficients[:terms], float(intercept[0]), lane)
