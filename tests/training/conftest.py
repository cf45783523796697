import contextlib

import pytest

from fastlogreg.training.checkpoints import Checkpointer


@pytest.fixture
def killed(monkeypatch):
    """A run within this context dies at the first checkpoint whose epoch and rows pass a test."""
    save_if_due = Checkpointer.save_if_due

    @contextlib.contextmanager
    def when(is_fatal):
        def save_and_die(self, progress):
            save_if_due(self, progress)
            if is_fatal(progress.epoch, progress.rows):
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpointer, "save_if_due", save_and_die)
            yield

    return when
