"""What both estimators do, whatever their loss."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from fastlogreg import dispatch
from fastlogreg.errors import OptionError
from fastlogreg.estimators import arguments
from fastlogreg.jobs import selecting, summary
from fastlogreg.jobs.scoring import evaluating, explaining, one_row, predicting
from fastlogreg.jobs.training.training import Training
from fastlogreg.learning.losses import Loss
from fastlogreg.model import export, file, naming, selection
from fastlogreg.model.model import Model
from fastlogreg.model.session import Session
from fastlogreg.options import FIELDS, TUNABLE, Run, Settings
from fastlogreg.options.values import names
from fastlogreg.system.outputs import Place
from fastlogreg.system.voice import Voice

RUN_OPTIONS = [field.name for field in dataclasses.fields(Run)]
SETTINGS = [field.name for field in dataclasses.fields(Settings)]
NOT_ON_A_CLUSTER = (
    "only fit, partial_fit, predict_to and evaluate run on a cluster; leave out scheduler"
)


class Fitted(BaseEstimator):
    """What an estimator has once it is fitted."""

    _model: Model | None  # None until it is needed, after `partial_fit`
    _session: Any  # kept between calls of `partial_fit`
    _scorer: one_row.RowScorer | None


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Run, Settings, Fitted):
    """Its parameters are the options. Every method that reads data takes those of `Run` too."""

    loss: ClassVar[Loss]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        **options: Any,
    ) -> Self:
        """Train a new model. If that fails, the estimator stays as it was.

        `X` is a table or a matrix, and `y` a column's name or an array. `validation` is another
        table, or a pair like `X` and `y`.
        """
        training = self._training(X, y, sample_weight, validation, options, None)
        start = self.loss, Settings.of(vars(self)), None, coef_init, intercept_init
        model = dispatch.train(training, *start)
        summary.report_training(self._adopt(model).model_, training.voice)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        **options: Any,
    ) -> Self:
        """Learn more rows, from where the model stopped. If that fails, nothing changes."""
        session = vars(self).get("_session")
        if session is None and self.__sklearn_is_fitted__():
            session = Session.resume(self.model_)
        training = self._training(
            X, y, sample_weight, validation, options, session and session.schema
        )
        training.is_partial = True
        classes = None if classes is None else np.asarray(classes)
        is_local = training.run.scheduler is None
        if session is None:
            start = self.loss, Settings.of(vars(self)), classes
            if not is_local:
                return self._adopt(dispatch.train(training, *start))
            session = training.new(*start)
        else:
            if classes is not None and session.schema.classes.settled:
                session.schema.classes.of_array(classes)
            given = {name: getattr(self, name) for name in SETTINGS}
            if not is_local:
                return self._adopt(dispatch.cluster().resume(training, self.model_, given))
            training.more(session, given)
        return self._adopt(None, session)

    def predict_to(
        self, X: Any, output: Place, keep: str | Sequence[str] = (), **options: Any
    ) -> int:
        """Stream the kept columns and the predictions to CSV or Parquet. Returns the row count."""
        run, voice = self._run(options, distributes=True)
        return dispatch.predict_to(self.model_, X, output, names(keep or ()), run, voice)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        by: str | None = None,
        positive: Any = None,
        weight_column: str | None = None,
        impressions_column: str | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """The metrics on labelled rows; with `by`, also for each value of that column."""
        columns = {"weight_column": weight_column, "impressions_column": impressions_column}
        return self._evaluation(
            X, y, sample_weight, options, by=by, positive=positive, **columns
        ).result()

    def top_features(
        self, k: int | None = 20, order: str = "largest", min_count: int = 0
    ) -> pd.DataFrame:
        """Weights by name. `order` is largest, smallest, positive or negative."""
        rows = naming.top_features(self.model_, k, order, min_count)
        return pd.DataFrame(rows, columns=["column", "value", "weight", "count"])

    def column_importance(self) -> pd.DataFrame:
        """How much the loss would rise without each column, most important first."""
        return pd.DataFrame(naming.column_importance(self.model_))

    def explain(self, row: Mapping[Any, Any]) -> pd.DataFrame:
        """Each feature's contribution to one row's score. With the intercept's, they sum to it."""
        return pd.DataFrame(explaining.explain(self.model_, row))

    def select_features(
        self,
        k: int | None = None,
        *,
        min_weight: float | None = None,
        columns: str | Sequence[str] | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Self:
        """A smaller model that only scores. Given `X`, its weights are fitted again."""
        model = selection.select(
            self.model_, k, min_weight, None if columns is None else names(columns)
        )
        run, voice = self._run(options)
        if X is not None:
            model = selecting.refit(
                model, arguments.data(self, X, y, sample_weight, model.schema), run, voice
            )
        return clone(self)._adopt(model)

    def size_curve(self, X: Any, y: Any = None, **options: Any) -> pd.DataFrame:
        """The metrics against the number of weights kept, from one read of the data."""
        data = arguments.data(self, X, y, None, self.model_.schema)
        return pd.DataFrame(selecting.size_curve(self.model_, data, *self._run(options)))

    def info(self) -> dict[str, Any]:
        """What the model was trained on, and how."""
        return summary.information(self.model_)

    def save(self, path: Place) -> None:
        file.save(self.model_, path)

    def export(self, path: Place) -> None:
        """Write the non-zero weights and the encoding as JSON."""
        export.export(self.model_, path)

    @property
    def model_(self) -> Model:
        """Made when first needed, so that a series of `partial_fit` calls costs only its rows."""
        check_is_fitted(self)
        if self._model is None:
            self._model = self._session.model()
        settings = self._model.schema.settings
        if settings.threshold != self.threshold:
            schema = dataclasses.replace(
                self._model.schema,
                settings=Settings.of(vars(settings) | {"threshold": self.threshold}),
            )
            self._model = dataclasses.replace(self._model, schema=schema)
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
        schema = self._source().schema
        return len(schema.encoding.names) if schema.encoding else schema.width

    def _source(self) -> Model | Session:
        check_is_fitted(self)
        return self._model or self._session

    def _adopt(self, model: Model | None, session: Any = None) -> Self:
        self._model, self._session, self._scorer = model, session, None
        return self

    def _run(
        self, options: Mapping[str, Any], is_training: bool = False, distributes: bool = False
    ) -> tuple[Run, Voice]:
        if unknown := set(options) - set(RUN_OPTIONS):
            raise TypeError(
                f"unexpected option {unknown.pop()!r}; here they are {', '.join(RUN_OPTIONS)}"
            )
        if not distributes and options.get("scheduler") is not None:
            raise OptionError(NOT_ON_A_CLUSTER)
        # The constructor's rate is that of the training data, and says nothing of other inputs.
        run = Run.of(vars(self) | ({} if is_training else {"negative_rate": None}) | dict(options))
        return run, Voice(run.verbose)

    def _training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Any,
        options: Mapping[str, Any],
        schema: Any,
    ) -> Training:
        data = arguments.data(self, X, y, sample_weight, schema)
        return Training(
            data,
            *self._run(options, is_training=True, distributes=True),
            arguments.held_out(self, validation, data),
        )

    def _margins(self, X: Any, options: Mapping[str, Any]) -> np.ndarray:
        model = self.model_
        return predicting.margins(
            model, arguments.source(self, X, model.schema), *self._run(options)
        )

    def _evaluation(
        self, X: Any, y: Any, sample_weight: Any, options: Mapping[str, Any], **rest: Any
    ) -> evaluating.Evaluation:
        data = arguments.data(self, X, y, sample_weight, self.model_.schema)
        run, voice = self._run(options, distributes=True)
        return dispatch.evaluate(self.model_, data, run, voice, **rest)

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
        copied = {
            name: clone(value, safe=False) for name, value in given.items() if name != "scheduler"
        }
        return type(self)(**given | copied)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name in FIELDS}
        if not isinstance(self.scheduler, str):
            state["scheduler"] = None
        return state | (
            {"_model": file.to_bytes(self.model_)} if self.__sklearn_is_fitted__() else {}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, field in FIELDS.items():
            setattr(self, name, state.get(name, field.default))
        if "_model" in state:
            self._adopt(file.from_bytes(state["_model"]))
