import warnings

import pytest

from fastlogreg import LogisticRegression, compare


def test_a_learned_file_is_known_under_another_name_and_once_it_has_grown(model, clicks, tmp_path):
    text = clicks(300).to_csv(index=False)
    (log := tmp_path / "log.csv").write_text(text)
    learner = LogisticRegression(bits=12).fit(log, "click")
    (copy := tmp_path / "copy.csv").write_text(text)
    log.write_text(text + clicks(9, seed=1).to_csv(index=False, header=False))
    for path in copy, log:
        with pytest.warns(UserWarning, match=f"the model has learned .*{path.name}"):
            learner.evaluate(path)
    with pytest.warns(UserWarning):
        [warning] = compare(model, learner, copy)["warnings"]
    assert warning.startswith("the new model has learned")
    copy.write_text(text.replace(",1\n", ",0\n", 1))
    with warnings.catch_warnings(action="error"):
        learner.evaluate(copy)
