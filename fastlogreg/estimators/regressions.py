"""The two estimators, and the functions that make one."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fastlogreg import dispatch
from fastlogreg.commands.arguments import loss_named
from fastlogreg.errors import OptionError
from fastlogreg.estimators.arguments import Target
from fastlogreg.estimators.base import NOT_ON_A_CLUSTER, Estimator
from fastlogreg.features.batches.data import Source
from fastlogreg.features.labels.binary_labels import BinaryLabels
from fastlogreg.models.losses import LOGISTIC, SQUARED, Loss
from fastlogreg.models.softmax import SOFTMAX
from fastlogreg.options import TUNABLE, Settings
from fastlogreg.persistence import model_file
from fastlogreg.runtime.outputs import Place
from fastlogreg.scoring import one_row, prediction
from fastlogreg.scoring.evaluation import Result
from fastlogreg.scoring.score_columns import class_probabilities
from fastlogreg.training.new_model import NewModel, tune_model

DENSE_COEFFICIENTS = 1 << 26


class LogisticRegression(ClassifierMixin, Estimator):
    """Logistic or softmax regression on tables of any size, and on matrices.

    >>> rows = [{"site": "a", "click": 1}, {"site": "b", "click": 0}] * 50
    >>> model = LogisticRegression().fit(rows, "click")
    >>> model.predict([{"site": "a"}, {"site": "b"}]).tolist()
    [1, 0]
    """

    __module__ = "fastlogreg"  # so that pickles outlive any move of this file
    loss = LOGISTIC

    def decision_function(self, X: Source, **options: object) -> np.ndarray:
        """The log odds of the second class; with more than two, a margin for each."""
        return self._decisions(self._margins(X, options))

    def predict_proba(self, X: Source, **options: object) -> np.ndarray:
        """A column of probabilities for each of `classes_`."""
        if self._is_softmax:
            return class_probabilities(self._margins(X, options))
        margins = self.decision_function(X, **options)
        return np.column_stack([LOGISTIC.prediction(-margins), LOGISTIC.prediction(margins)])

    def predict(self, X: Source, **options: object) -> np.ndarray:
        """The likeliest class, or the one that `threshold` gives; None for a skipped row."""
        if self._is_softmax:
            scores = self._margins(X, options, prediction.likeliest)
            numbers = np.nan_to_num(scores)
        else:
            scores = LOGISTIC.prediction(self._margins(X, options))
            numbers = scores > self.model_.spec.settings.threshold
        labels, skipped = self.classes_[:: self._sign][numbers.astype(int)], np.isnan(scores)
        return np.where(skipped, np.array(None), labels) if skipped.any() else labels

    def score(self, X: Source, y: Target = None, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. As for `evaluate`, `y` may name a column."""
        return self.evaluate(X, y, sample_weight)["accuracy"]

    def predict_proba_one(
        self, row: Source, *, fixed: Mapping[str, object] | None = None
    ) -> float | np.ndarray:
        """One row's probability of the positive class, in microseconds; with softmax, of each."""
        margin = self._margin_of_one(row, fixed)
        return (one_row.probability if isinstance(margin, float) else SOFTMAX.prediction)(margin)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        values = (self._trained().spec.labels.values or [])[:: self._sign]
        return np.array(values, None if len(set(map(type, values))) == 1 else object)

    @property
    def coef_(self) -> "np.ndarray | csr_array":
        """A row of weights; with more than two classes, one for each, and sparse if very large."""
        model = self._model_for_coef()
        n_slots, n_classes = model.spec.featurizer.n_slots, model.spec.labels.n_classes
        if n_classes > 2 and n_classes * n_slots > DENSE_COEFFICIENTS:
            weights = model.stored_weights()
            places, classes = np.nonzero(weights)
            features = np.append(model.slots, np.arange(len(model.linear)))[places]
            return csr_array((weights[places, classes], (classes, features)), (n_classes, n_slots))
        return np.atleast_2d(self._decisions(model.coefficients()).T)

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term for each row of `coef_`."""
        return self._decisions(np.array([self.model_.intercept])).reshape(-1)

    def _decisions(self, own: np.ndarray) -> np.ndarray:
        """Margins or weights as scikit-learn has them: of two classes, the second's log odds."""
        if own.ndim == 1:
            return own * self._sign
        return own[:, 1] - own[:, 0] if own.shape[1] == 2 else own

    @property
    def _is_softmax(self) -> bool:
        return self._trained().spec.loss.is_multiclass

    @property
    def _sign(self) -> int:
        """-1 if `positive` sorts first in `classes_`, whose second the scores are always for."""
        if not isinstance(classes := self._trained().spec.labels, BinaryLabels):
            return 1
        negative, positive = classes.values
        is_turned = classes.is_sorted and isinstance(negative, str) == isinstance(positive, str)
        return -1 if is_turned and positive < negative else 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self.interactions
        return tags


class LinearRegression(RegressorMixin, Estimator):
    """Linear regression on tables of any size, and on matrices, with half the squared error."""

    __module__ = "fastlogreg"
    loss = SQUARED

    def predict(self, X: Source, **options: object) -> np.ndarray:
        """The expected label of each row; NaN for one that is skipped."""
        return self._margins(X, options)

    def predict_one(self, row: Source, *, fixed: Mapping[str, object] | None = None) -> float:
        """One row's expected label, in microseconds."""
        return self._margin_of_one(row, fixed)

    @property
    def coef_(self) -> np.ndarray:
        """A weight for each column of a matrix, or for each slot of a table."""
        return self._model_for_coef().coefficients()

    @property
    def intercept_(self) -> float:
        """The constant term."""
        return self.model_.intercept


def _estimator_for(loss: Loss) -> type[Estimator]:
    return LinearRegression if loss == SQUARED else LogisticRegression


def load(path: Place) -> Any:
    """The estimator that `save` or `fastlogreg train` wrote."""
    model = model_file.load(path)
    return _estimator_for(model.spec.loss)(**vars(model.spec.settings))._adopt(model)


def tune(
    X: Source,
    y: Target = None,
    sample_weight: ArrayLike | None = None,
    *,
    validation: Source = None,
    loss: str = "logistic",
    **options: Any,
) -> Any:
    """Train every combination of the lists given as `learning_rate`, `l1` and `l2`, in one read.

    Returns the best model. Its `tuning_` has all the combinations, best first.
    """
    kind: Any = _estimator_for(loss_named(loss))
    if options.get("scheduler") is not None:
        raise OptionError(NOT_ON_A_CLUSTER)
    grid = {name: _listed(options.pop(name)) for name in TUNABLE if name in options}
    estimator = kind(**options)
    job = estimator._job(X, y, sample_weight, validation, {}, None)
    result = tune_model(job, NewModel(estimator.loss, Settings.of(options), grid=grid))
    model = dispatch.as_model(result.state, job.run.n_jobs)
    estimator.set_params(**{name: getattr(model.spec.settings, name) for name in TUNABLE})
    estimator.tuning_ = pd.DataFrame(result.ranking)
    estimator._record_columns(job.data.source)
    return estimator._adopt(model)


def compare(
    old: Place | Estimator,
    new: Place | Estimator,
    X: Source,
    y: Target,
    sample_weight: ArrayLike | None,
    options: Mapping[str, Any],
) -> Result:
    """`fastlogreg.compare`, for models or rows in memory. Defaults are the new estimator's."""
    before, after = (each if isinstance(each, Estimator) else load(each) for each in (old, new))
    job = after._scoring_job(X, y, sample_weight, options)
    result = dispatch.compare(before.model_, after.model_, job).result()
    return result | {"warnings": job.reporter.warnings}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
