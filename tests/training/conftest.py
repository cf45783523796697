import contextlib

import pytest

from fastlogreg.training.trainer import Course


@pytest.fixture
def killed(monkeypatch):
    """A run within this context dies at the first checkpoint whose epoch and rows pass a test."""
    save_if_due = Course._save_if_due

    @contextlib.contextmanager
    def when(is_fatal):
        def save_and_die(self, epoch, rows):
            save_if_due(self, epoch, rows)
            if is_fatal(epoch, rows):
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Course, "_save_if_due", save_and_die)
            yield

    return when
