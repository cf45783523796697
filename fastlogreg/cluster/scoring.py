"""Scoring and evaluating on a cluster: each share as one machine would do it."""

import copy
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastlogreg.cluster import shares, worker
from fastlogreg.cluster.connection import Cluster, Future, connected, in_turn
from fastlogreg.cluster.survey import files_of, survey
from fastlogreg.cluster.worker import Minutes
from fastlogreg.errors import DataError, OptionError, no_rows
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.scoring import evaluating, predicting
from fastlogreg.jobs.scoring.evaluating import Evaluation
from fastlogreg.jobs.walking import open_table, request_for
from fastlogreg.model.model import Model
from fastlogreg.options import Run
from fastlogreg.sources.paths import File
from fastlogreg.system import urls
from fastlogreg.system.outputs import Place, check_output, replacing
from fastlogreg.system.voice import Voice

MARKER = "_SUCCESS"
FORMAT = re.compile(r"\.(parquet|pq|[ct]sv(\.gz|\.zst)?)$", re.IGNORECASE)


class Evaluated(NamedTuple):
    evaluation: Evaluation | None
    minutes: Minutes


def predict_to(
    model: Model, source: Any, output: Place | None, keep: Sequence[str], run: Run, voice: Voice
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
            submit(files=share.files, output=f"{folder}/part-{at:05}{ending}", keep=keep, seat=at)
            for at, share in enumerate(dealt)
        ]
        results = in_turn(parts)
    if sum(name.startswith("part-") for name in _listing(folder)) != len(dealt):
        raise DataError(f"the workers' parts are not in {folder}; write to storage that all share")
    with replacing(f"{folder}/{MARKER}"):
        worker.pass_on([minutes for _, minutes in results], voice)
    return sum(rows for rows, _ in results)


def evaluate(
    models: Sequence[Model], data: Data, run: Run, voice: Voice, **options: Any
) -> list[Evaluation]:
    [model] = models
    files = files_of(data)
    with connected(run) as cluster:
        shared, dealt = _start(cluster, model, files)
        parts = cluster.for_shares(measure, dealt, shared, label=data.y, **options)
        total = cluster.tree(add_evaluations, parts)
        worker.pass_on(cluster.fetch(parts, "minutes"), voice)
        evaluation = total.result().evaluation
        if evaluation is None:
            raise no_rows(files[0].name)
    return [evaluation]


def _start(cluster: Cluster, model: Model, files: list[File]) -> tuple[Future, list[shares.Share]]:
    units = survey(cluster, files, request_for(model.schema, cluster.run))
    return cluster.put(model.for_scoring()), shares.deal(units, cluster.shares)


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


def kept_types(model: Model, files: list[File], keep: Sequence[str], run: Run) -> list[Any]:
    with open_table(files, model.schema, run, Minutes()) as table:
        return table.types([table.header.spelling(name) for name in keep])


def score(model: Model, files: list[File], **options: Any) -> tuple[int, Minutes]:
    minutes = Minutes()
    return predicting.predict_to(replace(model), files, voice=minutes, **options), minutes


def measure(model: Model, share: shares.Share, label: str | None, **options: Any) -> Evaluated:
    data = Data(share.files, label)
    evaluation, minutes = None, Minutes()
    with minutes.allowing_no_rows():
        [evaluation] = evaluating.evaluate([replace(model)], data, voice=minutes, **options)
    return Evaluated(evaluation, minutes)


def add_evaluations(*parts: Evaluated) -> Evaluated:
    found = [part.evaluation for part in parts if part.evaluation]
    if not found:
        return parts[0]
    total = copy.deepcopy(found[0])
    for other in found[1:]:
        total.merge(other)
    evaluating.check_slices(len(total.slices), total.by)
    return Evaluated(total, Minutes())
