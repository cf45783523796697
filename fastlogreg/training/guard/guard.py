"""The rules by which a resumed run counts as broken, so that it replaces no good model.

Each asks for a change that is large, and also more than chance can explain.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg.errors import DataError, listed, quoted
from fastlogreg.features.encoding.drift import ColumnChange, ColumnDrift
from fastlogreg.models.outputs import as_column
from fastlogreg.options import Settings
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.log import TrainingLog
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.changes.column_request import columns_named
from fastlogreg.training.guard.expectation import ExpectedMean, ScoredSample
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.resume import if_gone

FEWEST_ROWS = 100  # fewer may all be one user's, and cannot undo much
STANDARD_ERRORS = 5.0  # beyond which chance is no explanation
BROKEN_FACTOR = 4.0  # times the odds of a positive, or times an amount
HARMED_FACTOR = 1.25  # the same for a model that has been harmed
PARTS = 8  # of the new rows, all but one of which a fault must hold in
MATTERS = 0.002  # the fraction of the loss that a column must save
WORSE_FACTOR = 1.02  # times the validation loss
LABELS_HINT = "are their labels broken?"


class BrokenRunError(DataError):
    """The rows of a resumed run, or the model that they give, look broken."""


class NewRows(NamedTuple):
    """What a run has found in its training rows. Class weights are in none of it."""

    rows: int
    stretches: np.ndarray  # the sums of the weights and of the labels, in the order of the input
    typical_weight: float  # of the row that a unit of weight belongs to
    sample: ScoredSample
    drifts: list[ColumnDrift]


class ValidationChange(NamedTuple):
    """The mean loss on all the validation rows before the run and after it, and a sample."""

    rows: int
    before: float
    after: float
    sample: ScoredSample


class Guard:
    """Judges a resumed run against the model that it started from."""

    def __init__(self, job: TrainingJob, spec: ModelSpec, log: TrainingLog) -> None:
        self.reporter, self.refuses = job.reporter, not (job.force or job.is_partial)
        self.spec, self.loss, self.log, settings = spec, spec.loss, log, spec.settings
        self.counts_trials = bool(settings.impressions_column and not settings.weight_column)
        self.negative_rate = job.run.negative_rate

    def judge(self, new: NewRows, validation: ValidationChange | None) -> None:
        """Refuse a broken run; or only warn of it, if it was forced or is a `partial_fit`."""
        just_added = {each.name for each in self.log.changes if each.rows == self.log.rows}
        drifts = [drift for drift in new.drifts if drift.name not in just_added]
        fatal = [drift for drift in drifts if self._matters(drift, new.rows)]
        for drift in drifts:
            if drift not in fatal:
                drift.warn(self.reporter)
        causes = [f"{drift}; has its source changed? {_advice(drift)}" for drift in fatal]
        labels = self._class_fault(new) if self.loss.is_multiclass else self._label_fault(new)
        if len(self.log.class_sums) != self.spec.labels.n_classes:  # the losses do not compare
            validation = None
        causes += filter(None, [labels, validation and self._validation_fault(validation)])
        if causes and self.refuses:
            raise BrokenRunError(f"{causes[0]} (nothing was saved; --force learns the rows anyway)")
        for cause in causes:
            self.reporter.warn(cause)

    def _matters(self, drift: ColumnDrift, rows: int) -> bool:
        fraction = fraction_at_stake(drift, self.spec, self.log)
        # A sparse column has values in at least about as many rows as it explains.
        return (
            fraction >= MATTERS and rows * (1 if drift.is_surprising else fraction) >= FEWEST_ROWS
        )

    def _class_fault(self, new: NewRows) -> str | None:
        """What is wrong with the new rows' classes, if anything.

        Classes come and go, but rows that are all of one old class would undo the others.
        """
        batch, before, _ = new.sample
        [only, *others] = np.unique(batch.labels.astype(int)).tolist()
        if others or only >= before.shape[1] or len(batch) < FEWEST_ROWS:
            return None
        expected = np.average(self.loss.prediction(before)[:, only], weights=batch.weights)
        if len(batch) * (1 - expected) <= STANDARD_ERRORS**2:
            return None
        name = quoted((self.spec.labels.values or [])[only])
        return f"the new rows are all {name}, where the model expects {expected:.0%}; {LABELS_HINT}"

    def _label_fault(self, new: NewRows) -> str | None:
        """What is wrong with the new rows' labels, if anything.

        Drift comes and goes among a run's rows. A fault holds in all, or is extreme.
        """
        weight_sum, label_sum = new.stretches.sum(0)
        unit = 1 if self.counts_trials else new.typical_weight
        if weight_sum < FEWEST_ROWS * unit:
            return None
        model = ExpectedMean(self.loss, self.log, self.negative_rate, new.sample)
        usual, observed = model.range(BROKEN_FACTOR), label_sum / weight_sum
        is_rate = self.loss.event_rate(observed) is not None
        what = "rate of positives" if is_rate else "mean label"
        if (
            observed not in usual
            and usual.holds(_in_parts(new.stretches)).mean() <= 1 / PARTS
            and self._differ(observed, weight_sum / unit, model.mean)
        ):
            is_sampled = is_rate and model.mean < observed < 1
            hint = "if they are sampled, give --negative-rate" if is_sampled else LABELS_HINT
            expects = f"the model expects {model.mean:.3g}"
            return f"the new rows' {what} is {observed:.3g}, but {expects}; {hint}"

        learned = model.mean_of(new.sample.after)
        if learned in model.range(HARMED_FACTOR, with_history=False):
            return None
        extreme = model.range(BROKEN_FACTOR**3)
        weight, labels = _longest(new.stretches, ~extreme.holds(new.stretches))
        if not 0 < weight < weight_sum:
            return None
        mean = labels / weight
        if (
            mean not in extreme
            and (label_sum - labels) / (weight_sum - weight) in usual  # or the rows are sorted
            and self._differ(mean, weight / unit, usual.nearest(mean))
        ):
            return (
                f"in a stretch of {weight / weight_sum:.0%} of the new rows the {what} is "
                f"{mean:.3g}, which takes the model's mean prediction from {model.mean:.3g} to "
                f"{learned:.3g}; {LABELS_HINT}"
            )
        return None

    def _differ(self, mean: float, trials: float, expected: float) -> bool:
        """Whether chance, in the new rows or in the old, cannot explain the gap between two means.

        It is a likelihood-ratio test, which unlike a z-score holds for a few events.
        """
        loss, log = self.loss, self.log
        counts = np.array([trials, log.weight_sum if self.counts_trials else log.rows])
        means = np.array([mean, expected])
        shared = np.full(2, loss.link(counts @ means / counts.sum()))
        own = np.array([loss.link(mean), loss.link(expected)])
        deviance = 2 * counts @ (loss.value(shared, means) - loss.value(own, means))
        return bool(deviance > STANDARD_ERRORS**2 * loss.dispersion(log.mean_loss))

    def _validation_fault(self, change: ValidationChange) -> str | None:
        """What is wrong with the validation loss, if anything."""
        limit = WORSE_FACTOR + 1 / math.sqrt(self.log.rows or 1)  # a young model's loss wanders
        if change.rows < FEWEST_ROWS or change.after <= limit * change.before:
            return None
        batch, before, after = change.sample
        fractions = batch.weights / batch.weights.sum()

        def rise(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
            """Of the mean loss on the sample, from some margins to others; and its variance."""
            rises = self.loss.value(second, batch.labels) - self.loss.value(first, batch.labels)
            return fractions @ rises, fractions**2 @ (rises - fractions @ rises) ** 2

        constant = self.loss.best_intercept(batch, len(self.log.class_sums))
        constant = as_column(batch.row_offsets(), before) + constant
        excess, variance = rise(constant, before)
        if excess > STANDARD_ERRORS * math.sqrt(variance):  # these rows never suited the model
            return None
        variance = rise(before, after)[1] * len(batch) / change.rows
        if change.after - change.before <= STANDARD_ERRORS * math.sqrt(variance):
            return None
        return (
            f"the new rows take the validation loss from {change.before:.4g} to "
            f"{change.after:.4g}; are they broken?"
        )


def fraction_at_stake(drift: ColumnDrift, spec: ModelSpec, log: TrainingLog) -> float:
    """The fraction of the loss that a broken column used to save. New ids do not break one."""
    if drift.change is ColumnChange.UNSEEN:
        return 0.0
    rises = log.rises(spec, others_adapt=False)
    return sum(max(rises.get(title, 0), 0) for title in drift.titles) / (log.mean_loss or math.inf)


def mention_new_columns(names: Sequence[str], settings: Settings, reporter: Reporter) -> None:
    """Say which columns of the new rows are passed over, unless they are to be ignored."""
    ignored = {name for item in settings.ignore or () for name in columns_named(item, names)}
    if names := [name for name in names if name not in ignored]:
        reporter.warn(
            f"ignoring {listed([quoted(name) for name in names], 5)}, which the model was not "
            "trained with; to learn a column, name it in --add-column (add_columns), or else in "
            "--ignore"
        )


def _advice(drift: ColumnDrift) -> str:
    if drift.change is ColumnChange.MISSING:
        return if_gone(drift.name).replace("if", "If", 1)
    return "If so, drop it with --drop-column, or give it another role with --change"


def _in_parts(stretches: np.ndarray) -> np.ndarray:
    """The stretches' sums in a few parts, so that each has enough events."""
    return np.add.reduceat(stretches, np.unique(np.arange(PARTS) * len(stretches) // PARTS))


def _longest(stretches: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The sums of the heaviest unbroken series of stretches under a mask."""
    series = np.cumsum(~mask)
    sums = np.array([np.bincount(series, column * mask) for column in stretches.T])
    return sums[:, sums[0].argmax()]
