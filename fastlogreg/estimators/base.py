"""What both estimators do, whatever their loss."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from fastlogreg import dispatch
from fastlogreg.commands.ignored_flags import warn_of_ignored
from fastlogreg.commands.offered_options import TRAINING, check_names
from fastlogreg.errors import OptionError
from fastlogreg.estimators import arguments
from fastlogreg.estimators.arguments import Target
from fastlogreg.estimators.fitted import Fitted
from fastlogreg.features.batches.data import Source
from fastlogreg.inspection import explanation, pairs, refit, selection
from fastlogreg.inspection.importance import column_importance
from fastlogreg.inspection.info import information
from fastlogreg.inspection.ranking import feature_columns, top_features
from fastlogreg.models.losses import Loss
from fastlogreg.models.outputs import Intercept
from fastlogreg.options import RUN_OPTIONS, SETTINGS, RunOptions, Settings
from fastlogreg.options.values import names
from fastlogreg.persistence import export, model_file
from fastlogreg.persistence.worked_rows import USUAL_ROWS, worked_rows
from fastlogreg.runtime.outputs import Place
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.scoring import prediction
from fastlogreg.scoring.score_columns import OutputColumns
from fastlogreg.scoring.scored_rows import EvaluationOptions, ScoringJob
from fastlogreg.state.change import SET
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training import summary
from fastlogreg.training.changes.column_request import COLUMN_OPTIONS
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.job_files import check_job_files
from fastlogreg.training.new_model import NewModel

NOT_ON_A_CLUSTER = (
    "only fit, partial_fit, predict_to, evaluate and compare run on a cluster; leave out scheduler"
)

Scoring = Callable[[FittedModel, Source, RunOptions, Reporter], np.ndarray]


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Fitted):
    """The base of both estimators.

    Its parameters are the options. Methods that read data take those of `RunOptions` too.
    """

    loss: ClassVar[Loss]

    def fit(
        self,
        X: Source,
        y: Target = None,
        sample_weight: ArrayLike | None = None,
        *,
        validation: Source = None,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        **options: object,
    ) -> Self:
        """Train a new model. If that fails, the estimator stays as it was.

        `X` is a table or a matrix, and `y` a column's name or an array. `validation` is another
        table, or a pair like `X` and `y`.
        """
        job = self._job(X, y, sample_weight, validation, options, None)
        new = NewModel(self.loss, Settings.of(vars(self)), None, coef_init, intercept_init)
        self._adopt(dispatch.as_model(dispatch.train(job, new).trained, job.run.n_jobs))
        self._record_columns(job.data.source)
        summary.report_model(self.model_, job.reporter)
        return self

    def partial_fit(
        self,
        X: Source,
        y: Target = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        validation: Source = None,
        **options: object,
    ) -> Self:
        """Learn more rows, from where the model stopped. If that fails, nothing changes.

        `add_columns`, `drop_columns`, `add_crosses` and `drop_crosses` change the model first.
        `change=True` applies the parameters that differ from the model's.
        """
        trained = self._to_resume()
        spec = trained.spec if trained else None
        job = replace(self._job(X, y, sample_weight, validation, options, spec), is_partial=True)
        classes = None if classes is None else np.asarray(classes)
        if trained is None:
            new = NewModel(self.loss, Settings.of(vars(self)), classes)
            self._adopt(dispatch.train(job, new).trained)._record_columns(job.data.source)
            return self
        if classes is not None and trained.spec.labels.is_frozen:
            trained.spec.labels.of_array(classes)  # refuses any that is not the model's
        given = {name: getattr(self, name) for name in SETTINGS}
        changes = len(trained.log.changes)
        trained = dispatch.train_more(job, trained, given).trained
        if any(change.action != SET for change in trained.log.changes[changes:]):
            settings = vars(trained.spec.settings)  # or the parameters would conflict from now on
            self.set_params(**{name: copy.deepcopy(settings[name]) for name in COLUMN_OPTIONS})
            self._record_columns(job.data.source)
        return self._adopt(trained)

    def predict_to(
        self,
        X: Source,
        output: Place,
        keep: str | Sequence[str] = (),
        *,
        score_column: str | None = None,
        top: int | None = None,
        **options: object,
    ) -> int:
        """Stream the kept columns and the predictions to CSV or Parquet. Returns the row count.

        Of a multiclass model, `top` writes only so many of the likeliest classes.
        """
        run, reporter = self._run(options, distributes=True)
        columns = OutputColumns(names(keep or ()), score_column, top)
        warn_of_ignored("predict", options, reporter)
        source = arguments.source(self, X, self.model_.spec)
        return dispatch.predict_to(self.model_, source, output, columns, run, reporter)

    def evaluate(
        self,
        X: Source,
        y: Target = None,
        sample_weight: ArrayLike | None = None,
        *,
        by: str | Sequence[str] | None = None,
        group: str | None = None,
        positive: object = None,
        weight_column: str | None = None,
        impressions_column: str | None = None,
        **options: object,
    ) -> dict[str, Any]:
        """The metrics on labelled rows; with `by`, also for each value of those columns.

        `group` adds AUC and NDCG within each value of a column, such as a user or a request.
        """
        given = EvaluationOptions(by, positive, weight_column, impressions_column, group)
        job = self._scoring_job(X, y, sample_weight, options | given._asdict())
        return dispatch.evaluate(self.model_, job).result()

    def top_features(
        self,
        k: int | None = 20,
        order: str = "largest",
        min_count: int = 0,
        *,
        ranking: str = "effect",
        of_class: object = None,
        by_class: bool = False,
    ) -> pd.DataFrame:
        """Weights by name, ranked by effect or by weight.

        A feature's effect is its weight's magnitude times its standard deviation in training.
        `order` is largest, smallest, positive or negative. A multiclass model gives `k` in all,
        `k` of the class `of_class`, or with `by_class`, `k` of each class.
        """
        rows = top_features(self.model_, k, order, min_count, ranking, of_class, by_class)
        return pd.DataFrame(rows, columns=feature_columns(self.model_))

    def column_importance(self) -> pd.DataFrame:
        """How much the loss would rise if each column were left out, most important first."""
        return pd.DataFrame(column_importance(self.model_))

    def pair_importance(self) -> pd.DataFrame:
        """How much the loss would rise without each pair's interaction, most important first."""
        rows = pairs.pair_importance(self.model_)
        return pd.DataFrame(rows, columns=list(pairs.PairRow.__annotations__))

    def explain(
        self, row: Source, *, fixed: Mapping[str, object] | None = None, of_class: object = None
    ) -> pd.DataFrame:
        """Each feature's contribution to one row's score. With the intercept's, they sum to it.

        A multiclass model explains the score of the likeliest class, or that of `of_class`.
        """
        row = arguments.row(self, row, fixed)
        return pd.DataFrame(explanation.explain(self.model_, row, of_class))

    def select_features(
        self,
        k: int | None = None,
        *,
        min_weight: float | None = None,
        columns: str | Sequence[str] | None = None,
        ranking: str = "effect",
        vectors: int | None = None,
        X: Source = None,
        y: Target = None,
        sample_weight: ArrayLike | None = None,
        **options: object,
    ) -> Self:
        """A smaller model that only scores.

        Given `X`, its weights are fitted again, and a few `k` are also chosen on those rows.
        """
        columns = None if columns is None else names(columns)
        criteria = selection.Criteria(k, min_weight, columns, ranking, vectors)
        run, reporter = self._run(options, is_training=True)
        run = replace(run, negative_rate=RunOptions.of(options).negative_rate)
        if X is None:
            model = selection.select(self.model_, criteria)
        else:
            data = arguments.data(self, X, y, sample_weight, self.model_.spec)
            model = refit.refit(self.model_, criteria, data, run, reporter)
        smaller = clone(self)._adopt(model)
        smaller._columns = self._columns
        return smaller

    def size_curve(
        self, X: Source, y: Target = None, *, ranking: str = "effect", **options: object
    ) -> pd.DataFrame:
        """The metrics against the number of weights kept, from one read of the data."""
        job = ScoringJob(arguments.data(self, X, y, None, self.model_.spec), *self._run(options))
        return pd.DataFrame(refit.size_curve(self.model_, job, ranking))

    def info(self) -> dict[str, Any]:
        """What the model was trained on, and how."""
        return information(self.model_)

    def save(self, path: Place) -> None:
        """Write the model to a path or URL, for `fastlogreg.load` and the command line."""
        model_file.save(self.model_, path)

    def export(
        self, path: Place, X: Source = None, rows: int = USUAL_ROWS, **options: object
    ) -> None:
        """Write the non-zero weights and the encoding as JSON, compressed if `path` ends in `.gz`.

        The first `rows` of `X` are added with their keys and scores, as tests for another scorer.
        """
        model, tests = self.model_, []
        if X is not None:
            source = arguments.source(self, X, model.spec)
            tests = worked_rows(model, source, rows, *self._run(options))
        export.export(model, path, tests)

    def _run(
        self, options: Mapping[str, object], is_training: bool = False, distributes: bool = False
    ) -> tuple[RunOptions, Reporter]:
        check_names(options, TRAINING if is_training else RUN_OPTIONS)
        if not distributes and options.get("scheduler") is not None:
            raise OptionError(NOT_ON_A_CLUSTER)
        # The constructor's rate is that of the training data, and says nothing of other inputs.
        own = vars(self) | {"fixed" if is_training else "negative_rate": None}
        run = RunOptions.of(own | dict(options))
        return run, Reporter(run.verbose)

    def _job(
        self,
        X: Source,
        y: Target,
        sample_weight: ArrayLike | None,
        validation: Source,
        options: Mapping[str, object],
        spec: ModelSpec | None,
    ) -> TrainingJob:
        data = arguments.data(self, X, y, sample_weight, spec)
        run, reporter = self._run(options, is_training=True, distributes=True)
        held_out = arguments.held_out(self, validation, data)
        check_job_files([data, held_out], run.checkpoint)
        return TrainingJob(data, run, reporter, held_out)

    def _margins(
        self, X: Source, options: Mapping[str, object], score: Scoring = prediction.margins
    ) -> np.ndarray:
        model = self.model_
        source = arguments.source(self, X, model.spec)
        run, reporter = self._run(options)
        warn_of_ignored("predict", options, reporter)
        return score(model, source, run, reporter)

    def _margin_of_one(self, row: Source, fixed: Mapping[str, object] | None) -> Intercept:
        scorer = getattr(self, "_scorer", None) or self._row_scorer()
        if type(row) is not dict or fixed or self.fixed:
            row = arguments.row(self, row, fixed)
        return scorer.margin(row)

    def _scoring_job(
        self,
        X: Source,
        y: Target,
        sample_weight: ArrayLike | None,
        options: Mapping[str, object],
        distributes: bool = True,
    ) -> ScoringJob:
        """`options` are those of `RunOptions` and of `EvaluationOptions`."""
        data = arguments.data(self, X, y, sample_weight, self.model_.spec)
        of_run = {name: options[name] for name in options if name not in EvaluationOptions._fields}
        run, reporter = self._run(of_run, distributes=distributes)
        return ScoringJob(data, run, reporter, EvaluationOptions.of(options))
