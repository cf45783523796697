"""Scoring and evaluating in shards, each as one machine would do it."""

import copy
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from fastlogreg.errors import DataError, OptionError, no_rows
from fastlogreg.features.data import Data, Source
from fastlogreg.io.paths import File
from fastlogreg.io.writers import column_types
from fastlogreg.options import RunOptions
from fastlogreg.runtime import urls
from fastlogreg.runtime.outputs import Place, check_outputs, replacing
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring import evaluation, prediction
from fastlogreg.scoring.evaluation import Evaluation, EvaluationOptions
from fastlogreg.scoring.prediction import OutputColumns
from fastlogreg.sharding.messages import BufferedReporter, replay
from fastlogreg.sharding.pool import Connect, Future, WorkerPool, gather
from fastlogreg.sharding.shards import Shard, make_shards
from fastlogreg.sharding.splits import files_of, plan_splits
from fastlogreg.state.fitted import FittedModel

MARKER = "_SUCCESS"
FORMAT = re.compile(r"\.(parquet|pq|[ct]sv(\.gz|\.zst)?)$", re.IGNORECASE)


class ShardEvaluation(NamedTuple):
    """The metrics of some shards, unless they have no rows."""

    evaluation: Evaluation | None
    messages: BufferedReporter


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
        shared, shards = _start(pool, model, files)
        kept = pool.submit(_kept_types, shared, files=files, keep=columns.keep, run=pool.run)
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


def evaluate(
    model: FittedModel,
    data: Data,
    run: RunOptions,
    reporter: Reporter,
    options: EvaluationOptions,
    connect: Connect,
) -> Evaluation:
    """Measure a model, by adding up the sums of the shards."""
    files = files_of(data)
    with connect(run) as pool:
        shared, shards = _start(pool, model, files)
        parts = pool.map_shards(_measure, shards, shared, label=data.y, options=options)
        total = pool.reduce(_add_evaluations, parts)
        replay(pool.fetch(parts, "messages"), reporter)
        if (result := total.result().evaluation) is None:
            raise no_rows(files[0].name)
    return result


def _start(pool: WorkerPool, model: FittedModel, files: list[File]) -> tuple[Future, list[Shard]]:
    splits = plan_splits(pool, files, model.spec.featurizer.as_table().read_request(pool.run))
    return pool.put(model.for_scoring()), make_shards(splits, pool.n_shards)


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
    model: FittedModel, files: list[File], keep: Sequence[str], run: RunOptions
) -> list[pa.DataType | None]:
    with model.spec.featurizer.as_table().open(files, run, BufferedReporter()) as table:
        return column_types(table, [table.header.spelling(name) for name in keep])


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
    model: FittedModel, shard: Shard, label: str | None, run: RunOptions, options: EvaluationOptions
) -> ShardEvaluation:
    data, result, messages = Data(shard.files, label), None, BufferedReporter()
    with messages.allowing_no_rows():
        [result] = evaluation.evaluate([replace(model)], data, run, messages, options)
    return ShardEvaluation(result, messages)


def _add_evaluations(*parts: ShardEvaluation) -> ShardEvaluation:
    found = [part.evaluation for part in parts if part.evaluation]
    if not found:
        return parts[0]
    total = copy.deepcopy(found[0])
    for other in found[1:]:
        total.merge(other)
    return ShardEvaluation(total, BufferedReporter())
