import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.jobs.scoring.predicting import margins
from fastlogreg.model import file
from fastlogreg.options import Run
from fastlogreg.system.voice import Voice


def test_a_model_for_scoring_scores_and_warns_alike_without_its_file(clicks):
    fitted, frame = LogisticRegression(epochs=1).fit(clicks(), "click"), clicks().assign(site="new")
    whole = file.from_bytes(file.to_bytes(fitted.model_))
    light, scores = whole.for_scoring(), []
    for model in whole, light:
        with pytest.warns(UserWarning, match="'site' is all but wholly unseen"):
            scores.append(margins(model, frame, Run(), Voice()))
    assert (scores[0] == scores[1]).all()
    parts = [*vars(light).values(), *vars(light.tally).values(), *light.tally.names]
    assert all(part.base is None for part in parts if isinstance(part, np.ndarray))
