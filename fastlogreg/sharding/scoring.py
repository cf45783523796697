"""Scoring and evaluating in shards, each as one machine would do it."""

import functools
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from fastlogreg.errors import DataError, OptionError, no_rows
from fastlogreg.features.batches.data import Data, Source
from fastlogreg.io.paths import File
from fastlogreg.io.splits import Split
from fastlogreg.io.writers import column_types
from fastlogreg.options import RunOptions
from fastlogreg.runtime import urls
from fastlogreg.runtime.outputs import Place, check_outputs, replacing
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring import prediction
from fastlogreg.scoring.comparison import Comparison
from fastlogreg.scoring.evaluation import Evaluation
from fastlogreg.scoring.score_columns import OutputColumns
from fastlogreg.scoring.scored_rows import ScoringJob
from fastlogreg.sharding.messages import BufferedReporter, replay
from fastlogreg.sharding.pool import Connect, WorkerPool, gather
from fastlogreg.sharding.shards import Shard, make_shards
from fastlogreg.sharding.splits import files_of, plan_splits
from fastlogreg.state.fitted import FittedModel

MARKER = "_SUCCESS"
FORMAT = re.compile(r"\.(parquet|pq|[ct]sv(\.gz|\.zst)?)$", re.IGNORECASE)
RANKED_SHARD_ROWS = 1 << 20

Measured = TypeVar("Measured", Evaluation, Comparison)
Measure = Callable[[Sequence[FittedModel], ScoringJob], Measured]


def predict_to(
    model: FittedModel,
    source: Source,
    output: Place | None,
    columns: OutputColumns,
    run: RunOptions,
    reporter: Reporter,
    connect: Connect,
) -> int:
    """Write the predictions to a folder of parts, whose names sort in the order of the input."""
    if output is None:
        raise OptionError("on a cluster the scores go to a folder; name it with -o")
    files = files_of(Data(source))
    folder = urls.plain(output).rstrip("/")
    folder = folder if urls.is_url(folder) else os.path.abspath(folder)
    named_format = FORMAT.search(folder)
    ending = named_format[0] if named_format else ".csv"
    with connect(run) as pool:
        shards = make_shards(_splits(pool, model, files), pool.n_shards)
        shared = pool.put(model.for_scoring())
        kept = pool.submit(_kept_types, shared, files=files, columns=columns, run=pool.run)
        types = kept.result()
        _make_folder(folder)
        submit = functools.partial(
            pool.submit, _score, shared, run=pool.run, columns=columns, types=types
        )
        parts = [
            submit(shard=shard, output=f"{folder}/part-{at:05}{ending}", worker_index=at)
            for at, shard in enumerate(shards)
        ]
        rows, messages = zip(*gather(parts), strict=True)
    if sum(name.startswith("part-") for name in _listing(folder)) != len(shards):
        raise DataError(f"the workers' parts are not in {folder}; write to storage that all share")
    with replacing(f"{folder}/{MARKER}"):
        replay(messages, reporter)
    return sum(rows)


def measure(
    task: Measure[Measured], models: Sequence[FittedModel], job: ScoringJob, connect: Connect
) -> Measured:
    """Evaluate or compare in shards, and merge their results here in the order of the input."""
    files, total, messages = files_of(job.data), None, []
    with connect(job.run) as pool:
        splits = _splits(pool, models[-1], files)
        # Slices and groups send back their rows' scores, so only a few small shards are under way.
        rows = sum(split.rows for split in splits) if job.options.by or job.options.group else 0
        shards = make_shards(splits, max(pool.n_shards, rows // RANKED_SHARD_ROWS))
        shared = pool.put([model.for_scoring() for model in models])
        own = replace(job, data=Data(None, job.data.y), run=pool.run, reporter=BufferedReporter())
        futures = (
            pool.submit(_measure, shared, measure=task, job=own, shard=shard, worker_index=at)
            for at, shard in enumerate(shards)
        )
        pending = deque(itertools.islice(futures, 2 * pool.n_shards))
        while pending:
            part, said = pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
            messages.append(said)
            if total is None:
                total = part
            elif part is not None:
                total.merge(part)
    replay(messages, job.reporter)
    if total is None:
        raise no_rows(files[0].name)
    return total


def _splits(pool: WorkerPool, model: FittedModel, files: list[File]) -> list[Split]:
    return list(plan_splits(pool, files, model.spec.featurizer.read_request(pool.run)))


def _listing(folder: str) -> list[str]:
    return list(urls.files_under(folder)) if urls.is_url(folder) else os.listdir(folder)


def _make_folder(folder: str) -> None:
    """Old parts among the new would be read as scores, and they are not ours to delete."""
    is_url = urls.is_url(folder)
    if urls.is_folder(folder):
        if _listing(folder):
            raise DataError(f"cannot write {folder}: it is not empty; remove it, or name another")
    elif urls.status(folder).is_file if is_url else os.path.lexists(folder):
        raise DataError(f"cannot write {folder}: it is a file, and a cluster writes a folder")
    elif not is_url:
        check_outputs({"the output": folder}, {})
        os.mkdir(folder)
    check_outputs({"the output": f"{folder}/{MARKER}"}, {})


def _kept_types(
    model: FittedModel, files: list[File], columns: OutputColumns, run: RunOptions
) -> list[pa.DataType | None]:
    with model.spec.featurizer.open(files, run, BufferedReporter()) as table:
        return column_types(table, prediction.kept_columns(table, columns))


def _score(
    model: FittedModel,
    shard: Shard,
    output: str,
    columns: OutputColumns,
    run: RunOptions,
    types: list[pa.DataType | None],
) -> tuple[int, BufferedReporter]:
    # A copy, so that the table of weights is not left on the model that the worker keeps.
    model, messages = replace(model), BufferedReporter()
    rows = prediction.predict_to(model, shard.files, output, columns, run, messages, types)
    return rows, messages


def _measure(
    models: list[FittedModel], measure: Measure[Measured], job: ScoringJob, shard: Shard
) -> tuple[Measured | None, BufferedReporter]:
    """The result is None if the shard has no rows."""
    result, messages = None, BufferedReporter()
    job = replace(job, data=replace(job.data, source=shard.files), reporter=messages)
    with messages.allowing_no_rows():
        result = measure([replace(model) for model in models], job)
    return result, messages
