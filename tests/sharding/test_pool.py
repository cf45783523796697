import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest

import fastlogreg
from fastlogreg.errors import FastlogregError, OptionError

pytest.importorskip("distributed")
dask = pytest.importorskip("dask")


def test_an_unreachable_scheduler(log):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "300ms"}):
        ours.bind(("127.0.0.1", 0))
        model = fastlogreg.LogisticRegression(scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
        with pytest.raises(FastlogregError, match=r"cannot reach a Dask scheduler at 127\.0\.0\.1"):
            model.fit(log, "click")


def test_a_worker_with_another_version(client, log):
    def pose_as(version):
        import fastlogreg

        fastlogreg.__version__ = version

    odd = list(client.nthreads())[:1]
    client.run(pose_as, "0.0.0", workers=odd)
    try:
        with pytest.raises(FastlogregError, match=f"worker at {odd[0]} has fastlogreg 0.0.0, but"):
            fastlogreg.LogisticRegression(scheduler=client).fit(log, "click")
    finally:
        client.run(pose_as, fastlogreg.__version__, workers=odd)


def test_what_cannot_run_on_a_cluster_says_so(client, log, clicks, cli, tmp_path):
    def fit(*arguments, **options):
        return fastlogreg.LogisticRegression(scheduler=client, **options).fit(*arguments)

    model = fastlogreg.LogisticRegression().fit(rows := clicks(), "click")
    for call, problem in [
        (lambda: fit(rows, "click"), "from memory"),
        (lambda: fit("-", "click"), "standard input"),
        (lambda: fit(log, np.zeros(40_000)), "must be columns"),
        (lambda: fit(log, "click", optimizer="adam"), "adam does not work on a cluster"),
        (lambda: fit(log, "click", half_life=9), "half-life"),
        (lambda: fit(log, "click", checkpoint=tmp_path / "c"), "checkpoint"),
        (lambda: fit(log, "click", class_weight="balanced"), "as numbers"),
        (lambda: model.evaluate(log, scheduler=8786), "an address or a blocking Client"),
        (lambda: model.predict_proba(log, scheduler=client), "only fit"),
        (lambda: model.select_features(5, scheduler=client), "only fit"),
        (lambda: fastlogreg.tune(log, "click", l1=[0, 1], scheduler=client), "only fit"),
    ]:
        with pytest.raises(OptionError, match=problem):
            call()
    done = cli("select", "m", "-o", "s", "--scheduler", client.scheduler.address, status=2)
    assert "run on a cluster; leave out --scheduler" in done.stderr


def test_an_estimator_with_a_client_still_scores_frames_and_pickles(client, log, clicks):
    model = fastlogreg.LogisticRegression(scheduler=client, bits=16, epochs=1).fit(log, "click")
    assert model.predict_proba(clicks(10)).shape == (10, 2)
    assert pickle.loads(pickle.dumps(model)).scheduler is None


def test_one_machine_imports_none_of_it():
    code = "import sys, fastlogreg.cli.commands, fastlogreg.estimators; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dask", "distributed", "fsspec", "fastlogreg.distributed"} & set(loaded)
