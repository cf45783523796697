"""One run on a cluster, as the client directs it: a warm start, then rounds that grow."""

import itertools
import logging
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from fastlogreg.distributed import descending, stages, worker
from fastlogreg.distributed.connection import Cluster, Future, in_turn
from fastlogreg.distributed.splits import plan_splits
from fastlogreg.distributed.stages import Resumed
from fastlogreg.distributed.validating import Validation
from fastlogreg.errors import DataError, no_rows
from fastlogreg.features.examples import Data
from fastlogreg.features.table_featurizer import request_for
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Split
from fastlogreg.models.model import Model, ModelSpec, Record
from fastlogreg.runtime.reporter import counted
from fastlogreg.training import fingerprints
from fastlogreg.training.job import GOES_ON_WITH_FTRL, Training
from fastlogreg.training.sharded import rounds, shard_reader, shards, sketch_merge
from fastlogreg.training.sharded.shards import Shard
from fastlogreg.training.state import Blueprint
from fastlogreg.training.summary import choice_summary, role_summary
from fastlogreg.training.trainer import PATIENCE, STOPPED_EARLY

WARM_ROWS = 200_000
LOG = logging.getLogger("fastlogreg.cluster")


class Sorted(Exception):
    """The shares' labels are too unlike for their models to merge."""


class Director:
    """One run. `state` and `votes` are futures, so they stay on the workers."""

    def __init__(
        self,
        cluster: Cluster,
        training: Training,
        data: Data,
        held_out: Data | None,
        start: Blueprint | Resumed,
    ) -> None:
        self.cluster, self.training, self.reporter = cluster, training, training.reporter
        self.data, self.held_out = data, held_out
        self.start, self.settings = start, start.settings
        self.is_new = isinstance(start, Blueprint)
        self.converges = self.is_new and self.settings.optimizer == "lbfgs"
        self.validation: Validation | None = None
        self.reports: list[rounds.Report] = []  # of the first epoch
        self.history: list[float] = []

    def direct(self) -> Model | None:
        """None if the input is too small to be worth sharing."""
        found = plan_splits(self.cluster, self.data.source, self._request())
        # The warm start need not wait for the rest of the survey, unless it may be any rows.
        splits = (
            list(found) if self.settings.shuffle is True else shards.first(found, 2 * WARM_ROWS)
        )
        if sum(split.rows for split in splits) <= 2 * WARM_ROWS:
            return None
        identities = self._identify_files()
        begun, unlearned = self._submit_start(self._ordered(splits, 0))
        later = list(found)
        splits, unlearned = splits + later, unlearned + later
        spec, record = self._begin(begun)
        del begun  # so that the workers can free the first state
        passed_over = self._first_epoch(unlearned, spec, record)
        if self.converges:
            epochs = self._converge(splits)
        else:
            earlier_rows = 0 if self.is_new else record.rows
            epochs = self._later_epochs(splits, earlier_rows + self.training.rows)
        return self._finish(identities, passed_over, epochs)

    def _request(self) -> ReadRequest:
        if isinstance(self.start, Resumed):
            return request_for(self.start.model.spec, self.cluster.run)
        columns = self.data.y, self.settings.weight_column, self.settings.impressions_column
        return ReadRequest(self.cluster.run, [name for name in columns if isinstance(name, str)])

    def _identify_files(self) -> list[Future]:
        files = self.data.source
        step = len(files) // self.cluster.shares + 1
        groups = (files[at : at + step] for at in range(0, len(files), step))
        return [self.cluster.submit(fingerprints.identities, files=group) for group in groups]

    def _ordered(self, splits: list[Split], epoch: int) -> list[Split]:
        if self.settings.shuffle is not True:
            return splits
        random = np.random.default_rng([self.settings.random_state, epoch])
        return [splits[index] for index in random.permutation(len(splits))]

    def _submit_start(self, splits: list[Split]) -> tuple[Future, list[Split]]:
        """The task that makes the first state, and the units that it leaves to learn."""
        cluster, start = self.cluster, self.start
        if isinstance(start, Resumed):
            return cluster.submit(stages.reopen, model=start.model, settings=start.settings), splits
        head, rest = shards.split_head(splits, WARM_ROWS)
        data = replace(self.data, source=shards.joined(head).files)
        task = cluster.submit(
            stages.warm_start, data=data, run=cluster.run, start=start, priority=1
        )
        return task, rest

    def _begin(self, begun: Future) -> tuple[ModelSpec, Record]:
        self.state = self.cluster.part(begun, "state")
        self.votes = self.cluster.part(begun, "votes")
        [(spec, record, report)] = self.cluster.fetch([begun], "summary")
        self.reports.append(report)
        if self.is_new:
            chosen = choice_summary(self.settings, record.choices, False)
            for line in filter(None, [*role_summary(spec), chosen]):
                self.reporter.note(line)
        elif self.settings.optimizer == "lbfgs":
            self.reporter.note(GOES_ON_WITH_FTRL)
        return spec, record

    def _first_epoch(self, splits: list[Split], spec: ModelSpec, record: Record) -> Counter[str]:
        """Returns the counts of the rows that were passed over."""
        if self.held_out:
            self.validation = Validation(self.cluster, self.held_out, spec, self.reporter)
        sums = np.array([record.loss_sum, record.weight_sum]) if self.is_new else np.zeros(2)
        self._epoch(splits, record.rows, 0, sums)
        passed_over = worker.pass_on([report.minutes for report in self.reports], self.reporter)
        self.training.rows = sum(report.rows for report in self.reports)
        self._check_labels(spec)
        return passed_over

    def _epoch(self, splits: list[Split], learned: int, epoch: int, sums: np.ndarray) -> None:
        plan = shards.rounds(splits, learned, self.cluster.shares)
        for number, dealt in enumerate(plan, 1):
            started = time.perf_counter()
            reports, facts = self._round(dealt, learned, epoch)
            rows = sum(report.rows for report in reports)
            learned += rows
            sums += facts["loss"], facts["weight"]
            _log_round(number, reports, facts, time.perf_counter() - started)
            self.reporter.note(
                f"round {number} of {len(plan)}: {rows:,} rows in {counted(len(dealt), 'shard')}, "
                f"loss {facts['loss'] / (facts['weight'] or 1):.6g}"
            )
        self.history.append(float(sums[0] / (sums[1] or 1)))

    def _round(
        self, dealt: list[Shard], learned: int, epoch: int
    ) -> tuple[list[rounds.Report], dict[str, float]]:
        cluster, is_first = self.cluster, epoch == 0
        results = self._submit_lessons(dealt, learned, epoch)
        update = cluster.tree(rounds.add_updates, [cluster.part(own, "update") for own in results])
        merged = cluster.submit(
            rounds.merge_round, self.state, update, run=cluster.run, is_new=is_first
        )
        self.state = cluster.part(merged, "state")
        if is_first:  # beside the merge, on another worker
            cast = [cluster.part(each, "votes") for each in results]
            self.votes = cluster.tree(sketch_merge.combine, [self.votes, *cast])
        reports = cluster.fetch(results, "report")
        if is_first:
            self.reports += reports
            self._check_order()
        return reports, cluster.fetch([merged], "facts")[0]

    def _submit_lessons(self, dealt: list[Shard], learned: int, epoch: int) -> list[Future]:
        futures = [self.state, self.votes] if epoch == 0 else [self.state]
        *positions, end = itertools.accumulate((shard.rows for shard in dealt), initial=learned)
        return [
            self.cluster.submit(
                rounds.learn,
                *futures,
                shard=shard,
                label=self.data.y,
                run=self.cluster.run,
                position=position,
                round_rows=end - learned,
                epoch=epoch,
                seat=seat,
            )
            for seat, (shard, position) in enumerate(zip(dealt, positions, strict=True))
        ]

    def _check_order(self) -> None:
        minds_order = self.settings.shuffle is not False and not self.converges
        if minds_order and shard_reader.is_sorted([report.labels for report in self.reports]):
            raise Sorted

    def _check_labels(self, spec: ModelSpec) -> None:
        name = self.data.source[0].name
        if not self.training.rows:
            raise no_rows(name)
        means = {report.labels.mean for report in self.reports if report.labels.weight}
        needs_both = self.is_new and spec.is_logistic and not self.training.is_partial
        if needs_both and means in ({0}, {1}):
            raise DataError(f"{name}: the rows have only one class; training needs both")

    def _later_epochs(self, splits: list[Split], rows: int) -> int:
        """Returns the number of the epoch that is kept."""
        validation = self.validation
        epochs = self.settings.online_epochs
        best, kept = None, 0
        for epoch in range(1, epochs + 1):
            if epoch > 1:
                self.state = self.cluster.submit(stages.next_epoch, self.state, rows=rows)
                self._epoch(self._ordered(splits, epoch), rows, epoch - 1, np.zeros(2))
            line = f"epoch {epoch}: loss {self.history[-1]:.6g}"
            if validation:
                self.reporter.note(f"{line}, held-out loss {validation.measure(self.state):.6g}")
            elif epochs > 1:
                self.reporter.note(line)
            if not validation or np.argmin(validation.history) == epoch - 1:
                best, kept = self.state, epoch
            elif epoch - kept >= PATIENCE:
                break
        if kept < len(self.history):
            self.reporter.note(STOPPED_EARLY.format(kept))
        self.state = best
        return kept

    def _converge(self, splits: list[Split]) -> int:
        """Returns the number of epochs, of which each step of L-BFGS is one."""
        dealt = shards.deal(splits, self.cluster.shares)
        self.state = descending.converge(
            self.cluster, self.state, dealt, self.data.y, self.history, self.reporter
        )
        if self.validation:
            self.reporter.note(f"held-out loss {self.validation.measure(self.state):.6g}")
        return len(self.history)

    def _finish(self, identities: list[Future], passed_over: Counter[str], epochs: int) -> Model:
        model = self.cluster.submit(stages.finish, self.state, self.votes).result()
        record = model.record
        record.runs += 1
        record.negative_rate = self.cluster.run.negative_rate
        record.history = self.history
        record.validation_history = self.validation.history if self.validation else []
        record.files += itertools.chain.from_iterable(in_turn(identities))
        record.passed_over = dict(passed_over)
        record.choices |= {"epochs": epochs, "reorders": False}
        return model


def _log_round(
    number: int, reports: list[rounds.Report], merged: dict[str, float], seconds: float
) -> None:
    facts = merged | {
        "state_bytes": merged["state_bytes"] + max(report.census_bytes for report in reports),
        "rows": sum(report.rows for report in reports),
        "shares": len(reports),
        "update_bytes": sum(report.nbytes for report in reports),
        "learn_seconds": sum(report.seconds for report in reports),
        "seconds": seconds,
    }
    LOG.debug("round %d: %s", number, facts, extra={"facts": facts})
