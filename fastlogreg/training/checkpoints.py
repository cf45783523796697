"""Saving a run at intervals, so that it can go on after a kill."""

import contextlib
import os
import time
from collections.abc import Collection

from fastlogreg.errors import DataError
from fastlogreg.io.paths import File
from fastlogreg.persistence import model_file
from fastlogreg.runtime import urls, versions
from fastlogreg.runtime.outputs import Place, remove
from fastlogreg.state.log import Progress
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.loaders.pipeline import InputPipeline


class Checkpointer:
    """Writes the state to the run's `checkpoint` path every `checkpoint_seconds`."""

    def __init__(self, state: TrainState, pipeline: InputPipeline) -> None:
        self.state, self.pipeline = state, pipeline
        self.saved_at = time.monotonic()

    def save_if_due(self, progress: Progress) -> None:
        """Save the run as far as `progress`, if enough time has passed."""
        run = self.pipeline.run
        if run.checkpoint and time.monotonic() - self.saved_at >= run.checkpoint_seconds:
            self.pipeline.sketching.result()
            check_replaceable(run.checkpoint)
            model_file.save(self.state.to_model(self.pipeline.threads, progress), run.checkpoint)
            self.saved_at = time.monotonic()


def check_replaceable(path: Place) -> None:
    """Refuse to put a checkpoint in the place of any other file that holds something."""
    if (file := stored_file(path)) and not model_file.read_progress(file):
        raise DataError(
            f"{file.name} is not a checkpoint, so none may replace it; "
            "give --checkpoint (checkpoint) another path"
        )


def remove_own(path: Place, job_ids: Collection[str | None]) -> None:
    """Remove a checkpoint if one of these jobs wrote it. Overlapping jobs may share its path."""
    with contextlib.suppress(FileNotFoundError):
        progress = (file := stored_file(path)) and model_file.read_progress(file)
        if progress and (progress.origin and progress.origin.job_id) in job_ids:
            remove(path)


def stored_file(path: Place) -> File | None:
    """The file at exactly this path or URL, unless it is absent, empty or a device."""
    path = urls.plain(path)
    version = versions.version_of(path) if urls.is_url(path) or os.path.isfile(path) else None
    return File(path, version.size) if version and version.size else None
