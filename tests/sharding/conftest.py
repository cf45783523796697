"""Real servers, all on 127.0.0.1, with dummy credentials and no look-up of instance metadata."""

import logging

import pytest


@pytest.fixture(scope="package")
def client(store):
    """Two worker processes, which inherit the store's environment."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture
def shares(client, monkeypatch):
    """Sets the number of shares, and makes a short log worth sharing."""
    import dask

    monkeypatch.setattr("fastlogreg.sharding.training.WARM_ROWS", 2000)
    return lambda count: monkeypatch.setitem(dask.config.config, "fastlogreg", {"shares": count})


@pytest.fixture(scope="package")
def log(clicks, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    clicks(40_000).to_csv(path, index=False)
    return path
