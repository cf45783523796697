"""Real servers, all on 127.0.0.1, with dummy credentials and no look-up of instance metadata."""

import itertools
import logging
import os

import pytest

BUCKETS = itertools.count()


@pytest.fixture(scope="package")
def store():
    """moto's S3 server, and the environment that leads every s3:// URL to it."""
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "dummy-key-id",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
        server.stop()


class Bucket:
    def __init__(self, store):
        self.store, self.name = store, f"logs{next(BUCKETS)}"
        self.url = f"s3://{self.name}"
        store.create_bucket(Bucket=self.name)

    def put(self, key, body):
        self.store.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.store.get_object(Bucket=self.name, Key=key)["Body"].read()

    def files(self):
        listed = self.store.list_objects_v2(Bucket=self.name).get("Contents", [])
        return [entry["Key"] for entry in listed if not entry["Key"].endswith("/")]


@pytest.fixture
def bucket(store):
    return Bucket(store)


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

    monkeypatch.setattr("fastlogreg.cluster.training.WARM_ROWS", 2000)
    return lambda count: monkeypatch.setitem(dask.config.config, "fastlogreg", {"shares": count})


@pytest.fixture(scope="package")
def log(clicks, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    clicks(40_000).to_csv(path, index=False)
    return path
