"""The weight of each class at each score, in bounded memory: what AUC and its curves come from."""

import numpy as np

EXACT_ROWS = 1 << 18  # up to here every score is kept; beyond, scores are counted in fine bins
# Bins are 2^-14 of their distance from the centre wide, from 2^-14 out to 2^6.
NEAREST = np.float32(2**-14)
FURTHEST = np.float32(2**6)
SHIFT = 9
FIRST_CODE = int(NEAREST.view(np.int32)) >> SHIFT
BINS_PER_SIDE = (int(FURTHEST.view(np.int32)) >> SHIFT) - FIRST_CODE + 1


class ScoreHistogram:
    """Margins with their weights as negatives and as positives. Bins are finest near `center`."""

    def __init__(self, center: float) -> None:
        self.center = center
        self.exact: list[np.ndarray] = []  # each [margins, negatives, positives]
        self.exact_rows = 0
        self.bins: np.ndarray | None = None

    def add(self, margins: np.ndarray, negatives: np.ndarray, positives: np.ndarray) -> None:
        """Count some rows."""
        self._extend([np.array([margins, negatives, positives])])

    def merge(self, other: "ScoreHistogram") -> None:
        """Add the rows that another has counted."""
        if other.bins is not None:
            self.bins = other.bins.copy() if self.bins is None else self.bins + other.bins
        self._extend(other.exact)

    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct margins, rising, and the weight of the negatives and positives at each."""
        if self.bins is None:
            margins, negatives, positives = np.hstack(self.exact)
            margins, places = np.unique(margins, return_inverse=True)
            return margins, np.bincount(places, negatives), np.bincount(places, positives)
        self._move_to_bins()
        codes = np.arange(BINS_PER_SIDE, dtype=np.int32) + FIRST_CODE
        side = (codes << SHIFT).view(np.float32) - NEAREST
        used = self.bins.any(axis=0)
        margins = np.append(-side[::-1], side)[used].astype(np.float64) + self.center
        return margins, self.bins[0, used], self.bins[1, used]

    def _extend(self, scores: list[np.ndarray]) -> None:
        self.exact += scores
        self.exact_rows += sum(part.shape[1] for part in scores)
        if self.exact_rows > EXACT_ROWS:
            self._move_to_bins()

    def _move_to_bins(self) -> None:
        if self.bins is None:
            self.bins = np.zeros((2, 2 * BINS_PER_SIDE))
        for margins, *weights in self.exact:
            distance = (margins - self.center).astype(np.float32)
            bounded = np.minimum(abs(distance) + NEAREST, FURTHEST)
            codes = (bounded.view(np.int32) >> SHIFT) - FIRST_CODE
            places = np.where(distance < 0, -1 - codes, codes).astype(np.int64) + BINS_PER_SIDE
            for counts, part in zip(self.bins, weights, strict=True):
                np.add.at(counts, places, part)
        self.exact, self.exact_rows = [], 0
