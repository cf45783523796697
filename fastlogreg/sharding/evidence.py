"""The guard's evidence in a sharded run, from the start of each of a fixed number of parts."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch, concatenate
from fastlogreg.features.batches.data import Data
from fastlogreg.features.encoding.drift import ColumnDrift
from fastlogreg.options import RunOptions
from fastlogreg.sharding.executor import ShardedExecutor
from fastlogreg.sharding.messages import BufferedReporter
from fastlogreg.sharding.pool import gather
from fastlogreg.sharding.shard_reader import ShardInput
from fastlogreg.sharding.shards import Shard, make_shards
from fastlogreg.state.fitted import FittedModel
from fastlogreg.training.guard import row_sample
from fastlogreg.training.guard.expectation import ScoredSample
from fastlogreg.training.guard.guard import (
    MATTERS,
    Guard,
    NewRows,
    ValidationChange,
    fraction_at_stake,
    mention_new_columns,
)

PARTS = 16
HEAD_ROWS = 4096


class ShardHead(NamedTuple):
    """What the first rows of a shard show."""

    sample: Batch  # weighted for the whole shard
    typical_weight: float
    drifts: list[ColumnDrift]
    new_columns: list[str]


class ShardedObserver:
    """Gathers the guard's evidence around a run that has yet to learn its first round."""

    def __init__(self, executor: ShardedExecutor, old: FittedModel) -> None:
        self.executor, self.old = executor, old.for_scoring()
        shared, validation = executor.pool.put(self.old), executor.validation

        def heads(shards: list[Shard], source: ShardInput) -> list[ShardHead]:
            entries = max(row_sample.MAX_ENTRIES // len(shards), row_sample.MAX_ROW_ENTRIES)
            tasks = executor.pool.map_shards(_head, shards, shared, source=source, entries=entries)
            return [head for head in gather(tasks) if head]

        source = executor.source._replace(class_weights=(1.0, 1.0))
        self.heads = heads(make_shards(executor.splits, PARTS), source)
        new_columns = self.heads[0].new_columns if self.heads else []
        mention_new_columns(new_columns, old.spec.settings, executor.reporter)
        self.held_out = heads(validation.shards, validation.source) if validation else []
        self.held_out_loss = validation.mean_loss(executor.state) if validation else 0.0

    def judge(self, new: FittedModel) -> None:
        """Put the model that the run has trained before the guard."""
        executor, old, heads = self.executor, self.old.log, self.heads
        if not heads:
            return
        negative, positive, *_ = old.choices.class_weights
        weights, means = np.array([each.labels[:2] for each in executor.reports if each.rows]).T
        labels = weights * means / positive
        stretches = np.column_stack([weights * (1 - means) / negative + labels, labels])
        drifts = [each for each in heads[0].drifts if all(each in head.drifts for head in heads)]
        typical = sum(head.typical_weight for head in heads) / len(heads)
        sample, change = self._scored(heads, new), None
        if executor.validation and self.held_out:
            rows = sum(shard.rows for shard in executor.validation.shards)
            losses = self.held_out_loss, min(new.log.validation_history)
            change = ValidationChange(
                rows, *losses, self._scored(self.held_out, new, len(old.class_sums))
            )
        new_rows = NewRows(executor.rows, stretches, typical, sample, drifts)
        Guard(executor.job, new.spec, old).judge(new_rows, change)

    def _scored(self, heads: list[ShardHead], new: FittedModel, classes: int = 0) -> ScoredSample:
        batch = concatenate([head.sample for head in heads]).with_classes_below(classes)
        # Copies, so that no table of weights is left on the models.
        return ScoredSample(
            batch, *(replace(each).weights.margins(batch) for each in (self.old, new))
        )


def _head(
    model: FittedModel, shard: Shard, source: ShardInput, run: RunOptions, entries: int
) -> ShardHead | None:
    """It reads on only while a column that matters is still suspect."""
    sample, monitor, messages = (
        row_sample.RowSample(entries),
        model.drift_monitor(),
        BufferedReporter(),
    )
    new_columns: list[str] = []
    with messages.allowing_no_rows():
        examples = model.spec.with_own_labels().examples(
            Data(shard.files, source.label), run, messages
        )
        new_columns += examples.new_columns
        with contextlib.closing(iter(examples)) as rows:
            for labeled in rows:
                monitor.observe(labeled.encoded)
                if head := labeled.batch[: HEAD_ROWS - sample.rows]:
                    sample.add(head.with_class_weights(*source.class_weights))
                stakes = (
                    fraction_at_stake(drift, model.spec, model.log) for drift in monitor.findings()
                )
                if sample.rows == HEAD_ROWS and max(stakes, default=0) < MATTERS:
                    break
    if (batch := sample.batch()) is None:
        return None
    batch = replace(batch.tight(), weights=batch.weights * shard.rows / sample.rows)
    return ShardHead(batch, sample.typical_weight, monitor.findings(), new_columns)
