import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.options import RunOptions
from fastlogreg.persistence import model_file
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring.prediction import margins


def test_a_model_for_scoring_scores_and_warns_alike_without_its_file(clicks):
    fitted, frame = LogisticRegression(epochs=1).fit(clicks(), "click"), clicks().assign(site="new")
    whole = model_file.from_bytes(model_file.to_bytes(fitted.model_))
    light, scores = whole.for_scoring(), []
    for model in whole, light:
        with pytest.warns(UserWarning, match="'site' is all but wholly unseen"):
            scores.append(margins(model, frame, RunOptions(), Reporter()))
    assert (scores[0] == scores[1]).all()
    parts = [*vars(light).values(), *vars(light.counts).values(), *light.counts.names]
    assert all(part.base is None for part in parts if isinstance(part, np.ndarray))
