"""AUC, average precision and NDCG of many sets of rows, from one sorted stream of them all."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

EXACT_RANKS = 1 << 12


class RankSums(NamedTuple):
    """Sums over the rows of some sets, each ranked by its scores. A weight counts as so many rows.

    The figures are scikit-learn's, ties included. They are NaN where they are undefined.
    """

    keys: np.ndarray
    negatives: np.ndarray
    positives: np.ndarray
    concordant: np.ndarray  # pairs with the positive above the negative; a tie counts half
    precision: np.ndarray  # at each positive
    gain: np.ndarray  # the positives, each discounted by its rank

    def auc(self) -> np.ndarray:
        """The area under each set's ROC curve."""
        return _ratios(self.concordant, self.negatives * self.positives)

    def average_precision(self) -> np.ndarray:
        """The mean precision at each set's positives."""
        return _ratios(self.precision, self.positives)

    def ndcg(self) -> np.ndarray:
        """Each set's discounted gain, over that with all its positives first."""
        return _ratios(self.gain, _discounts_up_to(self.positives))


def rank_sums(parts: Iterable[np.ndarray]) -> Iterator[RankSums]:
    """The sums of each key. A key's rows may run on from one part into the next.

    A row is a key, a negated score, and the weights of its negatives and positives, not both 0.
    Rows are sorted by the first two, and no two share both.
    """
    last = np.empty((len(RankSums._fields), 0))
    for part in parts:
        keys, _, negatives, positives = part.T
        starts = first_rows(keys)
        goes_on = last.size and last[0, 0] == keys[0]
        false, true = (
            _cumulative(own, starts, last[at, 0] if goes_on else 0)
            for at, own in ((1, negatives), (2, positives))
        )
        ranks, tied = false + true, negatives + positives
        discounts = _discounts_up_to(ranks) - _discounts_up_to(ranks - tied)
        terms = (
            negatives,
            positives,
            negatives * (true - positives / 2),
            positives * true / np.maximum(ranks, tied),
            positives * discounts / tied,
        )
        sums = np.array([keys[starts], *(np.add.reduceat(term, starts) for term in terms)])
        if goes_on:
            sums[1:, :1] += last[1:]
        else:
            sums = np.hstack([last, sums])
        yield RankSums(*sums[:, :-1])
        last = sums[:, -1:]
    yield RankSums(*last)


def first_rows(*columns: np.ndarray) -> np.ndarray:
    """Where each run of rows that are equal in all these columns starts."""
    is_first = np.zeros(len(columns[0]), bool)
    is_first[:1] = True
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)


def _cumulative(amounts: np.ndarray, starts: np.ndarray, carried: float) -> np.ndarray:
    totals = np.cumsum(amounts)
    before = np.append(-carried, totals[starts[1:] - 1])
    return totals - np.repeat(before, np.diff(starts, append=len(amounts)))


def _discounts_up_to(ranks: np.ndarray) -> np.ndarray:
    """The sum of 1 / log2(1 + i) for i up to each rank, which need not be whole."""
    return np.interp(ranks, *_discount_table())


@functools.cache
def _discount_table() -> tuple[np.ndarray, np.ndarray]:
    ranks = np.append(np.arange(EXACT_RANKS), np.geomspace(EXACT_RANKS, 1e15, 8 * EXACT_RANKS))
    steps = np.diff(ranks)
    return ranks, np.append(0, np.cumsum(steps / np.log2(ranks[1:] - steps / 2 + 1.5)))


def _ratios(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)
