import itertools
from dataclasses import replace

import numpy as np
import pytest

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.encoding.fields import MatrixFields, TableFields
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.models.linear import LINEAR
from fastlogreg.models.losses import LOGISTIC, SQUARED
from fastlogreg.models.pair_weights import INTERACTIONS, PairTerm
from fastlogreg.optim import pair_config, pair_learner
from fastlogreg.optim.config import Hyperparams, LearnerConfig, Standardization
from fastlogreg.optim.learner import Learner
from fastlogreg.optim.optimizers import UPDATE_RULES
from fastlogreg.optim.pair_config import EPSILON, MIN_COUNT, PairConfig
from fastlogreg.optim.pair_kernel import SMALLEST

BITS, LINEAR_RATE, RATE, L2, SCALE, GRAD_SCALE = 9, 0.05, 0.6, 0.02, 0.7, 3.0
KINDS = [("fm", 16), ("fwfm", 16), ("ffm", 4)]
ODD_KINDS = [("fm", 20), ("fwfm", 3), ("ffm", 7)]


def table(rows, fields=6, values=5, seed=0):
    """Rows whose first field has two entries, and the field of each entry."""
    columns = [Column(f"c{at}", "text" if at else "whole") for at in range(fields)]
    owners, random = np.append(0, np.arange(fields)), np.random.default_rng(seed)
    slots = random.integers(values, size=(rows, fields + 1)) + np.arange(fields + 1) * values
    batch = Batch.of_width(slots.astype(np.int32).ravel(), fields + 1, np.empty((rows, 0)))
    labels, weights = (slots[:, 1] + slots[:, 2]) % 2.0, random.choice([0, 0.5, 1, 1], rows)
    own = TableFields(FeatureSpec(columns, [], BITS, []))
    return replace(batch, labels=labels, weights=weights), own, owners


def new_learner(name, factors, fields, loss=LOGISTIC, l2=L2, **config):
    term = PairTerm(INTERACTIONS[name](factors), fields, SCALE)
    units = Standardization.of_terms(*np.empty((3, 0)), fit_intercept=False)
    pairs = PairConfig(term, RATE, l2, GRAD_SCALE, 1.0, 0)
    own = LearnerConfig(LINEAR, loss, UPDATE_RULES["sgd"], 1 << BITS, units, pairs=pairs, **config)
    return Learner(own, [Hyperparams(LINEAR_RATE, 0, 0)])


def parameters(learner):
    """The vectors by slot, and the field weights, in double precision."""
    pairs = learner.snapshot().pairs.weights()
    vectors = dict(zip(pairs.codes.slots.tolist(), pairs.factors().astype(float), strict=True))
    count = pairs.term.n_fields
    return vectors, pairs.field_weights[:count, :count].astype(float)


def pair_sum(name, vectors, field_weights, entries):
    """The papers' formulas, over (slot, field, value) entries; and their gradients."""
    entries = [entry for entry in entries if entry[0] in vectors]
    total, by_field = 0.0, np.zeros_like(field_weights)
    by_slot = {slot: np.zeros_like(vectors[slot]) for slot, *_ in entries}
    for (a, i, x), (b, j, y) in itertools.permutations(entries, 2):
        if i != j:
            toward, back = (j, i) if name == "ffm" else (..., ...)
            weight = field_weights[i, j] if name == "fwfm" else 1
            product = vectors[a][toward] @ vectors[b][back] * x * y
            total += weight * product / 2
            by_slot[a][toward] += weight * vectors[b][back] * x * y
            if name == "fwfm":
                by_field[i, j] += product
    return total, by_slot, by_field


def entries_of(batch, row, owners):
    own = slice(*batch.starts[row : row + 2])
    slots = batch.slots[own].tolist()
    values = np.ones(len(slots)) if batch.values is None else batch.values[own]
    return list(zip(slots, slots if owners is None else owners, values, strict=True))


def reference(name, batch, owners, first, loss):
    """Learns row by row from the `first` parameters. A block's steps come two blocks late."""
    vectors, field_weights = first
    squares, field_squares = dict.fromkeys(vectors, 0.0), 0.0
    linear, counts, rows, grads = np.zeros(1 << BITS), np.zeros(1 << BITS), [], []
    for row in range(len(batch) + 1):
        for old in range(row - 32, row - 16) if row % 16 == 0 and row >= 32 else ():
            _, by_slot, by_field = pair_sum(name, vectors, field_weights, rows[old])
            grad, l2 = grads[old] * GRAD_SCALE, L2 * batch.weights[old]
            for slot, gradient in by_slot.items():
                gradient = gradient * grad + l2 * vectors[slot] * (abs(vectors[slot]) > SMALLEST)
                squares[slot] = squares[slot] + gradient**2
                vectors[slot] = vectors[slot] - RATE * gradient / np.sqrt(squares[slot] + EPSILON)
            if len(field_weights) <= 16 or old % 16 == 0:
                gradient = by_field * grad + (by_field * grad != 0) * l2 / 4 * (field_weights - 1)
                field_squares = field_squares + gradient**2
                field_weights = field_weights - RATE * gradient / np.sqrt(field_squares + EPSILON)
        if row < len(batch):
            entries = entries_of(batch, row, owners)
            slots, _, values = map(np.array, zip(*entries, strict=True))
            counts[slots] += batch.weights[row] > 0
            rows.append([entry for entry in entries if counts[entry[0]] >= MIN_COUNT])
            pairs = pair_sum(name, vectors, field_weights, rows[-1])[0]
            margin = linear[slots] @ values + SCALE * pairs
            grads.append(loss.gradient(margin, batch.labels[row]) * batch.weights[row])
            linear[slots] -= LINEAR_RATE * grads[-1] * values
    return vectors, field_weights, linear


def first_parameters(name, factors, fields, batch):
    """Those of a learner that has met the slots, and whose rate is too small to move any."""
    still = new_learner(name, factors, fields)
    still.pairs.config = replace(still.pairs.config, rate=1e-30)
    still.learn(batch)
    return parameters(still)


def check_against_reference(name, factors, batch, fields, owners, loss):
    first = first_parameters(name, factors, fields, batch)
    start = dict(first[0])
    learner = new_learner(name, factors, fields, loss)
    learner.learn(batch)
    vectors, field_weights, linear = reference(name, batch, owners, first, loss)
    assert max(abs(vectors[slot] - start[slot]).max() for slot in start) > 0.02
    learned = parameters(learner)
    np.testing.assert_allclose(list(learned[0].values()), list(vectors.values()), atol=2e-5)
    np.testing.assert_allclose(learned[1], field_weights, atol=2e-5)
    np.testing.assert_allclose(learner.slot_weights(np.arange(1 << BITS)), linear, atol=2e-5)
    sums = [pair_sum(name, *learned, entries_of(batch, row, owners))[0] for row in range(20)]
    scored = learner.pairs.scorer.margins(batch[:20])
    np.testing.assert_allclose(scored, np.multiply(sums, SCALE), atol=1e-5)


@pytest.mark.parametrize(("name", "factors"), KINDS + ODD_KINDS)
@pytest.mark.parametrize("fields", [6, 19])
def test_each_step_is_as_in_numpy(name, factors, fields):
    check_against_reference(name, factors, *table(100, fields), LOGISTIC)


def test_each_step_on_a_sparse_matrix_is_as_in_numpy():
    random = np.random.default_rng(0)
    rows, slots = np.nonzero((random.random((120, 12)) < 0.4) | (np.arange(12) == 0))
    batch = Batch(
        np.searchsorted(rows, np.arange(121)),
        slots.astype(np.int32),
        np.empty((120, 0)),
        values=random.normal(size=len(slots)),
        labels=random.normal(size=120),
        weights=np.ones(120),
    )
    check_against_reference("fm", 16, batch, MatrixFields(1 << BITS, 5, None, None), None, SQUARED)


@pytest.mark.parametrize(("name", "factors"), KINDS)
def test_the_gradient_is_that_of_finite_differences(name, factors):
    batch, fields, _ = table(160)
    learner = new_learner(name, factors, fields, l2=0)
    learner.learn(batch)
    pairs, row = learner.pairs, replace(batch[:1], weights=np.ones(1))
    # Rows of no weight around it let one row's step be taken alone.
    idle = replace(batch[:48], weights=np.zeros(48))
    learner.learn(idle)
    tables = [pairs.table[: pairs.n_vectors + 1, :, 0], pairs.field_state[0]]
    squares = [pairs.table[: pairs.n_vectors + 1, :, 1], pairs.field_state[1]]
    before, numeric = [each.copy() for each in tables], [np.zeros(each.shape) for each in tables]
    for own, slopes in zip(tables, numeric, strict=True):
        for place in map(tuple, np.argwhere(own != 0)):
            value, ends = own[place], []
            for step in 0.25, -0.25:  # the margin is linear in any one parameter
                own[place] = value + step
                if own.ndim == 2:
                    own[place[::-1]] = own[place]
                ends.append(pairs.scorer.margins(row)[0] / SCALE)
            own[place] = own[place[::-1] if own.ndim == 2 else place] = value
            slopes[place] = (ends[0] - ends[1]) / 0.5
    grad = LOGISTIC.gradient(learner.margins(row)[0, 0], row.labels[0]) * GRAD_SCALE
    learner.learn(row)
    learner.learn(idle)
    assert np.count_nonzero(abs(numeric[0]) > 1e-3) > 50
    for old, new, sums, slopes in zip(before, tables, squares, numeric, strict=True):
        taken = (old - new) / RATE * np.sqrt(sums + EPSILON)
        np.testing.assert_allclose(taken, grad * slopes, atol=1e-4)


def state_bytes(learner):
    own = learner.snapshot()
    arrays = own.slot_state.values, own.pairs.vectors, own.pairs.squares, own.pairs.field_state
    return b"".join(array.tobytes() for array in (*arrays, own.loss_sums))


@pytest.mark.parametrize(("name", "factors"), [*KINDS, ("fm", 20)])
def test_the_bits_are_the_same_for_any_threads_batches_and_snapshots(name, factors, monkeypatch):
    monkeypatch.setattr(pair_learner, "usable_cores", lambda: 8)
    monkeypatch.setattr(pair_learner, "THREAD_COST", 1)
    batch, fields, _ = table(6000, fields=19, values=20)
    slots = batch.slots.copy()
    slots[18::37] = slots[5:-13:37]  # collisions between fields
    batch, states = replace(batch, slots=slots), set()
    for threads, cuts in (1, []), (2, []), (8, [3000]), (3, [1, 2, 16, 31, 32, 48, 49, 2005]):
        learner = new_learner(name, factors, fields)
        for start, stop in itertools.pairwise([0, *cuts, len(batch)]):
            learner = Learner.from_snapshot(learner.snapshot())
            learner.learn(batch[start:stop], threads=threads)
        states.add(state_bytes(learner))
    assert len(states) == 1


def test_a_snapshot_of_some_slots_undoes_rows_that_have_only_those():
    batch, fields, _ = table(300, values=60)
    learner = new_learner("fwfm", 16, fields)
    learner.learn(batch[:250])
    whole, before = state_bytes(learner), learner.snapshot(batch[250:].tight().slots)
    learner.learn(batch[250:])
    assert learner.pairs.n_vectors > before.pairs.n_vectors > len(before.pairs.vectors)
    learner.restore(before)
    assert state_bytes(learner) == whole


def test_rare_and_colliding_values_have_no_vector_however_many_the_epochs():
    batch, fields, _ = table(200)
    slots = batch.slots.reshape(200, -1).copy()
    slots[:2, 3] = 400
    batch = replace(batch, slots=slots.ravel(), weights=None)
    learner = new_learner("ffm", 4, fields)
    learner.end_epochs(batch, 0.0, 4)
    assert 400 not in parameters(learner)[0]
    probes = slots[[5, 5, 5]]
    probes[:2, 3] = 401, slots[5, 4]  # one never seen, and one whose slot is another field's
    unseen, colliding, usual = learner.pairs.scorer.margins(
        Batch.of_width(probes.ravel(), 7, np.empty((3, 0)))
    )
    assert unseen == colliding != usual
    learner.start_run()
    learner.learn(batch)
    assert 400 in parameters(learner)[0]


def test_a_full_table_keeps_its_last_room_for_frequent_values(monkeypatch):
    monkeypatch.setattr(pair_config, "TABLE_BYTES", 128 * 100)
    monkeypatch.setattr(pair_config, "BYTES_PER_SLOT", 0)
    batch, fields, _ = table(3000, values=60)
    slots = batch.slots.reshape(3000, -1).copy()
    slots[600:, 3] = 500
    learner = new_learner("fm", 16, fields)
    learner.learn(replace(batch, slots=slots.ravel()))
    assert 80 < learner.pairs.n_vectors <= 100
    assert 500 in parameters(learner)[0]


def test_a_strong_penalty_leaves_vectors_that_can_grow_again():
    batch, fields, _ = table(20_000)
    learner = new_learner("fm", 16, fields, l2=1.0)
    learner.learn(replace(batch, labels=np.full(len(batch), 0.5)))
    assert 1e-5 < np.median(abs(np.array(list(parameters(learner)[0].values())))) < 1e-3
