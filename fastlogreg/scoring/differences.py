"""The mean difference between two models' losses on the same rows, and its confidence interval."""

import copy
from typing import Self

import numpy as np

from fastlogreg.scoring.scored_rows import ScoredRows
from fastlogreg.scoring.slices import ALL_ROWS, SliceSums
from fastlogreg.scoring.sorted_sums import SortedSums

CONFIDENCE = 0.95
MOMENTS = 6


class PairedDifferences:
    """Sums of the difference over independent units: the groups, and the rows that have none."""

    def __init__(self, folder: str | None) -> None:
        self.of_rows = SliceSums(MOMENTS)
        self.of_groups = SortedSums(folder)  # by slice and group: the weight and the difference

    def add(self, rows: ScoredRows, differences: np.ndarray) -> None:
        """Count some rows, given the difference on each."""
        weights, sums = rows.weights, differences * rows.weights
        groups = np.full(len(sums), np.nan) if rows.groups is None else rows.groups
        alone = np.isnan(groups)
        moments = _moments(weights[alone], sums[alone])
        for slices in np.full(len(sums), ALL_ROWS), *rows.slices:
            self.of_rows.add(slices[alone], moments)
            if not alone.all():
                self.of_groups.add(*(each[~alone] for each in (slices, groups, weights, sums)))

    def merge(self, other: Self, numbers: np.ndarray) -> None:
        """Add another's sums. `numbers` is what `Slices.merge` returned."""
        self.of_rows.merge(other.of_rows, numbers)
        self.of_groups.merge(other.of_groups, numbers)

    def intervals(self, count: int) -> np.ndarray:
        """For each of so many slices: the mean, and the ends of its interval. NaN if undefined.

        The variance is the cluster-robust one of a ratio of sums. Where a few units have much of
        the weight it is too small, so it is divided by its expected bias, and Student's t gets
        the degrees of freedom of Kish's effective number of units.
        """
        from scipy.special import stdtrit

        totals = copy.deepcopy(self.of_rows)
        for slices, _, weights, sums in (part.T for part in self.of_groups.parts()):
            totals.add(slices.astype(np.int64), _moments(weights, sums))
        weight, weight_2, weight_3, total, products, squares = totals.up_to(count).T
        with np.errstate(all="ignore"):
            mean, share_2, share_3 = total / weight, weight_2 / weight**2, weight_3 / weight**3
            variance = np.maximum(squares - 2 * mean * products + mean**2 * weight_2, 0) / weight**2
            variance /= 1 - 2 * share_3 / share_2 + share_2
            reach = stdtrit(1 / share_2 - 1, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
        reach[~(share_2 < 0.9)] = np.nan  # one unit is all but everything
        return np.c_[mean, mean - reach, mean + reach]


def _moments(weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    squares = weights * weights
    return np.array([weights, squares, squares * weights, sums, sums * weights, sums * sums])
