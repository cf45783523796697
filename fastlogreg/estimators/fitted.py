"""What an estimator holds once it is fitted, and how it is cloned and pickled."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from fastlogreg.dispatch import Trained, as_model
from fastlogreg.options import FIELDS, RunOptions, Settings
from fastlogreg.persistence import model_file
from fastlogreg.scoring import one_row
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.train_state import TrainState


class Fitted(RunOptions, Settings, BaseEstimator):
    """An estimator's parameters, and its model or its training state."""

    _model: FittedModel | None  # None until it is needed, after `partial_fit`
    _state: TrainState | None  # kept between calls of `partial_fit`
    _scorer: one_row.RowScorer | None

    @property
    def model_(self) -> FittedModel:
        """Made when first needed, so that a series of `partial_fit` calls costs only its rows."""
        check_is_fitted(self)
        self._model = self._model or as_model(self._source(), RunOptions.of(vars(self)).n_jobs)
        spec = self._model.spec
        if spec.settings.threshold != self.threshold:
            settings = Settings.of(vars(spec.settings) | {"threshold": self.threshold})
            self._model = replace(self._model, spec=replace(spec, settings=settings))
        return self._model

    @property
    def history_(self) -> list[float]:
        """The mean loss in each epoch of the latest run."""
        return list(self._source().log.history)

    @property
    def validation_history_(self) -> list[float]:
        return list(self._source().log.validation_history)

    @property
    def choices_(self) -> dict[str, Any]:
        """The numbers behind the settings that may be `auto`."""
        trained = self._source()
        return trained.log.chosen(trained.spec.settings)

    @property
    def n_features_in_(self) -> int:
        return self._source().spec.featurizer.n_inputs

    def _source(self) -> Trained:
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """A live Dask client is shared, never copied."""
        given = self.get_params()
        copied = {name: clone(given[name], safe=False) for name in given.keys() - {"scheduler"}}
        return type(self)(**given | copied)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name in FIELDS}
        if not isinstance(self.scheduler, str):
            state["scheduler"] = None
        if self.__sklearn_is_fitted__():
            state["_model"] = model_file.to_bytes(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, field in FIELDS.items():
            setattr(self, name, state.get(name, field.default))
        if "_model" in state:
            self._adopt(model_file.from_bytes(state["_model"]))
