"""Running epochs on a pool of workers, as rounds of shards that each end in a merge."""

import functools
import itertools
import logging
import time
from collections import Counter

import numpy as np

from fastlogreg.errors import no_rows
from fastlogreg.io.splits import Split
from fastlogreg.optim.learner import Learner
from fastlogreg.options import AUTO
from fastlogreg.runtime.reporter import counted
from fastlogreg.sharding import rounds, stages
from fastlogreg.sharding.gradient import sharded_gradient
from fastlogreg.sharding.messages import replay
from fastlogreg.sharding.pool import Future, WorkerPool
from fastlogreg.sharding.rounds import RoundPlan, RoundReport, ShardReport, SharedState
from fastlogreg.sharding.shard_reader import ShardInput, is_sorted
from fastlogreg.sharding.shards import Shard, make_shards, plan_rounds, shuffled
from fastlogreg.sharding.sketch_merge import merge_sketches
from fastlogreg.sharding.validation import ShardedValidation
from fastlogreg.state.log import Progress, add_by_class
from fastlogreg.training import solver
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.loaders.loader import SortedInput
from fastlogreg.training.plan import Plan
from fastlogreg.training.trainer import Executor

LOGGER = logging.getLogger("fastlogreg.cluster")


class ShardedExecutor(Executor):
    """Directs the workers. The log is here; `state` and `sketch` are futures, and stay there."""

    def __init__(
        self,
        pool: WorkerPool,
        job: TrainingJob,
        first: Future,
        splits: list[Split],
        unlearned: list[Split],
    ) -> None:
        """`first` is a `FirstState`, which has yet to learn the `unlearned` among the `splits`."""
        self.pool, self.job, self.reporter = pool, job, job.reporter
        self.splits, self.unlearned = splits, unlearned
        self.state, self.sketch = pool.attribute(first, "state"), pool.attribute(first, "sketch")
        [(self.spec, self.log, report)] = pool.fetch([first], "summary")
        self.is_new = not self.log.runs
        epochs, pairs = self.spec.settings.online_epochs, self.log.pair_choices
        epochs = (
            pairs.epochs if pairs and self.is_new and self.spec.settings.epochs == AUTO else epochs
        )
        self.plan = Plan(epochs, self.spec.uses_solver and self.is_new)
        self.progress = Progress([], self.log.rows - report.rows)
        self.source = ShardInput(job.data.label_column, self.log.choices.class_weights)
        self.validation = job.validation and ShardedValidation(
            pool, job.validation, self.spec, job.reporter
        )
        self.reports: list[ShardReport] = [report]  # of the first epoch
        self.passed_over: Counter[str] = Counter()
        self.best: Future | None = None

    @property
    def rows(self) -> int:
        """How many this run has learned."""
        return self.log.rows - self.progress.rows_before

    def train(self, epoch: int) -> np.ndarray:
        log, splits, sums = self.log, self.unlearned, np.zeros(2)
        if epoch:
            self.state = self.pool.submit(stages.next_epoch, self.state, rows=log.rows)
            splits = shuffled(self.splits, self.spec.settings, epoch + 1)
        elif self.is_new:
            sums += log.loss_sum, log.weight_sum  # of the warm start
        learned, schedule = log.rows, plan_rounds(splits, log.rows, self.pool.n_shards)
        for number, shards in enumerate(schedule, 1):
            rows, report = self._round(shards, learned, epoch)
            learned += rows
            sums += report.loss_sum, report.weight_sum
            done = f"{rows:,} rows in {counted(len(shards), 'shard')}"
            loss = report.loss_sum / (report.weight_sum or 1)
            self.reporter.note(f"round {number} of {len(schedule)}: {done}, loss {loss:.6g}")
        if not epoch:
            self.passed_over = replay([report.messages for report in self.reports], self.reporter)
            self._check_labels()
        return np.array([[sums[0] / (sums[1] or 1)]])

    def validate(self) -> np.ndarray | None:
        return np.array([self.validation.mean_loss(self.state)]) if self.validation else None

    def remember(self, candidate: int) -> None:
        self.best = self.state

    def finish(self, candidate: int) -> None:
        self.state = self.best or self.state

    def converge(self) -> None:
        spec, snapshot = self.state.result()
        learner, slots = Learner.from_snapshot(snapshot), snapshot.slot_state.slots
        shards = make_shards(self.splits, self.pool.n_shards)
        gradient = functools.partial(
            sharded_gradient, self.pool, self.state, slots, shards, self.source
        )
        self.reporter.restart()
        solver.converge(learner, spec, self.log, gradient, self.reporter)
        self.state = self.pool.put(SharedState.of(spec, learner))

    def _round(self, shards: list[Shard], learned: int, epoch: int) -> tuple[int, RoundReport]:
        """Returns the number of rows, and the merge's report."""
        pool, log, started = self.pool, self.log, time.perf_counter()
        *positions, end = itertools.accumulate((shard.rows for shard in shards), initial=learned)
        dispersion = self.spec.loss.dispersion(log.mean_loss) * log.weight_sum / log.rows or 1.0
        plan = RoundPlan(self.source, epoch, end - learned, log.choices.shuffle, dispersion)
        futures = [self.state] if epoch else [self.state, self.sketch]
        learn = functools.partial(
            pool.submit, rounds.learn_shard, *futures, plan=plan, run=pool.run
        )
        results = [
            learn(shard=shard, position=positions[index], worker_index=index)
            for index, shard in enumerate(shards)
        ]
        update = pool.reduce(
            rounds.add_updates, [pool.attribute(each, "update") for each in results]
        )
        merged = pool.submit(rounds.merge_round, self.state, update, plan=plan, run=pool.run)
        if self.spec.loss.is_multiclass and self._add_classes(pool.fetch(results, "report")):
            return self._round(shards, learned, epoch)
        self.state = pool.attribute(merged, "state")
        if (
            not epoch and self.spec.featurizer.column_groups()
        ):  # beside the merge, on another worker
            sketches = [pool.attribute(each, "sketch") for each in results]
            self.sketch = pool.reduce(merge_sketches, [self.sketch, *sketches])
        reports = pool.fetch(results, "report")
        rows = sum(report.rows for report in reports)
        if not epoch:
            self.reports += reports
            by_class = (report.class_sums for report in reports)
            log.class_sums = add_by_class(np.array(log.class_sums), *by_class).tolist()
            self._check_order()
        [report] = pool.fetch([merged], "report")
        if not epoch:
            self._record(rows, report)
        log.margin_variance = report.margin_variance or log.margin_variance
        log.margin_gap = report.margin_gap or log.margin_gap
        log.add_pair_importance(report.pair_importance)
        _log_round(reports, report, time.perf_counter() - started)
        return rows, report

    def _add_classes(self, reports: list[ShardReport]) -> bool:
        """Give the state the classes that shards have met. Returns whether any is new."""
        labels, before = self.spec.labels, self.spec.labels.n_classes
        for report in reports:
            labels.merge(report.classes or labels, self.spec.featurizer.label)
        if has_new := labels.n_classes > before:
            self.state = self.pool.submit(stages.with_classes, self.state, labels=labels.copy())
        return has_new

    def _record(self, rows: int, report: RoundReport) -> None:
        self.log.add_rows(rows, report.loss_sum, report.weight_sum)
        self.log.label_sum += 0 if self.log.class_sums else report.label_sum
        for sums in report.importance:
            self.log.add_importance(sums, self.log.rows)

    def _check_order(self) -> None:
        minds_order = self.spec.settings.shuffle is not False and not self.plan.converges
        if minds_order and is_sorted([report.labels for report in self.reports]):
            raise SortedInput

    def _check_labels(self) -> None:
        name = self.job.data.source[0].name
        if not self.rows:
            raise no_rows(name)
        if self.is_new and not self.job.is_partial:
            weights, means, *_ = np.array([report.labels for report in self.reports], float).T
            sums = np.array(self.log.class_sums or np.array([1 - means, means]) @ weights)
            self.spec.labels.check_learnable(sums, name)


def _log_round(shards: list[ShardReport], merge: RoundReport, seconds: float) -> None:
    facts = {
        "rows": sum(shard.rows for shard in shards),
        "shards": len(shards),
        "step_size": merge.step_size,
        "state_bytes": merge.state_bytes + max(shard.sketch_bytes for shard in shards),
        "update_bytes": sum(shard.update_bytes for shard in shards),
        "learn_seconds": sum(shard.seconds for shard in shards),
        "merge_seconds": merge.merge_seconds,
        "seconds": seconds,
    }
    LOGGER.debug("round: %s", facts, extra={"facts": facts})
