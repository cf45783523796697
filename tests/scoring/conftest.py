import pytest

from fastlogreg import LogisticRegression


@pytest.fixture(scope="module")
def model(clicks):
    return LogisticRegression().fit(clicks(), "click")


@pytest.fixture
def short_runs(monkeypatch):
    """Makes a few hundred rows too many to sort in memory."""
    for name, rows in ("RUN_ROWS", 256), ("EXACT_ROWS", 128), ("INDEX_STEP", 8):
        monkeypatch.setattr(f"fastlogreg.scoring.sorted_sums.{name}", rows)
