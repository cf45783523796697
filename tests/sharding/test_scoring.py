import io
import os

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg.errors import DataError


@pytest.fixture(scope="module")
def model(clicks):
    return fastlogreg.LogisticRegression(bits=16).fit(clicks(), "click")


@pytest.mark.parametrize(
    "note", ["plain", 'a "b"\n1,2,3,4,5,6,7\n', "\n" * 40, '""\n"', "x\n" * 9000 + "x"]
)
def test_parts_hold_every_row_in_order(client, shares, model, clicks, tmp_path, note):
    shares(7)
    rows = clicks(3000).assign(note=[note if row % 250 == 0 else "" for row in range(3000)])
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    out = tmp_path / "out.parquet"
    assert model.predict_to(path, out, "note", scheduler=client) == 3000
    marker, *parts = sorted(os.listdir(out))
    assert marker == "_SUCCESS" and len(parts) > (2 if "x" in note or "a" in note else 0)
    scores = pd.concat(pd.read_parquet(out / part) for part in parts)
    assert scores.note.tolist() == rows.note.tolist()
    assert np.array_equal(scores.probability, model.predict_proba(rows)[:, 1])


def test_parts_agree_on_types_in_a_bucket(client, bucket, model, clicks):
    for name, kind in ("a", "int32"), ("b", "int64"):
        bucket.put(f"in/{name}", clicks(100).astype({"user": kind}).to_parquet())
    model.predict_to(f"{bucket.url}/in", f"{bucket.url}/out.parquet", "user", scheduler=client)
    marker, *parts = bucket.files()[2:]
    assert marker == "out.parquet/_SUCCESS"
    kinds = [pd.read_parquet(io.BytesIO(bucket.get(part))).user.dtype for part in parts]
    assert kinds == ["int64", "int64"]


def test_a_failed_run_is_not_marked_and_old_files_are_kept(client, model, log, tmp_path):
    (path := tmp_path / "bad.csv").write_text(log.read_text() + "short,row\n")
    with pytest.raises(DataError, match="line 40002: expected 6 fields"):
        model.predict_to(path, tmp_path / "out", scheduler=client)
    assert os.listdir(tmp_path / "out") == ["part-00000.csv"]
    for output, problem in (tmp_path / "out", "not empty"), (path, "it is a file"):
        with pytest.raises(DataError, match=problem):
            model.predict_to(log, output, scheduler=client)


def test_metrics_merge(client, shares, model, log):
    shares(6)
    ours, home = (model.evaluate(log, by="site", scheduler=on) for on in (client, None))
    for own, theirs in zip(ours.pop("slices"), home.pop("slices"), strict=True):
        assert own.pop("value") == theirs.pop("value")
        assert own == pytest.approx(theirs, rel=1e-12)
    assert ours.pop("by") == home.pop("by")
    assert ours == pytest.approx(home, rel=1e-12)


def test_groups_and_differences_merge(client, shares, model, clicks, log, monkeypatch):
    shares(2)
    monkeypatch.setattr("fastlogreg.sharding.scoring.RANKED_SHARD_ROWS", 5000)
    old = fastlogreg.LogisticRegression(bits=16, ignore="price").fit(clicks(), "click")
    options = {"by": ["mobile", "site"], "group": "user", "fixed": {"visits": 2}}
    ours, home = (
        fastlogreg.compare(old, model, log, scheduler=on, **options) for on in (client, None)
    )
    for name in "old", "new":
        del ours[name]["slices"], home[name]["slices"]
    tables = (pd.json_normalize([each, *each.pop("slices")]) for each in (ours, home))
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)
    assert ours["verdict"] == "better" and ours["new"]["group_auc"] > 0.6


def test_many_classes(client, shares, clicks, log, tmp_path):
    shares(3)
    model = fastlogreg.LogisticRegression(bits=12, multiclass=True, epochs=1).fit(log, "site")
    with pytest.warns(UserWarning, match="has learned"):
        ours, home = (model.evaluate(log, by="mobile", scheduler=on) for on in (client, None))
    tables = (pd.DataFrame([r, *r.pop("classes"), *r.pop("slices")]) for r in (ours, home))
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)
    for on, name in (client, "parts.parquet"), (None, "whole.parquet"):
        model.predict_to(log, tmp_path / name, top=2, scheduler=on)
    assert pd.read_parquet(tmp_path / "parts.parquet").equals(pd.read_parquet(tmp_path / name))


def test_a_share_with_no_rows_is_no_error(client, shares, model, clicks, tmp_path):
    shares(4)
    (tmp_path / "a.csv").write_text(clicks(100).to_csv(index=False) + ",,,,,\n" * 9000)
    (tmp_path / "b.csv").touch()
    assert model.evaluate(tmp_path, scheduler=client)["rows"] == 100
