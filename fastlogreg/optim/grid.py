"""Any number of settings that learn the same rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.optim.learner import LANES, Design, Knobs, Learner


class Panel:
    def __init__(self, learners: list[Learner]) -> None:
        self.learners = learners
        self.design = learners[0].design

    @classmethod
    def of(cls, design: Design, settings: Sequence[Knobs]) -> "Panel":
        group = LANES if design.batch_size == 1 else 1
        starts = range(0, len(settings), group)
        return cls([Learner(design, settings[start : start + group]) for start in starts])

    def __iter__(self) -> Iterator[tuple[Learner, int]]:
        return ((each, lane) for each in self.learners for lane in range(len(each.settings)))

    def __getitem__(self, setting: int) -> tuple[Learner, int]:
        return list(self)[setting]

    def learn(self, batch: Batch, offset: float) -> None:
        for learner in self.learners:
            learner.learn(batch, offset)

    def begin_epoch(self, rows: float | None) -> None:
        for learner in self.learners:
            learner.spread_penalty(rows)
            learner.losses[:] = 0

    def end_epoch(self, like: Batch) -> None:
        for learner in self.learners:
            learner.end_epochs(like[:0], 0.0)

    def sums(self) -> np.ndarray:
        """Each setting's sum of losses in this epoch, and then the sum of the weights."""
        return self._joined([learner.losses for learner in self.learners])

    def test(self, batches: Iterable[Batch], offset: float) -> np.ndarray:
        """As `sums`, on rows that are not learned."""
        sums = [np.zeros_like(learner.losses) for learner in self.learners]
        for batch in batches:
            for learner, own in zip(self.learners, sums, strict=True):
                learner.test(batch, offset, own)
        return self._joined(sums)

    def margins(self, batch: Batch, offset: float) -> np.ndarray:
        """By row and setting."""
        return np.hstack(
            [each.margins(batch, offset)[:, : len(each.settings)] for each in self.learners]
        )

    def start_at(self, intercept: float) -> None:
        for learner, lane in self if intercept else ():
            learner.set_linear_weights(np.zeros(self.design.terms), intercept, lane)

    def _joined(self, sums: list[np.ndarray]) -> np.ndarray:
        own = [
            each[: len(learner.settings)] for each, learner in zip(sums, self.learners, strict=True)
        ]
        return np.concatenate([*own, sums[0][-1:]])


def means(sums: np.ndarray) -> np.ndarray:
    """Mean losses from `Panel.sums`. One that has overflowed is infinite, so it ranks last."""
    losses = sums[:-1] / (sums[-1] or 1)
    return np.where(np.isnan(losses), np.inf, losses)
