import numpy as np
import pytest

from fastlogreg import LogisticRegression, OptionError
from fastlogreg.persistence import model_file


def test_other_labels_are_not_kept_and_class_weights_must_name_one(clicks):
    frame = clicks(300)
    frame["click"] = np.where(frame.click, "click", [f"secret{row}" for row in range(300)])
    model = LogisticRegression(positive="click").fit(frame, "click")
    assert b"secret" not in model_file.to_bytes(model.model_)
    assert model.score(frame) == (model.predict(frame) == (frame.click == "click")).mean()
    with pytest.raises(OptionError, match="'clik', which is not one"):
        model.set_params(class_weight={"clik": 5}).fit(frame, "click")
