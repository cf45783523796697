import numpy as np
import pytest
from scipy import stats

from fastlogreg.models.losses import LOGISTIC
from fastlogreg.scoring.differences import PairedDifferences
from fastlogreg.scoring.scored_rows import ScoredRows

TRIALS = 1000


def intervals(differences, groups=None, weights=None):
    """Each row of `differences` is a trial, and is counted as a slice."""
    trials = np.arange(1, len(differences) + 1).repeat(differences.shape[1])
    weights = np.ones(differences.size) if weights is None else weights.ravel()
    groups = None if groups is None else np.tile(groups, len(differences)).astype(float)
    sums = PairedDifferences(None)
    sums.add(ScoredRows([], weights * 0, weights, [trials], groups), differences.ravel())
    return sums.intervals(len(differences) + 1)[1:]


def coverage(found, truth):
    return np.mean((found[:, 1] <= truth) & (truth <= found[:, 2]))


def simulated(groups, user_spread):
    """Two models' log losses on users whose own rates neither knows; and the true difference."""
    random = np.random.default_rng(0)
    x = random.normal(size=(TRIALS, len(groups)))
    users = user_spread * random.normal(size=(TRIALS, groups.max() + 1))[:, groups]
    chance = LOGISTIC.prediction(x + users - 1)
    labels = (random.random(x.shape) < chance).astype(float)
    found, expected = (
        LOGISTIC.value(x - 1, each) - LOGISTIC.value(0.8 * x - 1.4, each)
        for each in (labels, chance)
    )
    return found, expected.mean()


def test_plain_rows_give_the_paired_t_interval():
    differences = np.random.default_rng(0).normal(size=(1, 12))
    expected = stats.ttest_1samp(differences[0], 0).confidence_interval()
    assert intervals(differences)[0] == pytest.approx([differences.mean(), *expected])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_interval_covers_the_truth_for_independent_rows(is_weighted):
    differences, truth = simulated(np.arange(400), 0)
    weights = np.random.default_rng(1).lognormal(size=differences.shape) if is_weighted else None
    assert 0.93 < coverage(intervals(differences, weights=weights), truth) < 0.97


@pytest.mark.parametrize("sizes", [[20] * 30, [60] * 8, 150 // np.arange(1, 80)], ids=len)
def test_only_the_grouped_interval_covers_it_where_users_differ(sizes):
    groups = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    differences, truth = simulated(groups, 1.5)
    assert coverage(intervals(differences), truth) < 0.7
    assert 0.925 < coverage(intervals(differences, groups), truth) < 0.975


def test_rows_without_a_group_are_independent_and_one_group_has_no_interval():
    differences = np.random.default_rng(0).normal(size=(1, 50))
    groups = np.where(np.arange(50) % 2, np.arange(50), np.nan)
    assert intervals(differences, groups) == pytest.approx(intervals(differences))
    assert np.isnan(intervals(differences, np.zeros(50))[0, 1:]).all()
