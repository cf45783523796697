"""The jobs on a Dask cluster. Imported only when a scheduler is given; see docs/cluster.md."""

from fastlogreg.cluster.scoring import evaluate, predict_to
from fastlogreg.cluster.training import resume, train

__all__ = ["evaluate", "predict_to", "resume", "train"]
