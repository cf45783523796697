"""Training in shards: what it accepts, how it starts and ends, and when one worker must do it."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from fastlogreg.errors import OptionError
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Split
from fastlogreg.options import RunOptions, Settings, spelled
from fastlogreg.sharding import shards, stages
from fastlogreg.sharding.evidence import ShardedObserver
from fastlogreg.sharding.executor import ShardedExecutor
from fastlogreg.sharding.matrix_shape import holds_matrix, sharded_shape
from fastlogreg.sharding.messages import BufferedReporter, replay
from fastlogreg.sharding.pool import Connect, Future, WorkerPool, gather
from fastlogreg.sharding.splits import files_of, plan_splits
from fastlogreg.state.fitted import FittedModel
from fastlogreg.training import fingerprints, resume
from fastlogreg.training.changes.wider_model import with_room
from fastlogreg.training.job import TrainingJob, wants_bayes_fit
from fastlogreg.training.loaders.loader import SortedInput, fits_in_memory
from fastlogreg.training.new_model import NewModel
from fastlogreg.training.resumed_model import with_changes
from fastlogreg.training.summary import report_choices
from fastlogreg.training.trainer import Trainer

WARM_ROWS = 200_000
SORTED = (
    "the rows are sorted, so one worker must shuffle and learn all the rows; "
    "to use every worker, mix the rows or choose --optimizer lbfgs"
)


def train(job: TrainingJob, new: NewModel, connect: Connect) -> tuple[FittedModel, int]:
    """Train a new model. Returns it and the number of rows."""
    if new.settings.class_weight == "balanced":
        raise OptionError("on a cluster, give --class-weight as numbers rather than 'balanced'")
    return _run(job, new, new.settings, connect)


def train_more(
    job: TrainingJob, model: FittedModel, given: Mapping[str, object], connect: Connect
) -> tuple[FittedModel, int]:
    """Learn more rows. Returns the new model and their number."""
    if model.log.unfinished:
        raise OptionError("a checkpoint's run must be finished on one machine; leave out scheduler")
    resume.check_negative_rate(model.log, job.run)
    job = replace(job, data=replace(job.data, source=files_of(job.data)))
    model = with_changes(job, model, given)
    spec = resume.resumed_spec(model.spec, model.spec.settings)
    with resume.advising_on_columns(spec):
        return _run(job, replace(model, spec=spec), spec.settings, connect)


def _run(
    job: TrainingJob, start: NewModel | FittedModel, settings: Settings, connect: Connect
) -> tuple[FittedModel, int]:
    _refuse_local_options(settings, job.run)
    data = replace(job.data, source=files_of(job.data))
    validation = job.validation and replace(job.validation, source=files_of(job.validation))
    job = replace(job, data=data, validation=validation)
    with connect(job.run) as pool:
        try:
            if result := _in_shards(pool, job, start, settings):
                return result
        except SortedInput:
            job.reporter.warn(SORTED)
        whole = replace(job, run=replace(job.run, scheduler=None), reporter=BufferedReporter())
        task = pool.submit(stages.train_whole, job=whole, start=start, given=vars(settings))
        model, rows, messages = task.result()
        replay([messages], job.reporter)
        return model, rows


def _in_shards(
    pool: WorkerPool, job: TrainingJob, start: NewModel | FittedModel, settings: Settings
) -> tuple[FittedModel, int] | None:
    """None if one worker does better: it is alone, or the input is small or fits in memory."""
    if pool.n_shards == 1:
        return None
    request = _read_request(job, start, pool.run)
    is_matrix = pool.submit(holds_matrix, files=job.data.source, request=request)
    found = plan_splits(pool, job.data.source, request)
    # The warm start need not wait for the other splits, unless it may be any of the rows.
    splits = list(found) if settings.shuffle is True else shards.take_rows(found, 2 * WARM_ROWS)
    if sum(split.rows for split in splits) <= 2 * WARM_ROWS:
        return None
    if is_matrix.result():  # whose width any row may set
        splits += found
        known = start.spec.featurizer if isinstance(start, FittedModel) else None
        job = replace(job, data=replace(job.data, shape=sharded_shape(pool, splits, known)))
        start = with_room(job, start)[1] if isinstance(start, FittedModel) else start
    identities = _identify_files(pool, job)
    first, unlearned = _submit_start(pool, job, start, shards.shuffled(splits, settings, 0))
    later = list(found)
    executor = ShardedExecutor(pool, job, first, splits + later, unlearned + later)
    del first  # so that the workers can free the first state
    rows, spec = sum(split.rows for split in executor.splits), executor.spec
    if wants_bayes_fit(job, spec, executor.is_new) and fits_in_memory(rows, spec.featurizer):
        return None
    _report_start(executor)
    observer = ShardedObserver(executor, start) if isinstance(start, FittedModel) else None
    Trainer(executor, job.reporter).run()

    log = executor.log
    log.negative_rate = job.run.negative_rate
    log.levels = []  # those of one learner say nothing of a merged model
    log.end_run(list(itertools.chain(*gather(identities))), executor.passed_over)
    model = pool.submit(stages.final_model, executor.state, executor.sketch, log=log).result()
    if observer:
        observer.judge(model)
    return model, executor.rows


def _read_request(job: TrainingJob, start: NewModel | FittedModel, run: RunOptions) -> ReadRequest:
    if isinstance(start, FittedModel):
        return start.spec.featurizer.read_request(run)
    columns = job.data.label_column, start.settings.weight_column, start.settings.impressions_column
    return ReadRequest(run, [name for name in columns if name is not None])


def _identify_files(pool: WorkerPool, job: TrainingJob) -> list[Future]:
    files = job.data.source
    step = len(files) // pool.n_shards + 1
    groups = (files[at : at + step] for at in range(0, len(files), step))
    return [pool.submit(fingerprints.identities, files=group) for group in groups]


def _submit_start(
    pool: WorkerPool, job: TrainingJob, start: NewModel | FittedModel, splits: list[Split]
) -> tuple[Future, list[Split]]:
    """The task that makes the first state, and the splits that it leaves to learn."""
    if isinstance(start, FittedModel):
        return pool.submit(stages.reopen, model=start), splits
    head, rest = shards.split_head(splits, WARM_ROWS)
    own = TrainingJob(
        replace(job.data, source=shards.joined(head).files), pool.run, BufferedReporter()
    )
    return pool.submit(stages.warm_start, job=own, new=start, priority=1), rest


def _report_start(executor: ShardedExecutor) -> None:
    spec, reporter = executor.spec, executor.reporter
    if executor.is_new:
        for line in spec.featurizer.summary():
            reporter.note(line)
        report_choices(spec, executor.log, reporter)
    elif spec.uses_solver:
        reporter.note(resume.GOES_ON_WITH_FTRL)


def _refuse_local_options(settings: Settings, run: RunOptions) -> None:
    for name, value, is_refused in (
        ("optimizer", settings.optimizer, settings.optimizer not in ("ftrl", "lbfgs")),
        ("batch_size", settings.batch_size, settings.batch_size != 1),
        ("half_life", settings.half_life, bool(settings.half_life)),
        ("checkpoint", run.checkpoint, bool(run.checkpoint)),
    ):
        if is_refused:
            raise OptionError(
                f"{spelled(name)} {value} does not work on a cluster; leave it or the scheduler out"
            )
