"""The file that a command resumes: a finished model, or a checkpoint that started from one."""

import os
import uuid
from dataclasses import replace
from typing import NamedTuple

from fastlogreg.errors import DataError
from fastlogreg.io.paths import File, find_file
from fastlogreg.persistence import model_file
from fastlogreg.runtime import urls
from fastlogreg.runtime.outputs import Loaded, Place, as_loaded, same_file
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import RunOrigin
from fastlogreg.training import checkpoints


class ModelSource(NamedTuple):
    """A model to resume, with what keeps its run from undoing another job's."""

    model: FittedModel
    base: FittedModel | None  # that a checkpoint's run started from, if its file is as it was
    origin: RunOrigin  # for the checkpoints of the new job
    loaded: Loaded  # the file that the output may replace only as long as it is unchanged


def new_origin() -> RunOrigin:
    """The origin of a job that starts from no file."""
    return RunOrigin(uuid.uuid4().hex)


def open_source(path: Place, output: Place) -> ModelSource:
    """Load a model or a checkpoint. One that would undo a later run's `output` is an error."""
    file = find_file(path)
    loaded, model, origin = as_loaded(file.path), model_file.load(file.path), new_origin()
    if not model.log.unfinished:
        if file.size:
            whole = file.path if urls.is_url(file.path) else os.path.abspath(file.path)
            origin = RunOrigin(origin.job_id, whole, _fingerprint(file))
        return ModelSource(model, None, origin, loaded)
    first = model.log.unfinished.origin
    if not (first and first.model_path):
        return ModelSource(model, None, origin, loaded)
    origin = replace(first, job_id=origin.job_id)
    is_replaced = same_file(first.model_path, output)
    loaded = as_loaded(output) if is_replaced else loaded
    base = checkpoints.stored_file(first.model_path)
    if base and _fingerprint(base) == first.model_fingerprint:
        return ModelSource(model, model_file.load(base.path), origin, loaded)
    if base and is_replaced:
        name = urls.plain(output)
        raise DataError(
            f"{name} changed since the run in {file.name} loaded it, and finishing that run would "
            f"undo the change; run again with --resume {name}"
        )
    return ModelSource(model, None, origin, loaded)


def _fingerprint(file: File) -> str:
    """A digest of a model's file. It samples the end, which has the checksum of all of it."""
    return file.fingerprint(file.size or 0)
