"""Training an existing model on more rows, on this machine."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import resume
from fastlogreg.training.job import (
    RunResult,
    TrainingJob,
    calibration_for,
    run_plan,
    validation_loader,
)
from fastlogreg.training.pipeline import InputPipeline
from fastlogreg.training.plan import Plan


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
        validation = validation_loader(job, spec, pipeline)
        if not log.unfinished:
            resume.start_run(state.learner, log, spec.settings)
        converges = spec.uses_solver and not log.runs
        if spec.uses_solver and not converges:
            job.reporter.note(resume.GOES_ON_WITH_FTRL)
        plan = Plan(log.choices.epochs, converges, reshuffles=log.choices.reshuffles)
        plan = replace(
            plan, calibration=calibration_for(job, spec, plan, loader, is_new=not log.runs)
        )
        grid = LearnerGrid([state.learner])
        result = run_plan(job, state, grid, plan, pipeline, source.examples, loader, validation)
        spec.labels.freeze()
    return result
