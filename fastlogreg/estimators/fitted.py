"""What an estimator holds once it is fitted, and how it is cloned and pickled."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from fastlogreg.dispatch import Trained
from fastlogreg.models.model import Model
from fastlogreg.options import FIELDS, TUNABLE, RunOptions, Settings
from fastlogreg.persistence import model_file
from fastlogreg.scoring import one_row
from fastlogreg.training.state import TrainState


class Fitted(RunOptions, Settings, BaseEstimator):
    _model: Model | None  # None until it is needed, after `partial_fit`
    _session: Any  # kept between calls of `partial_fit`
    _scorer: one_row.RowScorer | None

    @property
    def model_(self) -> Model:
        """Made when first needed, so that a series of `partial_fit` calls costs only its rows."""
        check_is_fitted(self)
        if self._model is None:
            self._model = self._session.model()
        spec = self._model.spec
        if spec.settings.threshold != self.threshold:
            settings = Settings.of(vars(spec.settings) | {"threshold": self.threshold})
            self._model = replace(self._model, spec=replace(spec, settings=settings))
        return self._model

    @property
    def history_(self) -> list[float]:
        """The mean loss in each epoch of the latest run."""
        return list(self._source().record.history)

    @property
    def validation_history_(self) -> list[float]:
        return list(self._source().record.validation_history)

    @property
    def choices_(self) -> dict[str, Any]:
        """The numbers behind the settings that may be `auto`."""
        choices = self._source().record.choices
        return {name: choices[name] for name in (*TUNABLE, "epochs", "shuffle")}

    @property
    def n_features_in_(self) -> int:
        spec = self._source().spec
        return len(spec.feature_spec.names) if spec.feature_spec else spec.width

    def _source(self) -> Trained:
        check_is_fitted(self)
        return self._model or self._session

    def _to_resume(self) -> Trained | None:
        if not self.__sklearn_is_fitted__():
            return None
        if self._session is None:
            self.model_.check_resumable()
        return self._session or self._model

    def _adopt(self, trained: Trained) -> Self:
        self._model = trained if isinstance(trained, Model) else None
        self._session = trained if isinstance(trained, TrainState) else None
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
