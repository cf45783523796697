"""The two estimators, and the functions that make one."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from fastlogreg.dispatch import as_model
from fastlogreg.errors import OptionError
from fastlogreg.estimators.base import NOT_ON_A_CLUSTER, Estimator
from fastlogreg.features.labels import BinaryLabels
from fastlogreg.models.losses import LOGISTIC, LOSSES, SQUARED
from fastlogreg.options import TUNABLE, Settings
from fastlogreg.persistence import model_file
from fastlogreg.runtime.outputs import Place
from fastlogreg.scoring import one_row
from fastlogreg.training.new_model import NewModel, tune_model


class LogisticRegression(ClassifierMixin, Estimator):
    """Logistic regression on tables of any size, and on matrices. See docs/options.md.

    >>> rows = [{"site": "a", "click": 1}, {"site": "b", "click": 0}] * 50
    >>> model = LogisticRegression().fit(rows, "click")
    >>> model.predict([{"site": "a"}, {"site": "b"}]).tolist()
    [1, 0]
    """

    __module__ = "fastlogreg"  # so that pickles outlive any move of this file
    loss = LOGISTIC

    def decision_function(self, X: Any, **options: Any) -> np.ndarray:
        return self._margins(X, options) * self._sign

    def predict_proba(self, X: Any, **options: Any) -> np.ndarray:
        margins = self.decision_function(X, **options)
        return np.column_stack([LOGISTIC.prediction(-margins), LOGISTIC.prediction(margins)])

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        probabilities = LOGISTIC.prediction(self._margins(X, options))
        is_positive = probabilities > self.model_.spec.settings.threshold
        labels = self.classes_[:: self._sign][is_positive.astype(int)]
        skipped = np.isnan(probabilities)
        return np.where(skipped, np.array(None), labels) if skipped.any() else labels

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. As for `evaluate`, `y` may name a column."""
        return self.evaluate(X, y, sample_weight)["accuracy"]

    def predict_proba_one(self, row: Mapping[Any, Any]) -> float:
        """The probability of the positive class for one row, in a few microseconds."""
        scorer = getattr(self, "_scorer", None) or self._row_scorer()
        return one_row.probability(scorer.margin(row))

    @property
    def classes_(self) -> np.ndarray:
        values = self._labels.values[:: self._sign]
        return np.array(values, None if type(values[0]) is type(values[1]) else object)

    @property
    def coef_(self) -> np.ndarray:
        return self.model_.coefficients()[None, :] * self._sign

    @property
    def intercept_(self) -> np.ndarray:
        return np.array([self.model_.intercept * self._sign])

    @property
    def _labels(self) -> BinaryLabels:
        return cast(BinaryLabels, self._source().spec.labels)

    @property
    def _sign(self) -> int:
        """-1 if `positive` sorts first in `classes_`, whose second the scores are always for."""
        classes = self._labels
        negative, positive = classes.values
        is_turned = classes.is_sorted and isinstance(negative, str) == isinstance(positive, str)
        return -1 if is_turned and positive < negative else 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class LinearRegression(RegressorMixin, Estimator):
    """The same, with half the squared error as its loss."""

    __module__ = "fastlogreg"
    loss = SQUARED

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        return self._margins(X, options)

    def predict_one(self, row: Mapping[Any, Any]) -> float:
        scorer = getattr(self, "_scorer", None) or self._row_scorer()
        return scorer.margin(row)

    @property
    def coef_(self) -> np.ndarray:
        return self.model_.coefficients()

    @property
    def intercept_(self) -> float:
        return self.model_.intercept


ESTIMATORS = {kind.loss.name: kind for kind in (LogisticRegression, LinearRegression)}


def load(path: Place) -> Any:
    """The estimator that `save` or `fastlogreg train` wrote."""
    model = model_file.load(path)
    return ESTIMATORS[model.spec.loss.name](**vars(model.spec.settings))._adopt(model)


def tune(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    validation: Any = None,
    loss: str = "logistic",
    **options: Any,
) -> Any:
    """Train every combination of the lists given as `learning_rate`, `l1` and `l2`, in one read.

    Returns the best model. Its `tuning_` has all the combinations, best first.
    """
    if loss not in LOSSES:
        raise OptionError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
    if options.get("scheduler") is not None:
        raise OptionError(NOT_ON_A_CLUSTER)
    grid = {name: _listed(options.pop(name)) for name in TUNABLE if name in options}
    estimator = ESTIMATORS[loss](**options)
    job = estimator._job(X, y, sample_weight, validation, {}, None)
    result = tune_model(job, NewModel(estimator.loss, Settings.of(options), grid=grid))
    model = as_model(result.state, job.run.n_jobs)
    estimator.set_params(**{name: getattr(model.spec.settings, name) for name in TUNABLE})
    estimator.tuning_ = pd.DataFrame(result.ranking)
    return estimator._adopt(model)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
