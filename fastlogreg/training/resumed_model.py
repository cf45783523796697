"""Training an existing model on more rows, on this machine."""

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import replace

from fastlogreg.features.batches.batch import Batch, concatenate
from fastlogreg.features.featurizer import LabeledBatch
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.runtime.threads import usable_threads
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import resume
from fastlogreg.training.changes.change_request import ChangeRequest, requested_changes
from fastlogreg.training.changes.change_summary import report_changes
from fastlogreg.training.changes.changed_model import changed_state
from fastlogreg.training.changes.changed_spec import changed_spec
from fastlogreg.training.guard.baseline import Baseline, RowObserver
from fastlogreg.training.guard.guard import FEWEST_ROWS, Guard, mention_new_columns
from fastlogreg.training.job import TrainingJob, wants_bayes_fit
from fastlogreg.training.loaders.loader import OrderRules
from fastlogreg.training.loaders.pipeline import InputPipeline, OpenInput
from fastlogreg.training.local_run import RunResult, run_plan, validation_loader, with_last_steps
from fastlogreg.training.plan import Plan

SAMPLE_ROWS, SAMPLE_ENTRIES = 10_000, 1 << 22  # at most, of the rows that a change is fitted to


class ResumedRun:
    """A run that goes on from a model. Once made, it holds no more of that model than it needs."""

    def __init__(
        self,
        job: TrainingJob,
        trained: FittedModel | TrainState,
        given: Mapping[str, object],
        base: FittedModel | None = None,
    ) -> None:
        """If `trained` is a checkpoint, `base` is the model that its run started from."""
        self.job, self.rows_before = job, trained.log.rows
        self.request = requested_changes(trained.spec, trained.log, given, job.run)
        self.spec = resume.resumed_spec(trained.spec, self.request.settings)
        resume.check_negative_rate(trained.log, job.run)
        self.is_in_place = isinstance(trained, TrainState) and not self.request
        self.baseline: Baseline | None = None
        self.unchanged: FittedModel | None = None  # that this run, or its checkpoint's, changes
        if self.request:
            self.unchanged = trained.to_model() if isinstance(trained, TrainState) else trained
        elif isinstance(trained, TrainState):
            self.state = trained
        else:
            self.state = TrainState.from_model(trained)
            if base and base.log.changes != trained.log.changes:
                self.unchanged = base
            elif trained.log.runs:  # or it is the checkpoint of a new model, which replaces none
                self.baseline = Baseline.of_model(base or trained)

    def train(self) -> RunResult:
        """Learn the rows. A state changes in place, and is as it was if that fails."""
        job = self.job
        with (
            resume.advising_on_columns(self.spec),
            contextlib.ExitStack() as rollback,
            InputPipeline(job.run, job.reporter) as pipeline,
        ):
            source = self._open(pipeline)
            spec, state = self.spec, self.state
            mention_new_columns(source.examples.new_columns, spec.settings, job.reporter)
            if self.is_in_place:  # the pipeline's threads stop before it is put back
                touched = None if state.learner.counts_rows_repeatedly else source.slots
                rollback.enter_context(state.rollback_on_failure(touched))
            observer, source = self._observed(source)
            result = self._learn(pipeline, source, observer)
            if observer and (new_rows := observer.new_rows(state)):
                guard = Guard(job, spec, observer.baseline.log)
                guard.judge(new_rows, observer.validation_change(state))
            state.freeze_labels()
        return result

    def _open(self, pipeline: InputPipeline) -> OpenInput:
        """Begin to read. The first rows settle any change, which the guard then starts from."""
        self.spec, source = _opened(self.job, self.spec, self.rows_before, self.request, pipeline)
        if self.unchanged:
            sample, source = _sampled(source, self.spec)
            state = changed_state(self.unchanged, self.spec, sample)
            self.baseline = Baseline.of_model(state.to_model(pipeline.threads))
            if self.request:
                self.state = state
                report_changes(self.unchanged.log, state.log, self.job.reporter)
            self.unchanged = None
        return source

    def _observed(self, source: OpenInput) -> tuple[RowObserver | None, OpenInput]:
        """The guard's observer, if there is a baseline, and the input that passes it.

        Rows that are all at hand are observed at once, which needs no copy of a state.
        """
        baseline, state = self.baseline, self.state
        if not source.in_memory and source.slots is None:
            if self.is_in_place:
                baseline = Baseline.of_model(state.to_model(usable_threads(self.job.run.n_jobs)))
            if observer := baseline and RowObserver(baseline):
                source = source._replace(labeled=observer.watch(source.labeled))
            return observer, source
        [rows] = [LabeledBatch(source.in_memory)] if source.in_memory else source.labeled
        if self.is_in_place and (len(rows.batch) >= FEWEST_ROWS or rows.batch.weights is not None):
            baseline = Baseline.of_state(state)
        if observer := baseline and RowObserver(baseline):
            [rows] = observer.watch([rows])
        return observer, source._replace(labeled=iter([rows]))

    def _learn(
        self, pipeline: InputPipeline, source: OpenInput, observer: RowObserver | None
    ) -> RunResult:
        job, spec, state = self.job, self.spec, self.state
        state.spec, log, sketch = spec, state.log, state.sketch
        rules, sketched = OrderRules.of(spec), 0
        if progress := log.unfinished:  # it ends as it began, whichever method is used to go on
            job = replace(job, is_partial=progress.is_partial)
            checks_features = rules.checks_features and progress.checks_features
            rules = rules._replace(
                must_shuffle=log.choices.shuffle, checks_features=checks_features
            )
            sketched = sketch.rows - progress.rows_before if sketch else 0
        holds_all = wants_bayes_fit(job, spec, is_new=not log.runs)
        loader = pipeline.loader(
            source, spec, sketch, rules, holds_all, log.choices.class_weights, sketched
        )
        validation = validation_loader(job, spec, pipeline)
        if observer and validation:
            observer.measure(validation.batches(), spec.loss)
        if not log.unfinished:
            resume.start_run(state.learner, log, spec.settings)
        if spec.uses_solver and log.runs:
            job.reporter.note(resume.GOES_ON_WITH_FTRL)
        # A checkpoint does not hold its plan, but these show one without the Bayes fit.
        has_other_plan = log.choices.epochs > 1 or log.choices.reshuffles or log.pair_choices
        uses_bayes_fit = holds_all and loader.fullness is not None and not has_other_plan
        converges = uses_bayes_fit or (spec.uses_solver and not log.runs)
        plan = Plan(log.choices.epochs, converges, reshuffles=log.choices.reshuffles)
        plan = with_last_steps(plan, job, spec, loader, is_new=not log.runs)
        grid = LearnerGrid([state.learner])
        return run_plan(job, state, grid, plan, pipeline, source.examples, loader, validation)


def with_changes(job: TrainingJob, model: FittedModel, given: Mapping[str, object]) -> FittedModel:
    """A model as a run would have it before learning a row. Only a change reads the first rows."""
    request = requested_changes(model.spec, model.log, given, job.run)
    if not request:
        return replace(model, spec=replace(model.spec, settings=request.settings))
    spec = resume.resumed_spec(model.spec, request.settings)
    with resume.advising_on_columns(spec), InputPipeline(job.run, job.reporter) as pipeline:
        spec, source = _opened(job, spec, model.log.rows, request, pipeline)
        sample = _sampled(source, spec)[0]
    state = changed_state(model, replace(spec, labels=model.spec.labels), sample)
    report_changes(model.log, state.log, job.reporter)
    return state.to_model(pipeline.threads)


def _opened(
    job: TrainingJob, spec: ModelSpec, rows: int, request: ChangeRequest, pipeline: InputPipeline
) -> tuple[ModelSpec, OpenInput]:
    """A model's definition once the request has changed it, and the job's rows read by that."""
    spec, examples = changed_spec(spec, rows, request, job.data, job.run, job.reporter)
    return spec, pipeline.open(examples, spec.featurizer.n_slots)


def _sampled(source: OpenInput, spec: ModelSpec) -> tuple[Batch, OpenInput]:
    """The first rows, and the input with those rows still to come."""
    entries = spec.featurizer.row_entries + spec.featurizer.n_terms
    rows = min(SAMPLE_ROWS, int(SAMPLE_ENTRIES // max(entries, 1)) + 1)
    if source.in_memory:
        return source.in_memory[:rows].tight(), source
    read, count = [], 0
    while count < rows and (labeled := next(source.labeled, None)):
        read.append(labeled)
        count += len(labeled.batch)
    sample = concatenate([labeled.batch for labeled in read])[:rows].tight()
    released = (read.pop(0) for _ in range(len(read)))
    return sample, source._replace(labeled=itertools.chain(released, source.labeled))
