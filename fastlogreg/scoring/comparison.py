"""Two models on the same rows: is the new one better?"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from fastlogreg.errors import DataError, OptionError, quoted
from fastlogreg.features.labels.binary_labels import TRUTHS, BinaryLabels
from fastlogreg.scoring.differences import PairedDifferences
from fastlogreg.scoring.evaluation import Evaluation, Result
from fastlogreg.scoring.scored_rows import ScoredRows, ScoringJob, scored_rows
from fastlogreg.scoring.shared_labels import UNKNOWN_CLASS_LOSS, shared_labels
from fastlogreg.scoring.slices import ALL_ROWS, Slices
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec

BETTER, WORSE, SAME = "better", "worse", "same"


class Comparison:
    """The running metrics of an old and a new model, and of the difference of their losses."""

    def __init__(self, old: FittedModel, new: FittedModel, job: ScoringJob) -> None:
        self.slices = Slices(job.options.by)
        labels = shared_labels([new, old])
        self.old, self.new = (Evaluation(model, job, self.slices, labels) for model in (old, new))
        for title, model in ("old", old), ("new", new):
            if lacking := labels.n_classes - model.spec.labels.n_classes:
                job.reporter.warn(
                    f"the {title} model lacks {lacking:,} of the classes, and has a loss of "
                    f"{UNKNOWN_CLASS_LOSS:.0f} on each row of those"
                )
        self.differences = PairedDifferences(job.run.temp_dir)

    def add(self, rows: ScoredRows, old: np.ndarray, new: np.ndarray) -> None:
        """Count some rows, to which the models gave these margins."""
        self.old.add(rows, old)
        self.new.add(rows, new)
        before = self.old.metrics.losses(old, rows.labels)
        self.differences.add(rows, self.new.metrics.losses(new, rows.labels) - before)

    def merge(self, other: Self) -> None:
        """Add the rows that another has counted."""
        self.old.merge(other.old)
        self.new.merge(other.new)
        self.differences.merge(other.differences, self.slices.merge(other.slices))

    def result(self) -> Result:
        """What `compare` returns."""
        intervals = self.differences.intervals(len(self.slices)).tolist()
        by_slice = self.old.by_slice(), self.new.by_slice()
        old, new = (
            each.overall() | self.slices.table(own)
            for each, own in zip((self.old, self.new), by_slice, strict=True)
        )
        slices = [
            _paired(dict(a), dict(b), c) for a, b, c in zip(*by_slice, intervals, strict=True)
        ]
        return _paired(old, new, intervals[ALL_ROWS]) | self.slices.table(slices)


def _paired(old: Result, new: Result, interval: Sequence[float]) -> Result:
    verdict = BETTER if interval[2] < 0 else WORSE if interval[1] > 0 else SAME
    difference, low, high = (each if math.isfinite(each) else None for each in interval)
    paired: Result = {"difference": difference, "low": low, "high": high, "verdict": verdict}
    return {"rows": old["rows"], "old": old, "new": new} | paired


def compare(models: Sequence[FittedModel], job: ScoringJob) -> Comparison:
    """Score an old and a new model in one read."""
    old, new = models
    _check_comparable(old.spec, new.spec, job.options.positive)
    result = Comparison(old, new, job)
    # Chunks are sized for the model that reads them, so that is the one with more features.
    step = 1 if old.spec.featurizer.n_fixed > new.spec.featurizer.n_fixed else -1
    first, second = models[::step]
    for rows in scored_rows(job, result.slices, [first], [second]):
        result.add(rows, *rows.margins[::step])
    return result


def _check_comparable(old: ModelSpec, new: ModelSpec, positive: object) -> None:
    if old.loss != new.loss:
        losses = f"{old.loss.name} and {new.loss.name}"
        raise DataError(f"the models have {losses} loss, which cannot be compared")
    shapes = [None if each.featurizer.roles() else each.featurizer.n_inputs for each in (old, new)]
    if shapes[0] != shapes[1]:
        inputs = (f"a matrix of {width:,} columns" if width else "a table" for width in shapes)
        raise DataError("the old model reads {} and the new one {}".format(*inputs))
    classes = [_positive_class(each) for each in (old, new)]
    if positive is None and classes[0] != classes[1]:
        raise OptionError(
            f"the models predict {' and '.join(map(quoted, classes))}; if these are one event, "
            "name its label in this data with --positive"
        )


def _positive_class(spec: ModelSpec) -> str | None:
    """The label that a model of two classes predicts, with `true` and `yes` as `1`."""
    if not isinstance(spec.labels, BinaryLabels):
        return None
    word = spec.labels.positive[0] if spec.labels.positive else "1"
    return "1" if TRUTHS.get(word) else str(word)
