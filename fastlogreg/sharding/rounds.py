"""The tasks of a round: learn each shard from one state, add up the results, and merge them."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.features.batches import sparse_rows
from fastlogreg.features.batches.batch import Batch, BatchQueue, concatenate, evenly
from fastlogreg.features.encoding.sketch import SketchSnapshot
from fastlogreg.features.labels.base import Labels
from fastlogreg.optim.learner import Learner, LearnerSnapshot
from fastlogreg.options import AUTO, RunOptions
from fastlogreg.sharding.merge import StateChange, merge, state_change
from fastlogreg.sharding.messages import BufferedReporter
from fastlogreg.sharding.pair_merge import add_pair_changes
from fastlogreg.sharding.shard_reader import HoldOut, ShardInput, read_shard
from fastlogreg.sharding.shards import Shard
from fastlogreg.sharding.sketch_merge import added_since, sketch_at
from fastlogreg.state.log import Measurement
from fastlogreg.state.margin_gap import MarginGap
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import DIVERGED
from fastlogreg.training.calibration import match_mean
from fastlogreg.training.importance import MAX_ENTRIES, ImportanceMeter
from fastlogreg.training.loaders.caches import DiskCache
from fastlogreg.training.loaders.loader import EpochLoader, OrderRules
from fastlogreg.training.loaders.order import LabelSummary
from fastlogreg.training.pair_importance import measure_pairs

IMPORTANCE_BATCHES = 4
RARE = 0.02  # a class's fraction of the weight
FEWEST_EVENTS = 64  # of a rare class, for a round to tell its rate


class SharedState(NamedTuple):
    """The model as the workers have it. Tasks never change one; they make the next."""

    spec: ModelSpec
    learner: LearnerSnapshot

    @classmethod
    def of(cls, spec: ModelSpec, learner: Learner) -> "SharedState":
        """An interaction's few pending steps are dropped, or every shard would take them."""
        snapshot = learner.snapshot()
        pairs = snapshot.pairs and replace(snapshot.pairs, pending=None)
        return cls(spec, replace(snapshot, loss_sums=np.zeros(2), pairs=pairs))


class RoundPlan(NamedTuple):
    """What all the tasks of one round are told."""

    source: ShardInput
    epoch: int
    rows: int  # roughly
    shuffles: bool
    dispersion: float


class ShardReport(NamedTuple):
    """What the client hears of a shard."""

    messages: BufferedReporter
    rows: int
    labels: LabelSummary
    update_bytes: int = 0
    sketch_bytes: int = 0  # that it started from
    seconds: float = 0
    classes: Labels | None = None  # all that a multiclass model has met
    class_sums: np.ndarray = np.zeros(0)  # of those


@dataclass(frozen=True)
class Update:
    """What some shards learned. All of it adds up."""

    change: StateChange
    step_state: np.ndarray  # its increase
    loss_sums: np.ndarray
    label_sum: float
    rows: int
    held_out: list[Batch]
    labels: list[Labels]
    seconds: float = 0  # spent adding, along the slowest path through the tree


class ShardResult(NamedTuple):
    """All that learning a shard gives. Each part goes its own way."""

    update: Update
    sketch: SketchSnapshot | None
    report: ShardReport


class RoundReport(NamedTuple):
    """What the client hears of a merge."""

    loss_sum: float
    weight_sum: float
    label_sum: float
    importance: list[Measurement]
    pair_importance: list[float]
    margin_variance: float | None
    margin_gap: MarginGap | None
    step_size: float
    state_bytes: int
    merge_seconds: float


class RoundResult(NamedTuple):
    """The state for the next round, and the report of this one."""

    state: SharedState
    report: RoundReport


def learn_shard(
    state: SharedState,
    counted: SketchSnapshot | None = None,
    *,
    shard: Shard,
    plan: RoundPlan,
    run: RunOptions,
    position: int,
) -> ShardResult:
    """Learn one shard. `position` is roughly how many rows come before it."""
    started, messages = time.perf_counter(), BufferedReporter()
    spec, learner = state.spec.with_own_labels(), Learner.from_snapshot(state.learner)
    sketch = counted and sketch_at(counted, spec, position)
    hold_out = HoldOut(plan.rows)
    class_sums = np.zeros(n_classes := learner.config.n_classes)

    def known(batches: Iterator[Batch]) -> Iterator[Batch]:
        """A round that meets a new class is run again, once all the shards' states have it."""
        for batch in filter(None, (each.with_classes_below(n_classes) for each in batches)):
            class_sums[:] += np.bincount(batch.labels.astype(np.intp), batch.weights, n_classes)
            yield batch

    read = read_shard(spec, shard, plan.source, run, messages, sketch)
    rows = BatchQueue(hold_out.rest_of(known(read) if n_classes else read))
    with contextlib.closing(DiskCache(run.temp_dir, run.n_jobs or 1)) as disk:
        if plan.shuffles and rows.peek():
            loader = EpochLoader(
                rows, disk, lambda _: (1, 1), OrderRules(True, spec.settings.random_state)
            )
            rows = BatchQueue(loader.epoch(plan.epoch))
        for batch in rows:
            learner.learn(batch, spec.loss.sampling_offset(run.negative_rate), run.n_jobs or 1)
    with np.errstate(all="ignore"):  # the merge stops a run that has diverged
        change = state_change(state.learner, learner, plan.dispersion)
    update = Update(
        change=change._replace(shards=1 if hold_out.rows else 0),
        step_state=learner.step_state - state.learner.step_state,
        loss_sums=learner.loss_sums,
        label_sum=hold_out.label_sum,
        rows=hold_out.rows,
        held_out=[concatenate(hold_out.batches)] if hold_out.batches else [],
        labels=[spec.labels],
    )
    added = added_since(counted, sketch) if counted and sketch else None
    sizes = change.nbytes + (added.nbytes if added else 0), counted.nbytes if counted else 0
    seconds = time.perf_counter() - started
    classes = spec.labels if n_classes else None
    report = ShardReport(
        messages, update.rows, hold_out.labels(), *sizes, seconds, classes, class_sums
    )
    return ShardResult(update, added, report)


def add_updates(*parts: Update) -> Update:
    """The sum of some updates, in their order."""
    started = time.perf_counter()
    slots, terms, shards, pairs = zip(*(part.change for part in parts), strict=True)
    pair_change = add_pair_changes(pairs) if pairs[0] else None
    return Update(
        change=StateChange(
            sparse_rows.add(*slots), np.sum(terms, axis=0), sum(shards), pair_change
        ),
        step_state=np.sum([part.step_state for part in parts], axis=0),
        loss_sums=np.sum([part.loss_sums for part in parts], axis=0),
        label_sum=sum(part.label_sum for part in parts),
        rows=sum(part.rows for part in parts),
        held_out=[batch for part in parts for batch in part.held_out],
        labels=[labels for part in parts for labels in part.labels],
        seconds=max(part.seconds for part in parts) + time.perf_counter() - started,
    )


def merge_round(
    state: SharedState, update: Update, *, plan: RoundPlan, run: RunOptions
) -> RoundResult:
    """Merge the shards' changes, and then learn the rows that they held out."""
    started = time.perf_counter()
    spec, learner = state.spec.with_own_labels(), Learner.from_snapshot(state.learner)
    offset, step_size, importance = spec.loss.sampling_offset(run.negative_rate), 0.0, []
    variance, gap, pairs = None, None, []
    for labels in update.labels:
        spec.labels.merge(labels, spec.featurizer.label)
    if update.rows:
        held_out = concatenate(update.held_out)
        held_out = held_out.take(np.random.default_rng(0).permutation(len(held_out)))
        mean = _mean_to_match(spec, update, held_out)
        with np.errstate(all="ignore"):
            step_size = merge(learner, update.change, plan.dispersion, held_out, offset, mean)
            learner.step_state += update.step_state
            if plan.epoch == 0 and spec.featurizer.column_groups():
                meter = ImportanceMeter(spec.featurizer.as_table())
                batches = itertools.islice(evenly([held_out], MAX_ENTRIES), IMPORTANCE_BATCHES)
                importance = [meter.measure(learner, 0, batch, offset) for batch in batches]
            learner.learn(held_out, offset)
            variance, gap = learner.margin_variance(held_out), MarginGap.of(learner, held_out)
            pairs = measure_pairs(learner, held_out, offset)
            if mean:
                match_mean(learner, held_out, offset, mean)
    loss, weight = (learner.loss_sums + update.loss_sums).tolist()
    if not math.isfinite(loss):
        raise TrainingError(DIVERGED)
    merged, size = SharedState.of(spec, learner), state.learner.slot_state.nbytes
    seconds = update.seconds + time.perf_counter() - started
    measured = importance, pairs, variance, gap
    return RoundResult(
        merged, RoundReport(loss, weight, update.label_sum, *measured, step_size, size, seconds)
    )


def _mean_to_match(spec: ModelSpec, update: Update, held_out: Batch) -> float | None:
    """The round's mean label, where rare clicks or many crosses leave a merge miscalibrated."""
    mean = float(update.label_sum / (update.loss_sums[-1] + held_out.row_weights().sum() or 1))
    rate = spec.loss.event_rate(mean)
    if rate is None or spec.settings.learning_rate != AUTO or not spec.settings.fit_intercept:
        return None
    is_needed = rate < RARE or spec.featurizer.has_many_crosses
    return mean if is_needed and rate * update.rows >= FEWEST_EVENTS else None
