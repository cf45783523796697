"""Running epochs on this machine: one learner takes the batches of a loader in order."""

import functools
import math
from collections import deque
from dataclasses import replace

import numpy as np

from fastlogreg.errors import TrainingError
from fastlogreg.features.batches.batch import STEP_ENTRIES, Batch, BatchQueue
from fastlogreg.features.featurizer import Examples
from fastlogreg.optim.grid import LearnerGrid
from fastlogreg.optim.learner import Learner, LearnerSnapshot
from fastlogreg.optim.weight_average import WeightAverage
from fastlogreg.state.log import Progress
from fastlogreg.state.margin_gap import MarginGap
from fastlogreg.state.train_state import DIVERGED, TrainState
from fastlogreg.training import recency, solver
from fastlogreg.training.auto import bayes_fit
from fastlogreg.training.calibration import InterceptCalibrator, Levels, match_mean
from fastlogreg.training.checkpoints import Checkpointer
from fastlogreg.training.first_epoch import FirstEpoch
from fastlogreg.training.loaders.loader import EpochLoader, clip_weights
from fastlogreg.training.loaders.pipeline import InputPipeline, ValidationRows
from fastlogreg.training.pair_importance import measure_pairs
from fastlogreg.training.plan import Calibration, Plan
from fastlogreg.training.trainer import REPORTED_EPOCHS, Executor

PROBE_ENTRIES = 1 << 16
DIVERGENCE_FACTOR = 1e4  # times the loss at the start


class LocalExecutor(Executor):
    """Trains the candidates of a grid, and leaves the best as the state's learner."""

    def __init__(
        self,
        state: TrainState,
        grid: LearnerGrid,
        plan: Plan,
        progress: Progress,
        pipeline: InputPipeline,
        examples: Examples,
        loader: EpochLoader,
        validation: ValidationRows | None,
    ) -> None:
        self.state, self.log, self.plan, self.progress = state, state.log, plan, progress
        self.grid, self.n_candidates = grid, len(grid)
        self.examples, self.loader, self.validation = examples, loader, validation
        self.reporter, self.threads = pipeline.reporter, pipeline.threads
        self.checkpointer = Checkpointer(state, pipeline) if plan.can_checkpoint else None
        self.offset = state.spec.loss.sampling_offset(pipeline.run.negative_rate)
        self.averages: list[WeightAverage] = []
        self.levels: list[Levels] = []  # by candidate
        self.best: LearnerSnapshot | None = None
        self.has_copies = False

        first = loader.first_rows()
        self.probe = first.take(np.arange(0, len(first), math.ceil(first.entries / PROBE_ENTRIES)))
        if progress.loss_limit is None:
            progress.loss_limit = DIVERGENCE_FACTOR * self._first_loss()
        self.calibrator = None
        if plan.calibration is Calibration.MOVING_AVERAGE:
            rows = loader.rows if loader.memory and not loader.is_small else 0
            self.calibrator = InterceptCalibrator(grid, first, rows, self.offset, progress)

    def train(self, epoch: int) -> np.ndarray:
        if epoch == 0:
            self._first_epoch()
            self.averages = [WeightAverage(*each) for each in self.grid if self.plan.averages]
        elif self._has_many_short_epochs():
            return self._many_epochs(self.plan.epochs - epoch)
        else:
            self._later_epoch(epoch)
        for average in self.averages:
            average.add(epoch)
        return self.grid.mean_losses()[None]

    def validate(self) -> np.ndarray | None:
        if self.validation is None:
            return None
        return self.grid.evaluate(self.validation.batches(caches=self.plan.epochs > 1), 0.0)

    def remember(self, candidate: int) -> None:
        learner, lane = self.grid[candidate]
        is_final = self.progress.epoch == self.plan.epochs  # so the weights will not change again
        self.best = None if is_final else learner.snapshot(lane=lane)

    def checkpoint(self, rows: int = 0) -> None:
        if self.checkpointer:
            self.checkpointer.save_if_due(replace(self.progress, rows=rows))

    def finish(self, candidate: int) -> None:
        for average in self.averages:
            average.apply()
        learner, lane = self.grid[candidate]
        if self.best or learner.lanes > 1:
            learner = Learner.from_snapshot(self.best or learner.snapshot(lane=lane))
        self.state.learner = learner
        self.log.choices = replace(self.log.choices, **learner.candidates[0]._asdict())
        self.log.levels = self.levels[candidate] if self.levels else []
        self._measure_margins()
        self.log.add_pair_importance(measure_pairs(learner, self.probe, self.offset))
        if self.plan.calibration is Calibration.MEAN_LABEL:
            rows = self.loader.all_rows()
            if clip_weights(rows) is rows:  # or all would be shifted for the sake of a few
                match_mean(learner, rows, self.offset)

    def converge(self) -> None:
        spec, loader, learner, log = self.state.spec, self.loader, self.state.learner, self.log
        if spec.uses_solver:
            gradient = functools.partial(solver.loader_gradient, spec.loss, loader, self.offset)
            sample = None if learner.config.n_slots else loader.first_rows()
            solver.converge(learner, spec, log, gradient, self.reporter, sample)
        else:
            on_step = functools.partial(self.reporter.progress, loader.rows, None)
            fit = bayes_fit.refine(
                learner,
                loader.all_rows(),
                loader.fullness or 0,
                self.offset,
                loader.threads,
                on_step,
            )
            log.history, self.has_copies = log.history + fit.losses, fit.has_copies
            log.choices = replace(log.choices, l2=fit.l2)
        self._measure_margins()

    def follow_drift(self) -> None:
        if self.has_copies:  # earlier rows would seem to forecast their later copies
            return
        if recency.follow_drift(self.state.learner, self.loader, self.offset):
            self.reporter.note("the rows drift, so the latest were learned again, in order")

    def _measure_margins(self) -> None:
        log, learner = self.log, self.state.learner
        log.margin_variance = learner.margin_variance(self.probe)
        if self.state.sketch:  # or there are no columns to drop, which is what needs it
            log.margin_gap = MarginGap.of(learner, self.probe) or log.margin_gap

    def _first_loss(self) -> float:
        """The loss before training: that of the present weights, or of zeros if that is more."""
        config, probe = self.grid.config, self.probe
        at_zero = math.log(config.n_classes + 1)
        if not config.n_classes:
            at_zero = config.loss.value(probe.row_offsets(), probe.labels).mean()
        return float(max(self.grid.evaluate([self.probe], self.offset).min(), at_zero))

    def _first_epoch(self) -> None:
        loader, grid, done = self.loader, self.grid, self.progress.rows
        rows = BatchQueue(loader.epoch(0, caches=self.plan.rereads))
        deque(rows.parts(done), maxlen=0)  # learned before the checkpoint
        if not done:
            is_counted = (
                loader.memory and self.plan.epochs > 1 and not grid.config.penalizes_upfront
            )
            grid.begin_epoch(self.log.rows + loader.rows if is_counted else None)
        epoch = FirstEpoch(self.state, grid, self.offset, self.calibrator)
        for batch in epoch.batches(rows, done):
            done += len(batch)
            self._learn(batch, done, self.examples.progress)
            if done % grid.config.batch_size == 0 and rows.peek():
                self.checkpoint(done)
        grid.end_epoch(self.probe)
        sums = grid.loss_sums()
        self.log.add_rows(done, float(sums[grid.mean_losses().argmin()]), float(sums[-1]))
        if self.calibrator:
            self.levels = self.calibrator.calibrate(done, self.log.levels)

    def _later_epoch(self, epoch: int) -> None:
        self.loader.fill()  # which a run from a checkpoint has yet to do
        self.grid.begin_epoch(self.log.rows)
        self.reporter.restart()
        done = 0
        for batch in self.loader.epoch(epoch, shuffle=self.plan.reshuffles):
            done += len(batch)
            self._learn(batch, done, done / self.loader.rows)
        self.grid.end_epoch(self.probe)

    def _has_many_short_epochs(self) -> bool:
        """Whether epochs are so short and so alike that a call for each would be the main cost."""
        loader = self.loader
        are_alike = loader.is_small and not (
            loader.shuffles or self.plan.averages or self.validation
        )
        return are_alike and self.n_candidates == 1 and self.plan.epochs > REPORTED_EPOCHS

    def _many_epochs(self, left: int) -> np.ndarray:
        batch, (learner, _) = self.loader.all_rows(), self.grid[0]
        self.grid.begin_epoch(self.log.rows)
        count = min(left, max(STEP_ENTRIES // 4 // batch.entries, 1))
        return learner.end_epochs(batch, self.offset, count)[:, None] / (learner.loss_sums[-1] or 1)

    def _learn(self, batch: Batch, done: int, fraction: float | None) -> None:
        self.grid.learn(batch, self.offset, self.threads)
        loss = float(self.grid.mean_losses().min())
        if not math.isfinite(loss):
            raise TrainingError(DIVERGED)
        self.reporter.progress(done, fraction, loss)
