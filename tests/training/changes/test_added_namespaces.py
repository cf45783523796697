import numpy as np
import pytest

from fastlogreg import LogisticRegression, OptionError
from tests.helpers import unlearned

LINES = {
    "s": ("{y} |u u{user}", " |s k{kind} x:{amount:.2f}"),
    "(default)": ("{y} |u u{user}", " | k{kind} x:{amount:.2f}"),
    "1": ("{y} 0:{user}:1", " 1:{kind}:1 1:9:{amount:.2f}"),
}


@pytest.mark.parametrize(("name", "most"), [*((name, 10) for name in LINES), ("s", 50)])
def test_a_namespace_takes_its_weights_to_its_own_column(name, most, tmp_path):
    random, (first, later) = np.random.default_rng(0), LINES[name]
    for file, line in ("1.txt", first), ("2.txt", first + later):
        users, kinds, amounts = random.integers([9, 4, most], size=(2000, 3)).T
        labels = np.where(random.logistic(size=2000) < kinds - 2 + amounts / most, 1, -1)
        rows = zip(labels, users, kinds, amounts, strict=True)
        text = (line.format(y=y, user=u, kind=k, amount=a) + "\n" for y, u, k, a in rows)
        (tmp_path / file).write_text("".join(text))
    model = LogisticRegression().fit(tmp_path / "1.txt").partial_fit(day := tmp_path / "2.txt")
    before, weights = model.decision_function(day), model.info()["nonzero_weights"]
    with pytest.raises(OptionError, match="--add-column first"):
        model.set_params(ignore=[name]).partial_fit(day, change=True)
    unlearned(model.set_params(ignore=None), day, add_columns=[name])
    jumps = model.decision_function(day) - before
    assert abs(jumps if most == 10 else jumps.mean()).max() < 1e-4  # it was clipped at 10
    assert model.info()["nonzero_weights"] == weights
    assert "(other)" not in set(model.partial_fit(day).top_features(None).column)
