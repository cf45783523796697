import numpy as np
import pytest

from fastlogreg.features.batches.batch import Batch
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.optim.config import Hyperparams, LearnerConfig, Standardization
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.optimizers import Ftrl

SETTINGS = [Hyperparams(0.3, 0.2, 1.0), Hyperparams(0.05, 0.0, 0.0), Hyperparams(0.6, 0.1, 5.0)]


def plain_ftrl(slots, labels, rate, l1, l2):
    """The weights after each row. The rate and the penalties are by slot."""
    w, z, n = np.zeros((3, len(rate)))
    for row, label in zip(slots, labels, strict=True):
        g = np.zeros(len(rate))
        g[row] = 1 / (1 + np.exp(-w[row].sum())) - label
        z, n = z + g - (np.sqrt(n + g * g) - np.sqrt(n)) / rate * w, n + g * g
        w = -np.sign(z) * np.maximum(abs(z) - l1, 0) / ((1 + np.sqrt(n)) / rate + l2)
        yield w


@pytest.mark.parametrize(("dtype", "close"), [(np.float32, 1e-5), (np.float64, 1e-11)])
@pytest.mark.parametrize("settings", [SETTINGS[:1], SETTINGS])
@pytest.mark.parametrize("crosses", [(5, 19), (2, 21)])
def test_crosses_have_their_own_rate_and_penalties(crosses, settings, dtype, close):
    random, width, values = np.random.default_rng(0), 21, 3
    slots = random.integers(0, values, (150, width)) + values * np.arange(width)
    batch = Batch.of_width(slots.ravel(), width, np.empty((150, 0)))
    batch.labels = (random.random(150) < np.where(slots[:, 7] % 2, 0.8, 0.2)).astype(float)
    gains, no_intercept = np.ones(width), Standardization(*np.zeros((3, 1)))
    gains[slice(*crosses)] = 0.25
    gains = gains.repeat(values)
    config = LearnerConfig(
        LINEAR,
        LOGISTIC,
        Ftrl(),
        len(gains),
        no_intercept,
        dtype,
        crosses=np.array(crosses),
        cross_rate_scale=0.25,
    )
    learner = Learner(config, settings)
    plain = [
        plain_ftrl(slots, batch.labels, rate * gains, l1 / gains, l2 / gains)
        for rate, l1, l2 in settings
    ]
    for row, by_lane in enumerate(zip(*plain, strict=True)):
        learner.learn(batch[row : row + 1])
        ours = [learner.slot_weights(np.arange(len(gains)), lane) for lane in range(len(settings))]
        np.testing.assert_allclose(ours, by_lane, atol=close)
    assert all(weights[gains < 1].any() for weights in by_lane)
