"""The jobs on a Dask cluster. Imported only when a scheduler is given; see docs/cluster.md."""

from fastlogreg.distributed.scoring import evaluate, predict_to
from fastlogreg.distributed.training import resume, train

__all__ = ["evaluate", "predict_to", "resume", "train"]
