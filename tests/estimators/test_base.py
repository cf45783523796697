import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import fastlogreg
from fastlogreg import DataError, LogisticRegression, OptionError


def test_no_intercept(matrix):
    model = LogisticRegression(fit_intercept=False).fit(matrix[0] + 3, matrix[1])
    assert model.intercept_ == 0 and model.decision_function(np.zeros((1, 6))) == 0


def test_pickle_and_file_keep_everything(clicks, tmp_path):
    frame, more = clicks(), clicks(seed=1)
    model = LogisticRegression(l1=0.5, crosses=[("site", "mobile")], bits=18).fit(frame, "click")
    model.save(tmp_path / "model")
    copies = pickle.loads(pickle.dumps(model)), fastlogreg.load(tmp_path / "model")
    model.partial_fit(more, "click")
    for copy in copies:
        assert (copy.partial_fit(more, "click").coef_ == model.coef_).all()
        pd.testing.assert_frame_equal(copy.top_features(), model.top_features())
    assert model.coef_.shape == (1, 2**18)


def test_misuse_is_named(matrix, clicks):
    with pytest.raises(NotFittedError):
        LogisticRegression().predict_proba_one({})
    with pytest.raises(OptionError, match="--bits must be a whole number"):
        LogisticRegression(bits=99).fit(*matrix)
    with pytest.raises(OptionError, match="needs a table"):
        LogisticRegression(ignore=["a"]).fit(*matrix)
    with pytest.raises(TypeError, match="unexpected option 'l1'"):
        LogisticRegression().fit(*matrix, l1=1)
    with pytest.raises(DataError, match="trained on a table"):
        LogisticRegression().fit(clicks(200), "click").predict(matrix[0])
    with pytest.raises(DataError, match="y has 199 values"):
        LogisticRegression().fit(clicks(200), clicks(199).click.to_numpy())


@pytest.mark.parametrize("level", [0, 2, np.True_])
def test_verbose_may_be_a_level(clicks, capsys, level):
    LogisticRegression(bits=12, verbose=level).fit(clicks(200), "click").predict(clicks(9))
    assert bool(capsys.readouterr().err) == bool(level)
