"""Saving a run at intervals, so that it can go on after a kill."""

import time

from fastlogreg.persistence import model_file
from fastlogreg.state.log import Progress
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.pipeline import InputPipeline


class Checkpointer:
    """Writes the state to the run's `checkpoint` path every `checkpoint_seconds`."""

    def __init__(self, state: TrainState, pipeline: InputPipeline) -> None:
        self.state, self.pipeline = state, pipeline
        self.saved_at = time.monotonic()

    def save_if_due(self, progress: Progress) -> None:
        run = self.pipeline.run
        if run.checkpoint and time.monotonic() - self.saved_at >= run.checkpoint_seconds:
            self.pipeline.sketching.result()
            model_file.save(self.state.to_model(self.pipeline.threads, progress), run.checkpoint)
            self.saved_at = time.monotonic()
