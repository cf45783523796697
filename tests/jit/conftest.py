import pytest

from fastlogreg.jit import kernels


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """The cache knows the package's source, not that of kernels written in tests."""
    monkeypatch.setattr(kernels, "cache_folder", lambda: None)
