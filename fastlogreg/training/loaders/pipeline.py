"""The way in for a training run's rows: read, counted by slot, totalled, and put in a loader."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import DataError, listed, quoted
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.data import Data
from fastlogreg.features.encoding.sketch import SlotSketch
from fastlogreg.features.featurizer import Examples, LabeledBatch
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.runtime.threads import BackgroundTask, usable_threads
from fastlogreg.state.log import ClassWeights, add_by_class
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.loaders.caches import DiskCache
from fastlogreg.training.loaders.loader import EpochLoader, MemoryUse, OrderRules


class OpenInput(NamedTuple):
    """Training rows whose reading has begun."""

    examples: Examples
    labeled: Iterator[LabeledBatch]
    in_memory: Batch | None
    slots: np.ndarray | None  # all that the rows have, if those are few and known already


class InputPipeline(contextlib.ExitStack):
    """Makes the loaders of one run. Leaving it stops its threads and closes its temporary files."""

    def __init__(self, run: RunOptions, reporter: Reporter) -> None:
        super().__init__()
        if run.temp_dir and not os.path.isdir(run.temp_dir):
            raise DataError(f"--temp-dir {run.temp_dir} is not a folder")
        self.run, self.reporter, self.threads = run, reporter, usable_threads(run.n_jobs)
        self.sketching = BackgroundTask(has_core=False)
        self.rows = 0
        self.class_sums = np.zeros(2)  # see `Labels.class_sums`

    def open(self, examples: Examples, n_slots: int) -> OpenInput:
        """Read far enough to know whether there is only one batch."""
        if (batch := examples.in_memory()) is not None:
            return OpenInput(examples, iter(()), batch, _if_few(batch.slots, n_slots))
        labeled = self.enter_context(contextlib.closing(iter(examples)))
        first = list(itertools.islice(labeled, 2))
        slots = _if_few(first[0].batch.slots, n_slots) if len(first) == 1 else None
        released = (first.pop(0) for _ in range(len(first)))
        return OpenInput(examples, itertools.chain(released, labeled), None, slots)

    def loader(
        self,
        source: OpenInput,
        spec: ModelSpec,
        sketch: SlotSketch | None,
        rules: OrderRules,
        holds_all: bool,
        class_weights: ClassWeights | None = None,
        sketched_rows: int = 0,
    ) -> EpochLoader:
        """The loader of the training rows. With `holds_all`, it keeps them in memory if they fit.

        A resumed model has its `class_weights`. A checkpoint has `sketched_rows` of this input in
        its sketch already.
        """
        whole = source.in_memory
        self.labels = spec.labels
        rows = self._totalled(whole) if whole else self._sketched(source, sketch, sketched_rows)
        if whole and spec.settings.batch_size == "all":
            rules = rules._replace(shuffle=False)
        return EpochLoader(
            rows,
            self._disk_cache(),
            lambda loader: class_weights or self._class_weights(spec, loader),
            rules,
            self.reporter.note,
            MemoryUse(holds_all, lambda: source.examples.progress),
        )

    def side_loader(self, spec: ModelSpec, data: Data, class_weights: ClassWeights) -> EpochLoader:
        """A loader of other rows, which keep their order and stay out of the totals."""
        source = self.open(spec.examples(data, self.run, self.reporter), 0)
        rows = source.in_memory or (labeled.batch for labeled in source.labeled)
        return EpochLoader(rows, self._disk_cache(), lambda _: class_weights)

    def check_totals(self, spec: ModelSpec, name: str, is_partial: bool) -> None:
        """Refuse rows that leave nothing to learn, once they have all been read."""
        if not self.class_sums.sum() > 0:
            raise DataError("every row has a weight of zero, so there is nothing to learn")
        if not is_partial:
            spec.labels.check_learnable(self.class_sums, name)
            spec.labels.check_not_ids(self.rows, name)

    def _sketched(self, source: OpenInput, sketch: SlotSketch | None, seen: int) -> Iterable[Batch]:
        def count(rows: LabeledBatch, skip: int) -> None:
            if sketch and rows.encoded:
                sketch.observe(rows.encoded, rows.used, skip)
            rows.drop_cells()

        # With two threads, reading keeps the second busy unless crosses slow the learner.
        busy = 1 if sketch and sketch.feature_spec.has_many_crosses else 2
        self.sketching = self.enter_context(BackgroundTask(has_core=self.threads > busy))

        def batches() -> Iterator[Batch]:
            for rows in source.labeled:
                skip = max(seen - self.rows, 0)
                if self.rows:
                    self.sketching.call(count, rows, skip)
                else:  # a job of one chunk starts no thread
                    count(rows, skip)
                yield self._totalled(rows.batch)
            self.sketching.result()

        return batches()

    def _totalled(self, batch: Batch) -> Batch:
        self.rows += len(batch)
        self.class_sums = add_by_class(self.class_sums, self.labels.class_sums(batch))
        return batch

    def _class_weights(self, spec: ModelSpec, loader: EpochLoader) -> ClassWeights:
        given = spec.settings.class_weight
        if given == "balanced" or (given and spec.loss.is_multiclass):  # a class may come late
            loader.fill()
        if given == "balanced":
            return spec.labels.balanced_weights(self.class_sums)
        return spec.labels.class_weights(given or {})

    def _disk_cache(self) -> DiskCache:
        return self.enter_context(contextlib.closing(DiskCache(self.run.temp_dir, self.threads)))


class ValidationRows:
    """The validation data of a run. Rows of a class that training has not met are left out."""

    def __init__(self, pipeline: InputPipeline, spec: ModelSpec, data: Data) -> None:
        self.labels, self.own = spec.labels, spec.labels.for_validation()
        self.reporter, weights = pipeline.reporter, validation_weights(pipeline.run)
        self.loader = pipeline.side_loader(replace(spec, labels=self.own), data, weights)

    def batches(self, caches: bool = True) -> Iterator[Batch]:
        """Without `caches`, they cannot be had again."""
        for batch in self.loader.epoch(0, caches):
            if known := self.labels.renumbered(batch, self.own):
                yield known

    def report_left_out(self) -> None:
        """Name the classes whose rows have had no part in the loss."""
        known = set(self.labels.values or ())
        if unknown := [quoted(each) for each in self.own.values or () if each not in known]:
            self.reporter.warn(
                f"the validation loss leaves out classes that training lacks: {listed(unknown, 5)}"
            )


def validation_weights(run: RunOptions) -> ClassWeights:
    """The class weights that undo the sampling of validation data."""
    return 1 / (run.validation_negative_rate or run.negative_rate or 1), 1.0


def _if_few(slots: np.ndarray, n_slots: int) -> np.ndarray | None:
    return slots if len(slots) < n_slots else None
