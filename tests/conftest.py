import itertools
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
BUCKETS = itertools.count()

# No test, and no example in the docs, may send an s3:// URL beyond this machine.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    """The folder of real files, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the real data files are absent")
    return SHARED


@pytest.fixture
def cli(tmp_path):
    """Runs the command in `tmp_path`, and checks its exit status."""

    def run(*arguments, status=0, env=None, **keywords):
        done = subprocess.run(
            [sys.executable, "-m", "fastlogreg", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
            capture_output=True,
            timeout=300,
            **{"text": True} | keywords,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in str(done.stderr)
        return done

    return run


@pytest.fixture(scope="session")
def clicks():
    """Makes a synthetic click log with a column of each usual kind. All seeds share one truth."""

    def make(rows=2000, seed=0, intercept=-1.0):
        random = np.random.default_rng(seed)
        site, user = random.zipf(1.5, rows) % 40, random.zipf(1.2, rows) % 5000
        visits, price = random.geometric(0.2, rows), random.normal(50, 10, rows).round(2)
        mobile = random.random(rows) < 0.6
        margin = np.sin(site * 1.7) + 0.5 * np.cos(user * 2.3) + 0.3 * np.log(visits)
        margin += intercept + (price - 50) / 20 - 0.6 * mobile
        return pd.DataFrame(
            {
                "site": [f"site{n}.example" for n in site],
                "user": user + 100_000,
                "visits": np.where(random.random(rows) < 0.1, np.nan, visits),
                "price": price,
                "mobile": mobile,
                "click": (random.logistic(size=rows) < margin).astype(int),
            }
        )

    return make


@pytest.fixture
def hold_at_most(monkeypatch):
    """Limit the rows that training keeps in memory, to about so many of `clicks`."""

    def limit(rows):
        for name in "HEAD_ENTRIES", "MEMORY_ENTRIES":
            monkeypatch.setattr(f"fastlogreg.training.loaders.loader.{name}", rows * 8)

    return limit


@pytest.fixture
def all_are_large(monkeypatch, hold_at_most):
    hold_at_most(5000)
    monkeypatch.setattr("fastlogreg.training.loaders.caches.RUN_ENTRIES", 50_000)


@pytest.fixture
def matrix():
    random = np.random.default_rng(0)
    X = random.integers(-5, 6, (400, 6)).astype(float)
    return X, (X[:, 0] - X[:, 3] + random.logistic(size=400) > 0).astype(int)


@pytest.fixture(scope="session")
def store():
    """moto's S3 server on 127.0.0.1, with dummy credentials. Every s3:// URL leads to it."""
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
