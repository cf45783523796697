"""One class of a multiclass model against the rest, for the charts of two classes."""

import numpy as np
from scipy.special import logsumexp

from fastlogreg.inspection.classes import class_number, class_shares
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.models.metrics import BinaryMetrics
from fastlogreg.scoring.scored_rows import ScoringJob, scored_rows
from fastlogreg.scoring.slices import Slices
from fastlogreg.state.fitted import FittedModel


def one_class_metrics(model: FittedModel, job: ScoringJob, of_class: object) -> BinaryMetrics:
    """The metrics of one class's probability, with the rows of that class as the positives."""
    number = class_number(model, of_class)
    metrics = BinaryMetrics(LOGISTIC, LOGISTIC.link(class_shares(model)[number]), 0.5)
    for rows in scored_rows(job, Slices(None), [model]):
        [margins] = rows.margins
        log_odds = margins[:, number] - logsumexp(np.delete(margins, number, axis=1), axis=1)
        metrics.add(log_odds, (rows.labels == number) * 1.0, rows.weights)
    return metrics
