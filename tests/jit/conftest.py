import pytest

from fastlogreg.jit import compiling


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """The cache knows the package's source, not that of kernels written in tests."""
    monkeypatch.setattr(compiling, "cache_folder", lambda: None)
