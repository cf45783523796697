"""Plain functions and values that several test files share. Fixtures are in conftest files."""

import numpy as np

from fastlogreg import LogisticRegression
from fastlogreg.jit import kernel, steps, traced

FIXED = {"learning_rate": 0.1, "epochs": 1, "bits": 18}


def same(left, right):
    return (left.coef_ == right.coef_).all() and left.intercept_ == right.intercept_


def loss(model, test):
    return model.evaluate(test)["log_loss"]


def in_lanes(formula, name, *arrays):
    @traced()
    def apply(out, *inputs):
        for at in steps(0, out.size, 8):
            out.store(at, formula(*(each.load(at, 8) for each in inputs)))

    def run(*arguments):
        apply(*arguments)

    out = np.empty_like(formula(*arrays))
    kernel(run, name)(out, *arrays)
    return out


def fitted_weights(source, **options):
    model = LogisticRegression(bits=14, epochs=1, **options).fit(source, "click")
    assert np.count_nonzero(model.coef_) > 2
    return np.append(model.coef_, model.intercept_).tobytes()
