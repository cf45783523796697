"""The steps that new and resumed runs on this machine share."""

from dataclasses import replace
from typing import NamedTuple

from fastlogreg.errors import TrainingError
from fastlogreg.features.featurizer import Examples
from fastlogreg.models.metrics import Figures
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.options import AUTO
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import fingerprints, grid_search, resume
from fastlogreg.training.calibration import FEWEST_READINGS, FEWEST_ROWS_APART
from fastlogreg.training.job import TrainingJob, is_all_auto
from fastlogreg.training.loaders.loader import EpochLoader
from fastlogreg.training.loaders.order import LabelSummary, Order
from fastlogreg.training.loaders.pipeline import InputPipeline, ValidationRows
from fastlogreg.training.local_executor import LocalExecutor
from fastlogreg.training.plan import Calibration, Plan
from fastlogreg.training.trainer import Trainer


class RunResult(NamedTuple):
    """What a run on this machine leaves."""

    state: TrainState
    rows: int
    ranking: list[Figures]  # of the candidates, if it was tuning
    labels: LabelSummary


def run_plan(
    job: TrainingJob,
    state: TrainState,
    grid: LearnerGrid,
    plan: Plan,
    pipeline: InputPipeline,
    examples: Examples,
    loader: EpochLoader,
    validation: ValidationRows | None,
) -> RunResult:
    """Carry out a plan, and record the run in the log."""
    log, files = state.log, fingerprints.identities(list(examples.files), pipeline.threads)
    progress = resume.take_progress(log, files, job.is_partial, job.origin)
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
    state.learner.resize_classes(state.spec.labels.n_classes)  # some may have had only bad rows
    log.add_class_sums(pipeline.class_sums, state.spec.labels.n_classes)
    if validation:
        validation.report_left_out()
    log.end_run(files, examples.passed_over)
    probed, is_sorted = executor.probe.labels, loader.order is Order.SORTED
    mean = float(probed.mean()) if log.class_sums else log.mean_label
    labels = LabelSummary(log.weight_sum, mean, float(probed.var()), is_sorted)
    ranking = grid_search.rank(grid, losses, state.learner) if plan.is_tuning else []
    return RunResult(state, pipeline.rows, ranking, labels)


def validation_loader(
    job: TrainingJob, spec: ModelSpec, pipeline: InputPipeline
) -> ValidationRows | None:
    """The job's validation data, if it has any."""
    return ValidationRows(pipeline, spec, job.validation) if job.validation else None


def with_last_steps(
    plan: Plan, job: TrainingJob, spec: ModelSpec, loader: EpochLoader, is_new: bool
) -> Plan:
    """A plan with what `auto` does after the epochs: follow drift, and calibrate the intercept."""
    if spec.settings.learning_rate != AUTO:
        return plan
    has_lost_order = plan.converges or loader.shuffles or (plan.reshuffles and plan.epochs > 1)
    # To forget old rows is to say that the order is that of time, whatever the columns show.
    forgets = bool(spec.settings.half_life) and spec.settings.shuffle == AUTO
    may_drift = forgets or (is_all_auto(spec) and loader.may_be_in_time_order)
    if may_drift and has_lost_order and not plan.is_tuning:
        plan = replace(plan, follows_drift=True)
    is_short = loader.is_small and loader.rows < FEWEST_READINGS * FEWEST_ROWS_APART
    has_one_intercept = spec.settings.fit_intercept and not spec.loss.is_multiclass
    if not has_one_intercept or plan.converges or (job.is_partial and is_short):
        return plan
    has_no_trend = (is_short or plan.epochs > 1 or loader.shuffles) and not spec.settings.half_life
    if has_no_trend and loader.is_small and is_new and not job.validation:
        return replace(plan, calibration=Calibration.MEAN_LABEL)
    return replace(plan, calibration=Calibration.MOVING_AVERAGE) if plan.epochs == 1 else plan
