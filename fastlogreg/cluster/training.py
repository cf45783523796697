"""Training on a cluster, as the client directs it: a warm start, then rounds that grow."""

import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastlogreg.cluster import rounds, shares, stages, votes, worker
from fastlogreg.cluster.connection import Cluster, Future, connected, in_turn
from fastlogreg.cluster.shares import Share, Unit
from fastlogreg.cluster.state import Learned
from fastlogreg.cluster.survey import files_of, survey
from fastlogreg.errors import DataError, OptionError
from fastlogreg.jobs.examples import Data
from fastlogreg.jobs.summary import choice_summary, role_summary
from fastlogreg.jobs.training import converging, fingerprints, resuming
from fastlogreg.jobs.training.course import PATIENCE
from fastlogreg.jobs.training.training import GOES_ON_WITH_FTRL, Training
from fastlogreg.jobs.walking import counted, request_for
from fastlogreg.learning.losses import Loss
from fastlogreg.learning.weights import Weights
from fastlogreg.model.model import Model, Record, Schema
from fastlogreg.options import AUTO, Settings, spelled
from fastlogreg.sources.request import Request

WARM_ROWS = 200_000
MOST_EXPLAINED = 0.2  # of the labels' variance, by which share a row is in
SORTED = (
    "the labels come in long runs, so one worker must shuffle and learn all the rows; "
    "to use every worker, mix the rows or choose --optimizer lbfgs"
)
LOG = logging.getLogger("fastlogreg.cluster")


class Sorted(Exception):
    """The shares' labels are too unlike for their models to merge."""


def train(training: Training, loss: Loss, settings: Settings, *rest: Any) -> Model:
    """The arguments are those of `Training.new`."""
    if settings.class_weight == "balanced":
        raise OptionError("on a cluster, give --class-weight as numbers rather than 'balanced'")
    return _run(training, settings, (loss, settings, *rest))


def resume(training: Training, model: Model, given: Mapping[str, Any]) -> Model:
    if model.record.unfinished:
        raise OptionError("a checkpoint's run must be finished on one machine; leave out scheduler")
    settings = resuming.resumed_settings(model.schema, model.record, given)
    resuming.check_negative_rate(model.record, training.run)
    return _run(training, settings, (replace(model), vars(settings)))


def _run(training: Training, settings: Settings, start: tuple[Any, ...]) -> Model:
    for name, is_refused in {
        "optimizer": settings.optimizer not in ("ftrl", "lbfgs"),
        "batch_size": settings.batch_size != 1,
        "half_life": settings.half_life,
        "checkpoint": training.run.checkpoint,
    }.items():
        if is_refused:
            value = (vars(settings) | vars(training.run))[name]
            raise OptionError(
                f"{spelled(name)} {value} does not work on a cluster; leave it or the scheduler out"
            )
    data = replace(training.data, source=files_of(training.data))
    held_out = training.validation
    held_out = held_out and replace(held_out, source=files_of(held_out))
    with connected(training.run) as cluster:
        try:
            if model := Director(cluster, training, data, held_out, settings).direct(start):
                return model
        except Sorted:
            training.voice.warn(SORTED)
        run = replace(training.run, scheduler=None)
        model, training.rows, minutes = cluster.submit(
            stages.alone,
            data=data,
            validation=held_out,
            run=run,
            is_partial=training.is_partial,
            start=start,
        ).result()
        worker.pass_on([minutes], training.voice)
        return model


class Director:
    """One run. `state` and `votes` are futures, so they stay on the workers."""

    def __init__(
        self,
        cluster: Cluster,
        training: Training,
        data: Data,
        held_out: Data | None,
        settings: Settings,
    ) -> None:
        self.cluster = cluster
        self.training = training
        self.voice = training.voice
        self.data, self.held_out, self.settings = data, held_out, settings
        self.reading: dict[str, Any] = {"label": data.y, "run": cluster.run}
        self.reports: list[rounds.Report] = []  # of the first epoch
        self.history: list[float] = []
        self.validation_history: list[float] = []

    def direct(self, start: tuple[Any, ...]) -> Model | None:
        """None if the input is too small to be worth sharing."""
        cluster, settings, old = self.cluster, self.settings, start[0]
        is_new = not isinstance(old, Model)
        if is_new:
            columns = self.data.y, settings.weight_column, settings.impressions_column
            request = Request(cluster.run, [name for name in columns if isinstance(name, str)])
        else:
            request = request_for(old.schema, cluster.run)
        found = survey(cluster, self.data.source, request)
        # The warm start need not wait for the rest of the survey, unless it may be any rows.
        units = list(found) if settings.shuffle is True else shares.first(found, 2 * WARM_ROWS)
        if sum(unit.rows for unit in units) <= 2 * WARM_ROWS:
            return None
        identities = [
            cluster.submit(fingerprints.identities, files=part) for part in self._file_lists()
        ]
        order = self._ordered(units, 0)
        if is_new:
            head, order = shares.split_head(order, WARM_ROWS)
            begun = cluster.submit(
                stages.warm_start,
                data=replace(self.data, source=shares.joined(head).files),
                run=cluster.run,
                loss=old,
                settings=settings,
                rest=start[2:],
                priority=1,
            )
        else:
            begun = cluster.submit(stages.reopen, model=old, settings=settings)
        later = list(found)
        units, order = units + later, order + later
        schema, record = self._begin(begun, is_new)
        del begun
        self.converges = settings.optimizer == "lbfgs" and is_new
        self.tests = self._held_out_shares(schema)
        sums = [record.loss_sum, record.weight_sum] if is_new else [0.0, 0.0]
        self._epoch(order, record.rows, 0, np.array(sums))
        passed_over = worker.pass_on([report.minutes for report in self.reports], self.voice)
        self.training.rows = sum(report.rows for report in self.reports)
        self._check_labels(schema, is_new)
        if self.converges:
            epochs = self._converge(shares.deal(units, cluster.shares))
        else:
            epochs = self._later_epochs(units, self.training.rows + (0 if is_new else record.rows))
        model = cluster.submit(stages.finish, self.state, self.votes).result()
        record = model.record
        record.runs = record.runs + 1
        record.negative_rate = cluster.run.negative_rate
        record.history, record.validation_history = self.history, self.validation_history
        record.files += itertools.chain.from_iterable(in_turn(identities))
        record.passed_over = dict(passed_over)
        record.choices |= {"epochs": epochs, "reorders": False}
        return model

    def _file_lists(self) -> list[list[Any]]:
        files = self.data.source
        step = len(self.data.source) // self.cluster.shares + 1
        return [files[at : at + step] for at in range(0, len(files), step)]

    def _ordered(self, units: list[Unit], epoch: int) -> list[Unit]:
        if self.settings.shuffle is not True:
            return units
        random = np.random.default_rng([self.settings.random_state, epoch])
        return [units[index] for index in random.permutation(len(units))]

    def _part(self, future: Future, name: str) -> Future:
        return self.cluster.submit(worker.attribute, future, name=name)

    def _begin(self, begun: Future, is_new: bool) -> tuple[Schema, Record]:
        self.state = self._part(begun, "state")
        self.votes = self._part(begun, "votes")
        [(schema, record, report)] = self.cluster.fetch([begun], "summary")
        self.reports.append(report)
        if is_new:
            chosen = choice_summary(self.settings, record.choices, False)
            for line in filter(None, [*role_summary(schema), chosen]):
                self.voice.note(line)
        elif self.settings.optimizer == "lbfgs":
            self.voice.note(GOES_ON_WITH_FTRL)
        return schema, record

    def _epoch(self, units: list[Unit], learned: int, epoch: int, sums: np.ndarray) -> None:
        plan = shares.rounds(units, learned, self.cluster.shares)
        for number, dealt in enumerate(plan, 1):
            started = time.perf_counter()
            reports, facts = self._round(dealt, learned, epoch)
            sums += facts["loss"], facts["weight"]
            learned += (rows := sum(report.rows for report in reports))
            facts["state_bytes"] += max(report.census_bytes for report in reports)
            facts |= {
                "rows": rows,
                "shares": len(dealt),
                "update_bytes": sum(report.nbytes for report in reports),
                "learn_seconds": sum(report.seconds for report in reports),
                "seconds": time.perf_counter() - started,
            }
            LOG.debug("round %d: %s", number, facts, extra={"facts": facts})
            self.voice.note(
                f"round {number} of {len(plan)}: {rows:,} rows in {counted(len(dealt), 'share')}, "
                f"loss {facts['loss'] / (facts['weight'] or 1):.6g}"
            )
        self.history.append(float(sums[0] / (sums[1] or 1)))

    def _round(
        self, dealt: list[Share], learned: int, epoch: int
    ) -> tuple[list[rounds.Report], dict[str, float]]:
        cluster, is_new = self.cluster, epoch == 0
        *positions, end = itertools.accumulate((share.rows for share in dealt), initial=learned)
        results = [
            cluster.submit(
                rounds.learn,
                self.state,
                *[self.votes] * is_new,
                share=share,
                position=position,
                round_rows=end - learned,
                epoch=epoch,
                seat=seat,
                **self.reading,
            )
            for seat, (share, position) in enumerate(zip(dealt, positions, strict=True))
        ]
        update = cluster.tree(rounds.add_updates, [self._part(each, "update") for each in results])
        merged = cluster.submit(rounds.merge, self.state, update, run=cluster.run, is_new=is_new)
        self.state = self._part(merged, "state")
        if is_new:  # beside the merge, on another worker
            cast = [self._part(each, "votes") for each in results]
            self.votes = cluster.tree(votes.combine, [self.votes, *cast])
        reports = cluster.fetch(results, "report")
        if is_new:
            self.reports += reports
            minds_order = self.settings.shuffle is not False and not self.converges
            if minds_order and _is_sorted([report.labels for report in self.reports]):
                raise Sorted
        return reports, cluster.fetch([merged], "facts")[0]

    def _check_labels(self, schema: Schema, is_new: bool) -> None:
        means = {report.labels.mean for report in self.reports if report.labels.weight}
        needs_both = is_new and schema.is_logistic and not self.training.is_partial
        if not self.training.rows:
            raise DataError(f"{self.data.source[0].name}: there are no rows to use")
        if needs_both and means in ({0}, {1}):
            name = self.data.source[0].name
            raise DataError(f"{name}: the rows have only one class; training needs both")

    def _later_epochs(self, units: list[Unit], rows: int) -> int:
        """Returns the number of the epoch that is kept."""
        wanted = self.settings.epochs
        epochs = 1 if wanted == AUTO or self.settings.optimizer == "lbfgs" else wanted
        best = kept = 0
        for epoch in range(1, epochs + 1):
            if epoch > 1:
                self.state = self.cluster.submit(stages.next_epoch, self.state, rows=rows)
                self._epoch(self._ordered(units, epoch), rows, epoch - 1, np.zeros(2))
            line = self._validate()
            if epochs > 1 or line:
                self.voice.note(f"epoch {epoch}: loss {self.history[-1]:.6g}{line}")
            if not line or np.argmin(self.validation_history) == epoch - 1:
                best, kept = self.state, epoch
            elif epoch - kept >= PATIENCE:
                break
        if kept < len(self.history):
            self.voice.note(
                f"stopped early; keeping epoch {kept}, which had the best held-out loss"
            )
        self.state = best
        return kept

    def _held_out_shares(self, schema: Schema) -> list[Share]:
        if not self.held_out:
            return []
        units = survey(self.cluster, self.held_out.source, request_for(schema, self.cluster.run))
        return shares.deal(units, self.cluster.shares)

    def _validate(self) -> str:
        if not self.held_out:
            return ""
        reading: dict[str, Any] = self.reading | {"label": self.held_out.y}
        results = in_turn(
            [
                self.cluster.submit(stages.test, self.state, share=share, seat=seat, **reading)
                for seat, share in enumerate(self.tests)
            ]
        )
        if not self.validation_history:
            worker.pass_on([minutes for _, minutes in results], self.voice)
        loss, weight = np.sum([sums for sums, _ in results], axis=0).tolist()
        if not weight:
            raise DataError(f"{self.held_out.source[0].name}: there are no rows to use")
        self.validation_history.append(loss / weight)
        return f", held-out loss {loss / weight:.6g}"

    def _converge(self, dealt: list[Share]) -> int:
        """The client takes the steps of L-BFGS, and the workers sum each gradient."""
        cluster = self.cluster
        state = cluster.submit(stages.without_rows, self.state).result()
        session, slots = state.session(), state.learned.cells.slots

        def gradient(weights: Weights, sums: Weights) -> float:
            point = cluster.put((weights.table[slots], weights.linear, weights.intercept))
            parts = [
                cluster.submit(
                    stages.gradient, self.state, point, share=share, seat=seat, **self.reading
                )
                for seat, share in enumerate(dealt)
            ]
            hashed, rest = cluster.tree(stages.add_gradients, parts).result()
            sums.table[hashed.slots] += hashed.values
            sums.linear += rest[:-2]
            sums.intercept += rest[-2]
            return float(rest[-1])

        session.record.history = self.history
        self.voice.restart()
        converging.converge(session, gradient, self.voice)
        self.voice.clear()
        learned = Learned.of(session.learner)
        self.state = cluster.submit(stages.with_weights, self.state, learned=learned)
        if line := self._validate():
            self.voice.note(line.removeprefix(", "))
        return len(self.history)


def _is_sorted(labels: Sequence[rounds.Labels]) -> bool:
    weights, means, variances, runs = np.array(labels, float).T
    if runs.any() or not weights.any():
        return bool(runs.any())
    between = weights @ (means - np.average(means, weights=weights)) ** 2
    return bool(between > MOST_EXPLAINED * (between + weights @ variances))
