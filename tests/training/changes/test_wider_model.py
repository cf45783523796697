import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from fastlogreg import LogisticRegression, load


@pytest.fixture
def days(tmp_path):
    """On the second day, a feature past the first day's last one tells the label."""

    def write(value=1, late=70_000):
        random = np.random.default_rng(0)
        for name, top in ("1", 0), ("2", late):
            lines = (
                f"{label} {index}:{value} 10:1" + f" {top}:{value}" * bool(top and label) + "\n"
                for label, index in random.integers([0, 1], [2, 10], (500, 2))
            )
            (tmp_path / name).write_text("".join(lines))
        return tmp_path / "1", tmp_path / "2"

    return write


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (1, {}),
        (300, {}),
        (300, {"l2": 1}),
        (300, {"interactions": "fm"}),
        (1, {"multiclass": True}),
    ],
    ids=str,
)
def test_a_later_file_may_have_new_features(days, tmp_path, value, options):
    first, second = days(value)
    model = LogisticRegression(**options).partial_fit(first)
    model.partial_fit(second).save(tmp_path / "m")
    for each in model, load(tmp_path / "m").partial_fit(second):
        assert each.n_features_in_ == 70_000
        assert each.score(*load_svmlight_file(second)) > 0.95
    assert model.coef_[-1, -1] * value > 0.5


def test_it_grows_from_a_pipe_too(days, cli, tmp_path):
    first, second = days(late=12)
    LogisticRegression().fit(first).save(tmp_path / "m")
    done = cli("train", "-", "--resume", "m", "-o", "m", input=second.read_text())
    assert "grows from 10 features to 12" in done.stderr
    assert load(tmp_path / "m").coef_[0, 11] > 1


def test_a_model_of_a_matrix_keeps_its_width_and_says_so(days):
    first, second = days(late=12)
    model = LogisticRegression().fit(*load_svmlight_file(first))
    with pytest.warns(UserWarning, match="have 12 features, but a model of a matrix keeps its 10"):
        assert model.partial_fit(second, zero_based=False).n_features_in_ == 10
