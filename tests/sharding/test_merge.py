from dataclasses import replace

import numpy as np
import pytest

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOGISTIC
from fastlogreg.optim.config import Hyperparams, LearnerConfig, Standardization
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.optimizers import Ftrl
from fastlogreg.sharding import merge

SLOTS = np.arange(4000)
TRUTH = np.random.default_rng(0).normal(size=len(SLOTS))
UNITS = Standardization.of_terms(np.zeros(1), np.ones(1), np.ones(1), True)
CONFIG = LearnerConfig(LINEAR, LOGISTIC, Ftrl(), len(SLOTS), UNITS)


def rows(count, seed):
    """A column with five common values, one with many rare ones, and a number."""
    random = np.random.default_rng([1, seed])
    slots = random.integers((0, 5), (5, len(SLOTS)), (count, 2))
    batch = Batch.of_width(slots.ravel(), 2, random.normal(size=(count, 1)))
    margins = TRUTH[slots].sum(axis=1) + batch.dense[:, 0] - 1
    return replace(batch, labels=(random.logistic(size=count) < margins) * 1.0)


def trained(start, *batches):
    learner = Learner.from_snapshot(start)
    for batch in batches:
        learner.learn(batch)
    return learner


def merged(start, shards):
    changes = [merge.state_change(start, shard, 1.0) for shard in shards]
    by_slot = np.zeros((len(SLOTS), 3))
    for change in changes:
        by_slot[change.slots.slots] += change.slots.values
    terms = sum(change.terms for change in changes)
    total = merge.StateChange(SparseRows.of(by_slot, SLOTS), terms, len(shards))
    merge.merge(learner := trained(start), total, 1.0, rows(3000, seed=99), 0.0, None)
    return learner


def weights(learner):
    return np.r_[learner.slot_weights(SLOTS), *learner.linear_weights()]


@pytest.fixture
def start():
    learner = Learner(CONFIG, [Hyperparams(0.3, 0.0, 0.5)])
    learner.learn(rows(200, seed=50))
    return learner.snapshot()


def test_merging_one_shard_gives_that_shard(start):
    shard = trained(start, rows(3000, seed=0))
    result = merged(start, [shard])
    np.testing.assert_allclose(result.storage.slot_state, shard.storage.slot_state, atol=1e-9)
    np.testing.assert_allclose(weights(result), weights(shard), atol=1e-9)


def test_a_step_of_zero_averages_the_weights_and_sums_the_squared_gradients(start, monkeypatch):
    monkeypatch.setattr(merge, "STEP_SIZES", np.zeros(1))
    shards = [trained(start, rows(2000, seed)) for seed in range(3)]
    result = merged(start, shards)
    np.testing.assert_allclose(weights(result), np.mean([*map(weights, shards)], axis=0), atol=1e-9)
    before, after, *own = (
        each.storage.slot_state[:, 1] ** 2 for each in [trained(start), result, *shards]
    )
    np.testing.assert_allclose(after - before, sum(each - before for each in own), atol=1e-9)


def test_it_is_nearer_to_one_learner_than_the_sum_or_the_average_is(start):
    parts = [rows(3000, seed) for seed in range(8)]
    shards = [trained(start, part) for part in parts]
    first, target = weights(trained(start)), weights(trained(start, *parts))
    moves = np.array([weights(shard) - first for shard in shards])
    errors = abs(
        [weights(merged(start, shards)), first + moves.sum(0), first + moves.mean(0)] - target
    )
    (common, summed, _), (rare, _, averaged) = errors[:, :5].mean(1), errors[:, 5:].mean(1)
    assert common < summed / 5 and rare < averaged / 3


def test_shards_that_learned_nothing_change_nothing(start):
    assert len(merge.state_change(start, trained(start), 1.0).slots.slots) == 0
    result = merged(start, [trained(start), trained(start)])
    np.testing.assert_allclose(weights(result), weights(trained(start)), atol=1e-12)


@pytest.mark.parametrize(("best", "expected"), [(0, 0), (0.25, 0.25), (3, 1)])
def test_clear_evidence_chooses_the_step(best, expected):
    losses = (merge.STEP_SIZES[:, None] - np.full(100, best)) ** 2
    assert merge.largest_safe_step(losses) == expected


def test_weak_evidence_leaves_the_step_whole():
    slopes = np.resize([1.01, -1.0], 100)
    assert merge.largest_safe_step(merge.STEP_SIZES[:, None] * slopes) == 1
