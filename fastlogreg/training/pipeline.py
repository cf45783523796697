"""The rows of one training run on their way in: counted, totalled and put in order."""

import contextlib
import os
from collections.abc import Iterable, Iterator

import numpy as np

from fastlogreg.errors import DataError, quoted
from fastlogreg.features import matrices
from fastlogreg.features.batch import Batch
from fastlogreg.features.examples import Data, Examples, LabeledChunk, labeled_matrix
from fastlogreg.features.sketch import SlotSketch
from fastlogreg.io.scan import TableScan
from fastlogreg.models.model import ModelSpec
from fastlogreg.options import AUTO, RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import BackgroundTask, usable_threads
from fastlogreg.training.caches import Spill
from fastlogreg.training.loader import Feed

Rows = Iterable[Batch] | Batch  # a matrix is one batch


class Intake(contextlib.ExitStack):
    """Leaving it stops the readers' threads and closes the temporary files."""

    def __init__(self, run: RunOptions, reporter: Reporter) -> None:
        super().__init__()
        if run.temp_dir and not os.path.isdir(run.temp_dir):
            raise DataError(f"--temp-dir {run.temp_dir} is not a folder")
        self.run, self.reporter = run, reporter
        self.scan: TableScan | None = None
        self.counting = BackgroundTask(has_core=False)
        self.rows = 0
        self.class_sums = np.zeros(2)  # the weight of the negatives and of the positives

    def labeled(self, examples: Examples) -> Iterator[LabeledChunk]:
        self.scan = examples.scan
        return self.enter_context(contextlib.closing(iter(examples)))  # type: ignore[type-var]

    def counted(
        self, labeled: Iterable[LabeledChunk], census: SlotSketch, seen: int = 0
    ) -> Iterator[Batch]:
        """`seen` rows were counted before a checkpoint."""
        # With two threads, reading keeps the second busy unless crosses slow the learner.
        busy = 1 if census.feature_spec.is_crowded else 2
        self.counting = BackgroundTask(has_core=usable_threads(self.run.n_jobs) > busy)
        self.enter_context(self.counting)
        return self._counted(labeled, census, seen)

    def _counted(
        self, labeled: Iterable[LabeledChunk], census: SlotSketch, seen: int
    ) -> Iterator[Batch]:
        def count(rows: LabeledChunk, skip: int) -> None:
            census.observe(rows.encoded, rows.used, skip)
            rows.drop_cells()

        for rows in labeled:
            skip = max(seen - self.rows, 0)
            if self.rows:
                self.counting.call(count, rows, skip)
            else:  # a job of one chunk starts no thread
                count(rows, skip)
            yield self.totalled(rows.batch)
        self.counting.result()

    def totalled(self, batch: Batch) -> Batch:
        self.rows += len(batch)
        weights = batch.weights
        positive = (batch.labels if weights is None else batch.labels * weights).sum()
        self.class_sums += (len(batch) if weights is None else weights.sum()) - positive, positive
        return batch

    def feed(
        self,
        rows: Rows,
        spec: ModelSpec,
        class_weights: list[float] | None = None,
        short: bool = False,
        is_shuffled: bool = False,
    ) -> Feed:
        """`class_weights` are those that the model has, if it is being resumed."""
        settings, feature_spec = spec.settings, spec.feature_spec
        is_one_step = settings.batch_size == "all" and isinstance(rows, Batch)
        shuffle = False if is_one_step else is_shuffled or settings.shuffle
        hours = feature_spec.hours if feature_spec and settings.learning_rate == AUTO else []
        feed = Feed(
            rows, self._spill(), shuffle, settings.random_state, self.reporter.note, hours, short
        )
        if class_weights:
            feed.class_weights = class_weights
        elif settings.class_weight == "balanced":
            feed.fill()
            if not self.class_sums.all():
                raise DataError("the rows have only one class, so they cannot be balanced")
            feed.class_weights = (self.class_sums.mean() / self.class_sums).tolist()
        elif settings.class_weight:
            feed.class_weights = list(spec.classes.weights(settings.class_weight))
        return feed

    def side_feed(self, data: Data, spec: ModelSpec, is_dense: bool) -> Feed:
        """Rows for a schema that is settled, in their own order and left out of the totals."""
        if not spec.feature_spec:
            return Feed(known_matrix(spec, data, is_dense), self._spill())
        examples = iter(Examples.open(spec, data, self.run, self.reporter))
        self.callback(examples.close)  # type: ignore[attr-defined]
        return Feed((labeled.batch for labeled in examples), self._spill())

    def held_out(self, data: Data | None, spec: ModelSpec, is_dense: bool) -> Feed | None:
        if data is None:
            return None
        feed = self.side_feed(data, spec, is_dense)
        feed.class_weights = held_out_weights(self.run)
        return feed

    def check_classes(self, spec: ModelSpec, needs_both: bool) -> None:
        if not self.class_sums.sum() > 0:
            raise DataError("every row has a weight of zero, so there is nothing to learn")
        if spec.is_logistic and needs_both and not (self.class_sums > 0).all():
            name = self.scan.table.name if self.scan else "y"
            positive = spec.settings.positive
            hint = (
                "both"
                if positive is None or self.class_sums[1]
                else f"some with {quoted(positive)}"
            )
            raise DataError(f"{name}: the rows have only one class; training needs {hint}")

    def _spill(self) -> Spill:
        spill = Spill(self.run.temp_dir, usable_threads(self.run.n_jobs))
        return self.enter_context(contextlib.closing(spill))


def held_out_weights(run: RunOptions) -> list[float]:
    """The class weights that undo the sampling of validation data."""
    return [1 / (run.validation_negative_rate or run.negative_rate or 1), 1.0]


def known_matrix(spec: ModelSpec, data: Data, is_dense: bool) -> Batch:
    """A matrix's rows in the form, dense or sparse, in which the model has its weights."""
    matrices.check_finite(batch := labeled_matrix(spec, data))
    if batch.is_dense == is_dense:
        return batch
    return matrices.densified(batch, spec.width) if is_dense else matrices.sparsified(batch)
