"""A model's metrics on labelled rows: overall, by slice, and within groups."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fastlogreg.features.labels.base import Labels
from fastlogreg.models.metrics import Figures, ratio
from fastlogreg.models.rank_sums import rank_sums
from fastlogreg.scoring.scored_rows import ScoredRows, ScoringJob, scored_rows
from fastlogreg.scoring.shared_labels import shared_labels
from fastlogreg.scoring.slices import Slices, SliceSums
from fastlogreg.scoring.sorted_sums import RoundedSums, SortedSums
from fastlogreg.state.fitted import FittedModel

Result = dict[str, object]  # as JSON has it


class Evaluation:
    """One model's running metrics. Those of two parts of the data can be merged."""

    def __init__(self, model: FittedModel, job: ScoringJob, slices: Slices, labels: Labels) -> None:
        self.classes = labels.values or []
        loss, log = model.spec.loss, model.log
        center = loss.link(log.mean_label) - loss.sampling_offset(log.negative_rate)
        self.metrics = loss.new_metrics(model.spec.settings.threshold, center)
        self.slices, self.slice_sums = slices, SliceSums(len(self.metrics.sums))
        self.slice_scores = RoundedSums(job.run.temp_dir)
        has_groups = job.options.group and self.metrics.ranks_rows
        self.group_scores = SortedSums(job.run.temp_dir) if has_groups else None

    def add(self, rows: ScoredRows, margins: np.ndarray) -> None:
        """Count some rows, to which this model gave these margins."""
        terms = self.metrics.add(margins, rows.labels, rows.weights)
        for slices in rows.slices:
            self.slice_sums.add(slices, terms)
            if self.metrics.ranks_rows:
                _add_scores(self.slice_scores, slices, margins - self.metrics.center, rows)
        if self.group_scores and rows.groups is not None:
            _add_scores(self.group_scores, rows.groups, margins, rows)

    def merge(self, other: Self) -> None:
        """Add the rows that another has counted."""
        numbers = self.slices.merge(other.slices)
        self.metrics.merge(other.metrics)
        self.slice_sums.merge(other.slice_sums, numbers)
        self.slice_scores.merge(other.slice_scores, numbers)
        if self.group_scores and other.group_scores:
            self.group_scores.merge(other.group_scores)

    def result(self) -> Result:
        """What `evaluate` returns."""
        return self.overall() | self.slices.table(self.by_slice())

    def overall(self) -> Result:
        """The figures of all the rows."""
        figures: Result = {**self.metrics.result(), **self._within_groups()}
        if by_class := self.metrics.by_class():
            pairs = zip(self.classes, by_class, strict=True)
            figures["classes"] = [{"class": value, **own} for value, own in pairs]
        return figures

    def by_slice(self) -> list[Figures]:
        """The figures of each slice, by its number."""
        ranked = np.full((len(self.slices), 2), np.nan)
        for sums in rank_sums(self.slice_scores.parts()):
            ranked[sums.keys.astype(np.int64)] = np.c_[sums.auc(), sums.average_precision()]
        table = self.slice_sums.up_to(len(self.slices))
        return [self.metrics.of_sums(*each) for each in zip(table, ranked.tolist(), strict=True)]

    def _within_groups(self) -> Figures:
        if not self.group_scores:
            return {}
        totals = np.zeros(4)
        for sums in rank_sums(self.group_scores.parts()):
            auc, ndcg, weights = sums.auc(), sums.ndcg(), sums.negatives + sums.positives
            has_both, has_positives = ~np.isnan(auc), ~np.isnan(ndcg)
            terms = (auc * weights)[has_both], weights[has_both], ndcg[has_positives], has_positives
            totals += [term.sum() for term in terms]
        return {"group_auc": ratio(*totals[:2]), "ndcg": ratio(*totals[2:])}


def _add_scores(sums: SortedSums, keys: np.ndarray, margins: np.ndarray, rows: ScoredRows) -> None:
    positives = rows.labels * rows.weights
    columns = keys, -margins, rows.weights - positives, positives
    counts = (rows.weights > 0) & ~np.isnan(keys)
    sums.add(*(columns if counts.all() else (column[counts] for column in columns)))


def evaluate(models: Sequence[FittedModel], job: ScoringJob) -> list[Evaluation]:
    """Measure models that share the first one's features, as a model and its selections do."""
    slices, labels = Slices(job.options.by), shared_labels(models)
    results = [Evaluation(model, job, slices, labels) for model in models]
    if job.options.group and not results[0].group_scores:
        job.reporter.warn("--group changes nothing here: only a model of two classes ranks rows")
    for rows in scored_rows(job, slices, models):
        for result, margins in zip(results, rows.margins, strict=True):
            result.add(rows, margins)
    return results


def evaluate_one(models: Sequence[FittedModel], job: ScoringJob) -> Evaluation:
    """`evaluate` for one model, called as `compare` is."""
    return evaluate(models, job)[0]
