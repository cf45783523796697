"""Training a new model on this machine, from its data to its state."""

import contextlib
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from fastlogreg.errors import OptionError
from fastlogreg.features.featurizer import Examples
from fastlogreg.features.inference import infer_featurizer
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import Loss
from fastlogreg.models.outputs import as_intercept
from fastlogreg.models.softmax import loss_for
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.options import AUTO, Settings
from fastlogreg.state.log import Choices, TrainingLog
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import grid_search
from fastlogreg.training.auto.member_planner import MemberPlanner
from fastlogreg.training.auto.pair_planner import PairPlanner, candidate_kinds
from fastlogreg.training.auto.softmax_planner import SoftmaxPlanner
from fastlogreg.training.job import TrainingJob, wants_bayes_fit
from fastlogreg.training.loaders.loader import OrderRules, SortedInput
from fastlogreg.training.loaders.pipeline import InputPipeline
from fastlogreg.training.local_run import RunResult, run_plan, validation_loader, with_last_steps
from fastlogreg.training.summary import report_choices


@dataclass(frozen=True)
class NewModel:
    """What is given of a model before it has seen any data."""

    loss: Loss
    settings: Settings
    classes: np.ndarray | None = None
    coef_init: ArrayLike | None = None
    intercept_init: ArrayLike | None = None
    grid: grid_search.ParameterGrid = field(default_factory=dict)  # for `tune`


def train(job: TrainingJob, new: NewModel) -> RunResult:
    """Train a new model."""
    result = train_head(job, new)
    result.state.freeze_labels()
    return result


def tune_model(job: TrainingJob, new: NewModel) -> RunResult:
    """Train every candidate of a grid in one read. The best becomes the model, settings and all."""
    result = train(job, replace(new, grid=grid_search.checked_grid(new.settings, new.grid)))
    state = result.state
    best = {name: getattr(state.log.choices, name) for name in new.grid}
    state.spec = replace(state.spec, settings=replace(new.settings, **best))
    return result


def train_head(job: TrainingJob, new: NewModel) -> RunResult:
    """Train a new model without freezing its labels, since more rows may follow."""
    settings, reporter = new.settings, job.reporter
    loss = loss_for(new.loss, settings, job.data.y, new.classes)
    labels = loss.new_labels(settings, job.data.y, new.classes)
    loss.sampling_offset(job.run.negative_rate)  # which refuses a rate that the loss cannot take
    featurizer, examples = infer_featurizer(
        job.data, labels, settings, job.run, reporter, loss.wants_linear_terms
    )
    for line in featurizer.summary():
        reporter.note(line)
    spec = ModelSpec(LINEAR, loss, settings, labels, featurizer)
    with contextlib.suppress(SortedInput):
        return _train(job, new, spec, examples, must_shuffle=False)
    return _train(job, new, spec, spec.examples(job.data, job.run, reporter), must_shuffle=True)


def _train(
    job: TrainingJob, new: NewModel, spec: ModelSpec, examples: Examples, must_shuffle: bool
) -> RunResult:
    sketch, reporter = spec.featurizer.new_sketch(spec.settings), job.reporter
    kinds = candidate_kinds(spec)
    with InputPipeline(job.run, reporter) as pipeline:
        source = pipeline.open(examples, 0)
        holds_all = wants_bayes_fit(job, spec, is_new=True) and not new.grid
        can_restart = examples.progress is not None  # a pipe or a stream has no known end
        rules = OrderRules.of(spec)._replace(must_shuffle=must_shuffle, can_restart=can_restart)
        loader = pipeline.loader(source, spec, sketch, rules, holds_all)
        validation = validation_loader(job, spec, pipeline)
        if loader.is_cached:
            pipeline.check_totals(spec, examples.name, job.is_partial)

        planner = SoftmaxPlanner if spec.loss.is_multiclass else MemberPlanner
        linear = planner(job, spec, loader, new.grid).setup()
        setup, pair_choices = PairPlanner(job, spec, loader, linear).setup(kinds)
        grid, plan = setup.start.grid(setup.config, setup.candidates), setup.plan
        _set_initial_weights(grid, new)
        if new.intercept_init is None and list(new.grid.get("learning_rate", [AUTO])) == [AUTO]:
            plan = with_last_steps(plan, job, spec, loader, is_new=True)
        choices = Choices(
            *setup.candidates[0], plan.epochs, reshuffles=plan.reshuffles, next_rate=setup.next_rate
        )
        log = TrainingLog(choices, pair_choices=pair_choices)
        state = TrainState(spec, log, grid.learners[0], sketch)
        result = run_plan(job, state, grid, plan, pipeline, examples, loader, validation)
        pipeline.check_totals(spec, examples.name, job.is_partial)
    report_choices(spec, state.log, reporter)
    return result


def _set_initial_weights(grid: LearnerGrid, new: NewModel) -> None:
    if new.coef_init is None and new.intercept_init is None:
        return
    terms, outputs = grid.config.n_terms, grid.config.outputs
    size, count = max(grid.config.n_slots, terms), grid.config.n_classes or 1
    coefficients = np.zeros(size * count) if new.coef_init is None else np.ravel(new.coef_init)
    intercept = np.zeros(count) if new.intercept_init is None else np.ravel(new.intercept_init)
    if len(coefficients) != size * count or len(intercept) != count:
        each = f", for each of {count:,} classes" if outputs else ""
        raise OptionError(f"coef_init must have {size:,} weights, and intercept_init one{each}")
    coefficients = coefficients.astype(float).reshape(*outputs, size).T
    intercept = as_intercept(intercept.astype(float).reshape(outputs))
    if not np.isfinite(coefficients).all() or not np.isfinite(intercept).all():
        raise OptionError("coef_init and intercept_init must be finite")
    slots = np.unique(np.nonzero(coefficients[terms:])[0]) + terms
    for learner, lane in grid:
        learner.set_slot_weights(slots, coefficients[slots], lane)
        learner.set_linear_weights(coefficients[:terms], intercept, lane)
