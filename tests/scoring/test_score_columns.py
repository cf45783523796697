import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression, OptionError
from fastlogreg.scoring import score_columns


def written(model, rows, path, **options):
    model.predict_to(rows, path, keep="user", **options)
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


@pytest.mark.parametrize("classes", [[10, 2, 7], ["a,b", 'say "x"', "é"]], ids=["whole", "text"])
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_every_class_or_the_likeliest(clicks, tmp_path, classes, name):
    rows = clicks(400)
    y = np.array(classes)[rows.pop("click") + rows.pop("mobile")]
    model = LogisticRegression(bits=12, numeric="price").fit(rows, y)
    p, every = model.predict_proba(rows), written(model, rows, tmp_path / name)
    assert list(every) == ["user", "prediction", *(f"probability_{c}" for c in sorted(classes))]
    assert every.prediction.tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(every.iloc[:, 2:], p, rtol=1e-8)

    top = written(model, rows, tmp_path / name, top=2)
    assert list(top) == ["user", "class_1", "probability_1", "class_2", "probability_2"]
    assert top.class_2.tolist() == model.classes_[p.argsort()[:, 1]].tolist()
    np.testing.assert_allclose(top.iloc[:, 2::2], np.sort(p)[:, :0:-1], rtol=1e-8)
    assert written(model, rows, tmp_path / name, top=9).shape == (400, 7)

    broken = rows.assign(price=rows.price.astype(str).where(rows.index != 1, "free"))
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        for top in None, 2:
            scores = written(model, broken, tmp_path / name, top=top, on_bad_rows="skip")
            assert scores.iloc[1, 1:].isna().all() and scores.drop(1).notna().all(axis=None)
        assert model.predict(broken, on_bad_rows="skip")[1] is None
    rows[:0].to_csv(empty := tmp_path / "empty.csv", index=False)
    assert list(written(model, empty, tmp_path / name)) == list(every)
    assert model.predict_proba(empty).shape == (0, 3) and not len(model.predict(empty))


def test_many_classes_are_scored_a_few_rows_at_a_time(clicks, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.scoring.prediction.STEP_MARGINS", 4000)
    sizes, softmax = [], score_columns.class_probabilities
    monkeypatch.setattr(
        score_columns, "class_probabilities", lambda own: sizes.append(own.size) or softmax(own)
    )
    rows = clicks(1000)
    model = LogisticRegression(bits=12, multiclass=True, epochs=1).fit(rows, "site")
    scores = written(model, rows, tmp_path / "out.csv", top=1)
    assert scores.user.equals(rows.user) and (scores.class_1 == model.predict(rows)).all()
    assert max(sizes) <= 4000 < sum(sizes)


def test_top_needs_classes(model, clicks, tmp_path):
    with pytest.raises(OptionError, match="needs a multiclass model"):
        written(model, clicks(9), tmp_path / "out.csv", top=1)
