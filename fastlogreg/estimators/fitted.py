"""What an estimator holds once it is fitted, and how it is cloned and pickled."""

import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastlogreg.dispatch import Trained, as_model
from fastlogreg.errors import OptionError
from fastlogreg.features.batches.data import Source
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.inspection.importance import column_importance
from fastlogreg.io.headers import fold
from fastlogreg.options import FIELDS, RunOptions, Settings
from fastlogreg.persistence import model_file
from fastlogreg.scoring import one_row
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.train_state import TrainState

TRAINED = "_model", "_state", "_scorer"


class Fitted(RunOptions, Settings, BaseEstimator):
    """An estimator's parameters, and its model or its training state."""

    _model: FittedModel | None  # None until it is needed, after `partial_fit`
    _state: TrainState | None  # kept between calls of `partial_fit`
    _scorer: one_row.RowScorer | None
    _columns: tuple[Hashable, ...] = ()

    @property
    def model_(self) -> FittedModel:
        """The fitted model. It is made when first needed, so `partial_fit` costs only its rows."""
        check_is_fitted(self)
        self._model = self._model or as_model(self._trained(), RunOptions.of(vars(self)).n_jobs)
        spec = self._model.spec
        if spec.settings.threshold != self.threshold:
            if spec.loss.is_multiclass:
                raise OptionError("threshold needs a model of two classes")
            settings = Settings.of(vars(spec.settings) | {"threshold": self.threshold})
            self._model = replace(self._model, spec=replace(spec, settings=settings))
        return self._model

    @property
    def history_(self) -> list[float]:
        """The mean loss in each epoch of the latest run."""
        return list(self._trained().log.history)

    @property
    def validation_history_(self) -> list[float]:
        """The loss on the validation data after each epoch of the latest run."""
        return list(self._trained().log.validation_history)

    @property
    def choices_(self) -> dict[str, float | str | None]:
        """The numbers behind the settings that may be `auto`."""
        trained = self._trained()
        return trained.log.chosen(trained.spec.settings)

    @property
    def n_features_in_(self) -> int:
        """How many columns `X` had in training, used or not."""
        return len(self._input_columns()) or self._trained().spec.featurizer.n_inputs

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns of the data frame that it was fitted on, if their names are all text."""
        if not (self._columns and all(isinstance(name, str) for name in self._columns)):
            raise AttributeError("only a model fitted on a frame with names has feature_names_in_")
        return np.array(self._columns, object)

    @property
    def feature_importances_(self) -> np.ndarray:
        """`column_importance` in the order of the columns of `X`. Columns share a cross's."""
        model = self.model_
        if not (columns := self._input_columns()):
            columns = [f"x{at}" for at in range(self.n_features_in_)]
        places = {fold(name): at for at, name in enumerate(columns)}
        importances = np.zeros(len(columns))
        for row in column_importance(model):
            title = fold(row["column"])
            parts = [title] if title in places else title.split(":")
            own = [places[part] for part in parts if part in places]
            importances[own] += row["importance"] / len(parts)
        return importances

    def _model_for_coef(self) -> FittedModel:
        """The model, unless `coef_` is a table's and a scikit-learn selector is asking for it.

        Selectors take any `coef_` to be by column, and use `feature_importances_` only if there is
        none. A table's is by slot, and no estimator tag can tell them so.
        """
        reader = sys._getframe(2).f_globals.get("__name__", "")  # the module that reads `coef_`
        if self.model_.spec.featurizer.roles() and reader.startswith("sklearn.feature_selection"):
            raise AttributeError("a table's coef_ is by hashed slot; use feature_importances_")
        return self.model_

    def _input_columns(self) -> list[str]:
        """The columns of the frame that was fitted; or else a table's as its model has them."""
        featurizer = self._trained().spec.featurizer
        if not isinstance(featurizer, TableFeaturizer):
            return []
        known = [*(column.name for column in featurizer.feature_spec.columns), *featurizer.unused]
        return list(map(str, self._columns or (name for name in known if name != featurizer.label)))

    def _record_columns(self, source: Source) -> None:
        """Note the columns of a frame from pandas, Polars or pyarrow. Other inputs leave none."""
        frame = source if hasattr(source, "shape") else None  # a lazy one would run its query
        self._columns = tuple(getattr(frame, "column_names", None) or getattr(frame, "columns", ()))

    def _trained(self) -> Trained:
        check_is_fitted(self)
        trained = self._model or self._state
        assert trained is not None
        return trained

    def _to_resume(self) -> Trained | None:
        if not self.__sklearn_is_fitted__():
            return None
        if self._state is None:
            self.model_.learner_to_resume()
        return self._state or self._model

    def _adopt(self, trained: Trained) -> Self:
        self._model = trained if isinstance(trained, FittedModel) else None
        self._state = trained if isinstance(trained, TrainState) else None
        self._scorer = None
        return self

    def _row_scorer(self) -> one_row.RowScorer:
        self._scorer = one_row.RowScorer(self.model_)
        return self._scorer

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """A clone, which shares a live Dask client rather than copying it."""
        without = object.__new__(type(self))
        without.__dict__.update(vars(self), scheduler=None)
        return BaseEstimator.__sklearn_clone__(without).set_params(scheduler=self.scheduler)

    def __getstate__(self) -> dict[str, object]:
        state = {name: own for name, own in vars(self).items() if name not in TRAINED}
        if not isinstance(self.scheduler, str):
            state["scheduler"] = None
        if self.__sklearn_is_fitted__():
            state["_model"] = model_file.to_bytes(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: field.default for name, field in FIELDS.items()}, **state)
        if "_model" in state:
            self._adopt(model_file.from_bytes(state["_model"]))
