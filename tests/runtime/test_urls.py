import gzip
import http.server
import io
import ntpath
import os
import threading

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg.errors import DataError
from fastlogreg.io.paths import find_files
from fastlogreg.runtime import urls
from fastlogreg.runtime.outputs import check_outputs


def test_data_models_and_scores_in_a_bucket(bucket, clicks):
    rows = clicks(3000)
    bucket.put("log/day=2/a.csv", rows[:1000].to_csv(index=False))
    bucket.put("log/day=9/a.gz", gzip.compress(rows[1000:2000].to_csv(index=False).encode()))
    bucket.put("log/day=10/a b.parquet", rows[2000:].to_parquet(index=False))
    bucket.put("log/_SUCCESS", "not data")
    model = fastlogreg.LogisticRegression().fit(f"{bucket.url}/log", "click")
    assert np.array_equal(model.coef_, fastlogreg.LogisticRegression().fit(rows, "click").coef_)

    model.save(f"{bucket.url}/models/m")
    assert b"dummy-" not in bucket.get("models/m")
    loaded = fastlogreg.load(f"{bucket.url}/models/m")
    loaded.predict_to(f"{bucket.url}/log/day=*/", f"{bucket.url}/scores.csv.gz", keep="day")
    scores = pd.read_csv(io.BytesIO(gzip.decompress(bucket.get("scores.csv.gz"))))
    assert scores.day.unique().tolist() == [2, 9, 10]
    assert np.allclose(scores.probability, model.predict_proba(rows)[:, 1])


def test_the_command_line_leaves_only_its_output(bucket, clicks, cli):
    bucket.put("a.csv", clicks().to_csv(index=False))
    cli("train", f"{bucket.url}/a.csv", "--label", "click", "-o", f"{bucket.url}/m")
    assert bucket.files() == ["a.csv", "m"]


@pytest.mark.parametrize("url", ["id:hush@b/a", "id:hu/hush@b/a", "hush@b/a", "b/a?Signature=hush"])
def test_a_secret_in_a_url_is_refused_and_not_repeated(store, url):
    for use in find_files, lambda url: check_outputs({"the output": url}, {}), fastlogreg.load:
        with pytest.raises(DataError, match="cannot hold credentials") as caught:
            use(f"s3://{url}")
        assert "hush" not in str(caught.value)


def test_a_key_that_a_store_repeats_is_left_out(store):
    assert urls.cause(OSError("unknown\nkey dummy-key-id.")) == "unknown key ***"


def test_other_schemes_go_through_fsspec(clicks):
    fsspec = pytest.importorskip("fsspec")
    fsspec.filesystem("memory").pipe("/log/a.parquet", clicks().to_parquet())
    fastlogreg.LogisticRegression().fit("memory://log/", "click").save("memory://models/m")
    assert fastlogreg.load("memory://models/m").info()["rows"] == 2000
    with pytest.raises(DataError, match="nosuch:// needs fsspec"):
        find_files("nosuch://a/b")


BODY = bytes(range(256)) * 100


@pytest.fixture
def faults(store, monkeypatch):
    """A store of one object, whose next replies to GET are spoiled as this list says."""
    planned = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.reply(200, len(BODY), b"")

        def do_GET(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            status, kept = planned.pop() if planned else (206, None)
            body = BODY[first : last + 1][:kept]
            self.reply(status, len(body), body)

        def reply(self, status, size, body):
            self.send_response(status)
            self.send_header("Content-Length", str(size))
            self.send_header("ETag", '"one"')
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield planned
        server.shutdown()


@pytest.mark.parametrize("fault", [(503, 0), (206, 0), (206, 100)])
def test_failed_and_short_replies_are_asked_for_again(faults, fault):
    faults += [fault] * 4
    with find_files("s3://b/a")[0].open() as file:
        assert file.read() == BODY and not faults


def test_an_outage_ends_in_an_error_that_does_not_blame_credentials(faults, monkeypatch):
    monkeypatch.setattr(urls, "RETRY_SECONDS", 0.2)
    faults += [(206, 0)] * 1000
    with pytest.raises(DataError, match=r"read s3://b/a: the store's reply was cut short \(tried"):
        find_files("s3://b/a")[0].open().read()


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("file:///C:/my%20logs/a.csv", "C:/my logs/a.csv"),
        ("file:////server/share/a.csv", "//server/share/a.csv"),
        ("C://logs/a.csv", "C://logs/a.csv"),
        (r"\\?\C:\logs\day=1", r"\\?\C:\logs\day=1"),
    ],
)
def test_a_windows_drive_is_part_of_the_path(monkeypatch, given, path):
    with monkeypatch.context() as patch:
        patch.setattr(os, "path", ntpath)
        found = urls.plain(given)
    assert found == path and not urls.is_url(found)
