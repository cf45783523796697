"""Scoring and evaluating on a cluster: each share as one machine would do it."""

import copy
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastlogreg.distributed import worker
from fastlogreg.distributed.connection import Cluster, Future, connected, in_turn
from fastlogreg.distributed.splits import files_of, plan_splits
from fastlogreg.distributed.worker import BufferedReporter
from fastlogreg.errors import DataError, OptionError, no_rows
from fastlogreg.features.examples import Data
from fastlogreg.features.table_featurizer import open_table, request_for
from fastlogreg.io.paths import File
from fastlogreg.io.writers import column_types
from fastlogreg.models.model import Model
from fastlogreg.options import RunOptions
from fastlogreg.runtime import urls
from fastlogreg.runtime.outputs import Place, check_output, replacing
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring import evaluation, prediction
from fastlogreg.scoring.evaluation import Evaluation
from fastlogreg.training.sharded import shards

MARKER = "_SUCCESS"
FORMAT = re.compile(r"\.(parquet|pq|[ct]sv(\.gz|\.zst)?)$", re.IGNORECASE)


class Evaluated(NamedTuple):
    evaluation: Evaluation | None
    minutes: BufferedReporter


def predict_to(
    model: Model,
    source: Any,
    output: Place | None,
    keep: Sequence[str],
    run: RunOptions,
    reporter: Reporter,
) -> int:
    """`output` becomes a folder of parts, whose names sort in the order of the input."""
    if output is None:
        raise OptionError("on a cluster the scores go to a folder; name it with -o")
    files = files_of(Data(source))
    folder = urls.plain(output).rstrip("/")
    folder = folder if urls.is_url(folder) else os.path.abspath(folder)
    named_format = FORMAT.search(folder)
    ending = named_format[0] if named_format else ".csv"
    with connected(run) as cluster:
        shared, dealt = _start(cluster, model, files)
        types = cluster.submit(kept_types, shared, files=files, keep=keep, run=cluster.run).result()
        _make_folder(folder)
        submit = functools.partial(cluster.submit, score, shared, run=cluster.run, types=types)
        parts = [
            submit(files=shard.files, output=f"{folder}/part-{at:05}{ending}", keep=keep, seat=at)
            for at, shard in enumerate(dealt)
        ]
        results = in_turn(parts)
    if sum(name.startswith("part-") for name in _listing(folder)) != len(dealt):
        raise DataError(f"the workers' parts are not in {folder}; write to storage that all share")
    with replacing(f"{folder}/{MARKER}"):
        worker.pass_on([minutes for _, minutes in results], reporter)
    return sum(rows for rows, _ in results)


def evaluate(
    models: Sequence[Model], data: Data, run: RunOptions, reporter: Reporter, **options: Any
) -> list[Evaluation]:
    [model] = models
    files = files_of(data)
    with connected(run) as cluster:
        shared, dealt = _start(cluster, model, files)
        parts = cluster.for_shares(measure, dealt, shared, label=data.y, **options)
        total = cluster.tree(add_evaluations, parts)
        worker.pass_on(cluster.fetch(parts, "minutes"), reporter)
        result = total.result().evaluation
        if result is None:
            raise no_rows(files[0].name)
    return [result]


def _start(cluster: Cluster, model: Model, files: list[File]) -> tuple[Future, list[shards.Shard]]:
    splits = plan_splits(cluster, files, request_for(model.spec, cluster.run))
    return cluster.put(model.for_scoring()), shards.deal(splits, cluster.shares)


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
        check_output(folder)
        os.mkdir(folder)
    check_output(f"{folder}/{MARKER}")


def kept_types(model: Model, files: list[File], keep: Sequence[str], run: RunOptions) -> list[Any]:
    with open_table(files, model.spec, run, BufferedReporter()) as table:
        return column_types(table, [table.header.spelling(name) for name in keep])


def score(model: Model, files: list[File], **options: Any) -> tuple[int, BufferedReporter]:
    minutes = BufferedReporter()
    return prediction.predict_to(replace(model), files, reporter=minutes, **options), minutes


def measure(model: Model, shard: shards.Shard, label: str | None, **options: Any) -> Evaluated:
    data = Data(shard.files, label)
    result, minutes = None, BufferedReporter()
    with minutes.allowing_no_rows():
        [result] = evaluation.evaluate([replace(model)], data, reporter=minutes, **options)
    return Evaluated(result, minutes)


def add_evaluations(*parts: Evaluated) -> Evaluated:
    found = [part.evaluation for part in parts if part.evaluation]
    if not found:
        return parts[0]
    total = copy.deepcopy(found[0])
    for other in found[1:]:
        total.merge(other)
    evaluation.check_slices(len(total.slices), total.by)
    return Evaluated(total, BufferedReporter())
