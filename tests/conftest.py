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
