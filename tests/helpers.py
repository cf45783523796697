"""Plain functions and values that several test files share. Fixtures are in conftest files."""

import sys

import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.jit import for_range, traced_kernel
from fastlogreg.optim.step_state import StepState
from fastlogreg.options import SETTINGS
from fastlogreg.training.resumed_model import with_changes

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


def planted_pair(rows, seed=0):
    """A click log in which user and item interact, and `site` has only a main effect."""
    users, items = np.random.default_rng(0).normal(size=(2, 40, 2))
    random = np.random.default_rng([seed, 1])
    user, item, site, hour = random.integers([40, 30, 8, 5], size=(rows, 4)).T
    margin = 1.2 * (users[user] * items[item]).sum(axis=1) + np.sin(site) - 0.5
    columns = {"user": user, "item": item, "site": site, "hour": hour}
    frame = pd.DataFrame({name: [f"{name}{n}" for n in own] for name, own in columns.items()})
    return frame.assign(click=(random.logistic(size=rows) < margin).astype(int))


def outcomes(rows, classes=4, seed=0):
    """A synthetic log whose label `kind` is a softmax of its columns. All seeds share one truth."""
    truth, random = np.random.default_rng(0), np.random.default_rng([seed, 2])
    site, user = random.integers(12, size=rows), random.zipf(1.3, rows) % 300
    price = random.normal(50, 10, rows).round(2)
    margins = truth.normal(size=(12, classes))[site] + truth.normal(size=(300, classes))[user] / 2
    margins += np.outer(price - 50, truth.normal(size=classes)) / 20
    kind = (margins + random.gumbel(size=margins.shape)).argmax(axis=1)
    columns = {"site": site, "user": user, "kind": kind}
    frame = pd.DataFrame({name: [f"{name}{n:02}" for n in own] for name, own in columns.items()})
    return frame.assign(price=price)


def unlearned(model, rows, y=None, **changes):
    """The estimator as `partial_fit` has it once it is changed, and before it learns a row."""
    job = model._job(rows, y, None, None, changes, model.model_.spec)
    changed = with_changes(job, model.model_, {name: getattr(model, name) for name in SETTINGS})
    return model.set_params(**vars(changed.spec.settings))._adopt(changed)
