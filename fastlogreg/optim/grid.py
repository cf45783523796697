"""Any number of candidates that learn the same rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.config import Hyperparams, LearnerConfig
from fastlogreg.optim.learner import MAX_LANES, Learner


class LearnerGrid:
    """Learners side by side. It is a sequence of candidates, each as a learner and a lane."""

    def __init__(self, learners: list[Learner]) -> None:
        self.learners = learners

    @classmethod
    def of(cls, config: LearnerConfig, candidates: Sequence[Hyperparams]) -> "LearnerGrid":
        """New learners, whose weights are zero."""
        shares_lanes = config.batch_size == 1 and not (config.pairs or config.n_classes)
        size = MAX_LANES if shares_lanes else 1
        starts = range(0, len(candidates), size)
        return cls([Learner(config, candidates[start : start + size]) for start in starts])

    @property
    def config(self) -> LearnerConfig:
        return self.learners[0].config

    def __iter__(self) -> Iterator[tuple[Learner, int]]:
        return ((each, lane) for each in self.learners for lane in range(len(each.candidates)))

    def __len__(self) -> int:
        return sum(len(learner.candidates) for learner in self.learners)

    def __getitem__(self, candidate: int) -> tuple[Learner, int]:
        return list(self)[candidate]

    def learn(self, batch: Batch, offset: float, threads: int = 1) -> None:
        """See `Learner.learn`."""
        for learner in self.learners:
            learner.learn(batch, offset, threads)

    def begin_epoch(self, rows: float | None) -> None:
        """Clear the sums of loss, and spread the penalties as `Learner.spread_penalty` does."""
        for learner in self.learners:
            learner.spread_penalty(rows)
            learner.loss_sums[:] = 0

    def end_epoch(self, like: Batch) -> None:
        """Step on an unfinished mini-batch, and decay the rate. `like` only gives the types."""
        for learner in self.learners:
            learner.end_epochs(like[:0], 0.0)

    def loss_sums(self) -> np.ndarray:
        """Each candidate's sum of losses in this epoch, and then the sum of the row weights."""
        return self._joined([learner.loss_sums for learner in self.learners])

    def mean_losses(self) -> np.ndarray:
        """Each candidate's progressive loss in this epoch."""
        return mean_losses(self.loss_sums())

    def evaluate(self, batches: Iterable[Batch], offset: float) -> np.ndarray:
        """Each candidate's mean loss on rows that it does not learn."""
        sums = [np.zeros_like(learner.loss_sums) for learner in self.learners]
        for batch in batches:
            for learner, own in zip(self.learners, sums, strict=True):
                learner.add_losses(batch, offset, own)
        return mean_losses(self._joined(sums))

    def margins(self, batch: Batch, offset: float) -> np.ndarray:
        """The margins by row and candidate, and then by class if there are several."""
        return np.hstack(
            [each.margins(batch, offset)[:, : len(each.candidates)] for each in self.learners]
        )

    def _joined(self, sums: list[np.ndarray]) -> np.ndarray:
        pairs = zip(sums, self.learners, strict=True)
        own = [each[: len(learner.candidates)] for each, learner in pairs]
        return np.concatenate([*own, sums[0][-1:]])


def mean_losses(sums: np.ndarray) -> np.ndarray:
    """Sums of loss over the weight that ends them. An overflow is infinite, so it ranks last."""
    losses = sums[:-1] / (sums[-1] or 1)
    return np.where(np.isnan(losses), np.inf, losses)
