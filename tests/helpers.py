"""Plain functions and values that several test files share. Fixtures are in conftest files."""

import sys

import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.jit import for_range, traced_kernel
from fastlogreg.optim.step_state import StepState

FIXED = {"learning_rate": 0.1, "epochs": 1, "bits": 18}
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory accounting")


def same(left, right):
    return (left.coef_ == right.coef_).all() and left.intercept_ == right.intercept_


def loss(model, test):
    return model.evaluate(test)["log_loss"]


def in_lanes(formula, name, *arrays):
    @traced_kernel(variant=name)
    def apply(out, *inputs):
        for at in for_range(0, out.size, 8):
            out.store(at, formula(*(each.load(at, 8) for each in inputs)))

    out = np.empty_like(formula(*arrays))
    apply(out, *arrays)
    return out


def fitted_weights(source, **options):
    model = LogisticRegression(bits=14, epochs=1, **options).fit(source, "click")
    assert np.count_nonzero(model.coef_) > 2
    return np.append(model.coef_, model.intercept_).tobytes()


def cross_gain(model):
    return model.model_.learner.step_state[StepState.CROSS_RATE_SCALE]
