import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastlogreg import DataError, LogisticRegression


def test_an_array_with_text_is_a_table(clicks):
    X = clicks(600)
    y = X.pop("click")
    scale = make_column_transformer((StandardScaler(), ["price"]), remainder="passthrough")
    pipeline = make_pipeline(scale, LogisticRegression(bits=14)).fit(X, y)
    cells, model = scale.transform(X), pipeline[-1]
    assert cells.dtype == object and model.n_features_in_ == 5
    assert model.column_importance().column[0] == "1" and pipeline.score(X, y) > 0.7
    assert (model.predict_proba(cells.tolist()) == pipeline.predict_proba(X)).all()
    assert model.predict_proba_one(cells[0]) == pytest.approx(pipeline.predict_proba(X)[0, 1])
    validated = LogisticRegression(bits=14).fit(cells, y, validation=(cells, y))
    assert validated.validation_history_
    with pytest.raises(DataError, match="X has 4 features, but LogisticRegression is expecting 5"):
        model.predict(cells[:, 1:])


def test_a_frames_values_are_scored_by_position(clicks):
    X = clicks(200)
    model = LogisticRegression(bits=14).fit(X, X.pop("click"))
    assert (model.predict_proba(X.to_numpy()) == model.predict_proba(X)).all()


def test_objects_that_are_numbers_stay_a_matrix(matrix):
    X, y = matrix
    assert LogisticRegression().fit(X.astype(object), y).coef_.shape == (1, 6)


def test_one_row_may_be_a_frame_or_a_series(clicks):
    rows = clicks(600).assign(time=np.datetime64("2026-01-01") + np.arange(600).astype("m8[h]"))
    model = LogisticRegression(bits=14).fit(rows, "click")
    row = rows.iloc[3].to_dict()
    for given in rows[3:4], rows.iloc[3], pl.from_pandas(rows[3:4]):
        assert model.explain(given).equals(model.explain(row))
        assert model.predict_proba_one(given) == model.predict_proba_one(row)
    with pytest.raises(DataError, match="expected one row, but the table has 2"):
        model.explain(rows[:2])
