import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from fastlogreg import LogisticRegression, OptionError
from tests.helpers import same

FIXED = {"visits": 3, "mobile": True, "price": 41.125}


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("absent", [[], ["visits", "price"]])
def test_rows_score_as_if_they_had_the_value(model, clicks, tmp_path, form, absent):
    rows = clicks(200, seed=1)
    source = rows.drop(columns=absent)
    if form != "frame":
        getattr(source, f"to_{form}")(source := tmp_path / "rows", index=False)
    changed = rows.assign(**FIXED)
    assert (model.predict_proba(source, fixed=FIXED) == model.predict_proba(changed)).all()
    assert model.evaluate(source, fixed=FIXED) == model.evaluate(changed)


def test_kept_columns_and_slices_have_the_true_values(model, cli, clicks, tmp_path):
    (rows := clicks(200, seed=1)).to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "m")
    flags = "--set", "Mobile=true", "--set", "visits=3", "--keep", "mobile"
    scores = pd.read_csv(io.StringIO(cli("predict", "m", "rows.csv", *flags).stdout))
    expected = model.predict_proba(rows.assign(mobile=True, visits=3))[:, 1]
    np.testing.assert_allclose(scores.probability, expected, rtol=1e-8)
    assert scores.mobile.equals(rows.mobile)
    [desktop, _] = model.evaluate(rows, by="mobile", fixed={"mobile": True})["slices"]
    alone = model.evaluate(rows[~rows.mobile].assign(mobile=True))
    assert desktop["log_loss"] == pytest.approx(alone["log_loss"])


def test_a_model_of_one_column_needs_none(clicks, tmp_path):
    (rows := clicks(200))[["user"]].to_csv(path := tmp_path / "rows.csv", index=False)
    model = LogisticRegression(bits=12).fit(rows[["mobile", "click"]], "click")
    one = model.predict_proba_one({"mobile": True})
    assert model.predict_proba(path, fixed={"mobile": True})[:, 1] == pytest.approx([one] * 200)


def test_the_constructors_values_serve_every_score_but_not_training(model, clicks):
    rows, row = clicks(), {"site": "site1.example", "VISITS": 9}
    always = clone(model).set_params(fixed=FIXED).fit(rows, "click")
    assert same(always, model)
    assert (always.predict(rows) == model.predict(rows.assign(**FIXED))).all()
    changed = {"site": "site1.example"} | FIXED
    assert always.predict_proba_one(row) == model.predict_proba_one(changed)
    assert model.predict_proba_one(row, fixed=FIXED) == model.predict_proba_one(changed)
    assert model.explain(row, fixed=FIXED).equals(model.explain(changed))
    with pytest.raises(TypeError, match="unexpected option 'fixed'"):
        always.fit(rows, "click", fixed=FIXED)


@pytest.mark.parametrize("method", ["predict", "evaluate", "explain"])
def test_a_column_that_the_model_does_not_read_is_refused(model, clicks, method):
    with pytest.raises(OptionError, match="does not read 'visit'; did you mean 'visits'"):
        getattr(model, method)(clicks(1), fixed={"visit": 1})


def test_a_value_that_the_model_never_met_is_blamed_on_the_option(model, clicks):
    rows = clicks(100, seed=1)
    with pytest.warns(UserWarning) as caught:
        model.predict(rows, fixed={"site": "site1.exmaple", "price": None})
    assert [str(each.message) for each in caught] == [
        "--set (fixed): the model has not met this value of 'site'; check its spelling"
    ]
