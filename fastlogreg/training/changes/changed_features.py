"""Laying a model's weights, counts and state out for other columns and crosses."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.encoding.spec import FeatureSpec
from fastlogreg.optim.config import Standardization
from fastlogreg.optim.learner import LearnerSnapshot
from fastlogreg.optim.step_state import StepState
from fastlogreg.options import AUTO
from fastlogreg.state.fitted import FittedModel
from fastlogreg.training.auto.standardization import standardization, with_float32_terms
from fastlogreg.training.changes import changed_pairs, dropped_columns

UNMEASURED = [1.0, 0.0, 1.0]  # the `term_powers` of a term that is as its standardization has it


def with_features(
    model: FittedModel, changed: FittedModel, sample: Batch, renewed: set[str]
) -> tuple[FittedModel, np.ndarray]:
    """`changed` with its arrays laid out for its own features, and the margins' lost variance.

    The columns and crosses that are `renewed` start with no importance.
    """
    old, new = (each.spec.featurizer.as_table().feature_spec for each in (model, changed))
    features, terms = _new_numbers(old, new)
    counts, log, snapshot = model.counts, changed.log, changed.learner_to_resume()
    assert counts is not None
    is_new = _is_new(sample, np.isin(range(len(new.features)), features, invert=True))
    evicted = _evicted(model, sample.slots[is_new], len(sample))
    # A slot that was never counted is some rare value's, of a column that is not known.
    kept = ((features[counts.features] >= 0) | (counts.counts == 0)) & ~evicted
    is_dropped = np.append(~kept, terms < 0)
    weights, intercept, variance = dropped_columns.weights_without(
        model, is_dropped, features < 0, sample
    )
    hashed, linear = np.split(weights, [len(model.slots)])
    slots, counts = model.slots[kept], model.stats.subset(kept)[1]
    assert counts is not None
    counts = replace(counts, features=features.clip(0)[counts.features].astype(np.uint16))

    def by_term(values: np.ndarray, start: np.ndarray) -> np.ndarray:
        """`start` with the old terms' values at their new places, and any intercept's last."""
        start[terms[terms >= 0]] = values[: len(terms)][terms >= 0]
        start[len(new.terms) :] = values[len(terms) :]
        return start

    units = _new_units(changed)
    for own, before in zip(units[:3], snapshot.config.standardization[:3], strict=True):
        by_term(before, own)
    pairs = snapshot.pairs and changed_pairs.changed(
        model, changed.spec, shared_columns(old, new), model.slots[evicted]
    )
    config = replace(
        snapshot.config,
        standardization=units,
        crosses=new.cross_places,
        term_dtype=np.float64,
        pairs=pairs.config if pairs else None,
    )
    if snapshot.config.term_dtype == np.float32:
        config = with_float32_terms(config, changed.spec)
    step_state = snapshot.step_state
    if changed.spec.settings.holds_back_crosses or step_state[StepState.CROSS_RATE_SCALE] < 1:
        step_state[StepState.CROSS_RATE_SCALE] = config.balanced_cross_scale
    term_state = np.zeros((len(new.terms) + 1, *snapshot.term_state.shape[1:]))
    learner = LearnerSnapshot(
        config,
        snapshot.hyperparams,
        SparseRows(new.size, slots, snapshot.slot_state.values[kept]),
        by_term(snapshot.term_state, term_state),
        step_state,
        snapshot.loss_sums,
        pairs,
    )

    titles = set(changed.spec.featurizer.as_table().column_groups().titles) - renewed
    log.importance = {key: rise for key, rise in log.rises(model.spec).items() if key in titles}
    log.importance_sums = None
    if log.term_powers or not old.terms:
        powers = np.tile(UNMEASURED, (len(new.terms), 1))
        log.term_powers = by_term(np.reshape(log.term_powers, (-1, 3)), powers).tolist()
    if pairs:
        log.pair_importance = changed_pairs.importance(model, pairs, renewed)
    linear = by_term(linear, np.zeros((len(new.terms), *linear.shape[1:])))
    parts = {"slots": slots, "hashed": hashed[kept], "linear": linear, "counts": counts}
    intercept -= _mean_contribution(slots, hashed[kept], sample, is_new)
    return replace(changed, **parts, intercept=intercept, learner=learner), variance


def shared_columns(one: FeatureSpec, other: FeatureSpec) -> set[str]:
    """The names of the columns that are read alike in both."""
    others = {column.name: column for column in other.columns}
    return {column.name for column in one.columns if column == others.get(column.name)}


def _new_numbers(old: FeatureSpec, new: FeatureSpec) -> tuple[np.ndarray, np.ndarray]:
    """For each old feature and each old linear term, its new number; or -1 if it has none."""
    shared = shared_columns(old, new)

    def name(spec: FeatureSpec, column: int) -> Hashable:
        own = spec.columns[column].name
        return own if own in shared else (own, spec is old)

    def features(spec: FeatureSpec) -> list[Hashable]:
        return [tuple((name(spec, i), kind) for i, kind in each) for each in spec.features]

    def terms(spec: FeatureSpec) -> list[Hashable]:
        firsts = {term: number for number, term in reversed(list(enumerate(spec.terms)))}
        return [
            (name(spec, i), kind, number - firsts[i, kind])
            for number, (i, kind) in enumerate(spec.terms)
        ]

    # One more, for the slots of a model that has no hashed features and so counts none.
    return _places([*features(old), None], features(new)), _places(terms(old), terms(new))


def _places(keys: Sequence[Hashable], among: Sequence[Hashable]) -> np.ndarray:
    places = {key: place for place, key in enumerate(among)}
    return np.array([places.get(key, -1) for key in keys], np.int64)


def _is_new(sample: Batch, by_feature: np.ndarray) -> np.ndarray:
    """A mask of the sample's entries, from one of the features."""
    if sample.origins is None:
        return np.tile(by_feature, len(sample))
    return by_feature[sample.origins]


def _evicted(model: FittedModel, taken: np.ndarray, rows: int) -> np.ndarray:
    """Which of the model's slots start again from zero, since a new value needs them more often.

    `taken` has the slots of the new features in so many rows. Seen once, a value may be very rare.
    """
    distinct, seen = np.unique(taken, return_counts=True)
    shares = np.zeros(len(model.slots))
    _, own, places = np.intersect1d(model.slots, distinct, True, return_indices=True)
    shares[own] = (seen[places] - 1) / rows
    old, counts = model.spec.featurizer.as_table(), model.counts
    assert counts is not None
    titles = [*map(old.feature_spec.title, old.feature_spec.features), ""]
    old_rows = np.array([model.log.rows - old.added.get(title, 0) for title in titles])
    return shares * old_rows.clip(1)[counts.features] > counts.counts


def _mean_contribution(
    slots: np.ndarray, hashed: np.ndarray, sample: Batch, entries: np.ndarray
) -> np.ndarray:
    """What some entries add to the sample's mean margin, by sharing the slots of other values."""
    taken = sample.slots[entries]
    values = np.ones(len(taken)) if sample.values is None else sample.values[entries]
    is_shared = np.isin(taken, slots)
    weights = hashed[np.searchsorted(slots, taken[is_shared])]
    return np.einsum("n,n...->...", values[is_shared].astype(float), weights) / len(sample)


def _new_units(changed: FittedModel) -> Standardization:
    """The standardization of all the linear terms, as a new model would have it.

    A rate that was given later does not make the algorithm the plain one, which scales nothing.
    """
    spec, settings = changed.spec, changed.spec.settings
    is_plain = settings.textbook and all(c.name != "learning_rate" for c in changed.log.changes)
    unit = changed.learner_to_resume().config.standardization.gradient_unit
    return standardization(spec, not is_plain, settings.l1 == settings.l2 == AUTO, unit)
