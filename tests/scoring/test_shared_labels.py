import numpy as np
import pytest
from sklearn.metrics import log_loss

from fastlogreg import LogisticRegression, compare


@pytest.mark.parametrize("step", [1, -1])
def test_a_model_that_lacks_a_class_has_scikit_learns_clipped_loss(clicks, step):
    rows = clicks(600)
    y = np.array(["d", "a", "c", "b"])[2 * rows.pop("click") + rows.pop("mobile")]
    lacking = LogisticRegression(bits=12).fit(rows[y != "b"], y[y != "b"])
    whole = LogisticRegression(bits=12, ignore="user").fit(rows, y)
    with pytest.warns(UserWarning, match="model lacks 1 of the classes"):
        result = compare(*[lacking, whole][::step], rows, y)
    own, other = [result["old"], result["new"]][::step]
    assert other == whole.evaluate(rows, y)
    p = np.insert(lacking.predict_proba(rows), 1, 0, axis=1)
    assert own["log_loss"] == pytest.approx(log_loss(y, p))
    assert result["difference"] == pytest.approx(step * (other["log_loss"] - own["log_loss"]))
