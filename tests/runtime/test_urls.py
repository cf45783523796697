import gzip
import io

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg.errors import DataError
from fastlogreg.io.paths import find_files
from fastlogreg.runtime import urls
from fastlogreg.runtime.outputs import check_output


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
    for use in find_files, check_output, fastlogreg.load:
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
