"""Carrying what a model has learned over to another definition, so that predictions do not jump."""

import datetime
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastlogreg.features.batch import Batch
from fastlogreg.features.sparse_rows import SparseRows
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.optim.config import Hyperparams, Standardization
from fastlogreg.optim.learner import LearnerSnapshot
from fastlogreg.optim.step_state import StepState
from fastlogreg.options import AUTO, Settings
from fastlogreg.state import change
from fastlogreg.state.change import Change
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.margin_gap import MarginGap
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training import changed_pairs, later_namespaces, retirement
from fastlogreg.training.standardization import standardization, with_float32_terms

UNMEASURED = [1.0, 0.0, 1.0]  # the `term_powers` of a term that is as its standardization has it


def changed_state(model: FittedModel, spec: ModelSpec, sample: Batch | None) -> TrainState:
    """The state to go on from, for a definition with other hyperparameters, columns or crosses.

    `sample` has some of the rows to come, as `spec` encodes them. Only new features need it.
    """
    snapshot, log = model.learner_to_resume(), model.log.copy()
    hyperparams = _hyperparams(model, spec.settings)
    time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    log.changes += [Change(time, log.rows, *each) for each in _changes(model, spec, hyperparams)]
    if spec.settings.learning_rate != AUTO:
        log.choices = replace(log.choices, next_rate=None)
    log.choices = replace(log.choices, **hyperparams._asdict())

    config, units = snapshot.config, snapshot.config.standardization
    if hyperparams[1:] != snapshot.hyperparams[1:]:
        units = _with_given_penalties(units)
    config = replace(config, standardization=units, half_life=spec.settings.half_life)
    step_state = snapshot.step_state.copy()
    step_state[StepState.FORGETTING] = config.forgetting
    learner = replace(snapshot, config=config, hyperparams=hyperparams, step_state=step_state)
    changed = replace(model, spec=spec, log=log, learner=learner)

    lost_variance, actions = None, {each.action for each in log.changes[len(model.log.changes) :]}
    if sample and actions - {change.SET}:
        changed, lost_variance = _with_features(model, changed, sample)
    state = TrainState.from_model(changed)
    if hyperparams != snapshot.hyperparams or lost_variance is not None:
        state.learner.set_slot_weights(changed.slots, changed.hashed)
        state.learner.set_linear_weights(changed.linear, changed.intercept)
    if sample and lost_variance is not None:
        later_namespaces.move_weights(model, state, sample)
        retirement.keep_mean(state, changed, sample, lost_variance)
    if sample and actions & {change.DROP_COLUMN, change.DROP_CROSS}:
        state.log.margin_gap = MarginGap.of(state.learner, sample)
        state.log.margin_variance = state.learner.margin_variance(sample)
        state.log.levels = []  # they count from a level that is now only an estimate
    return state


def _hyperparams(model: FittedModel, settings: Settings) -> Hyperparams:
    """As in a new model, a penalty that is given leaves the other at 0."""
    old, before = model.learner_to_resume().hyperparams, model.spec.settings
    if (settings.l1, settings.l2) != (before.l1, before.l2):
        old = old._replace(l1=0.0, l2=0.0)
    given = {name: getattr(settings, name) for name in old._fields}
    return old._replace(**{name: value for name, value in given.items() if value != AUTO})


def _changes(
    model: FittedModel, spec: ModelSpec, hyperparams: Hyperparams
) -> Iterator[tuple[str, str, float | str | None, float | str | None]]:
    """Each one's action, name, and old and new value."""
    if model.counts:
        old, new = model.spec.featurizer.as_table(), spec.featurizer.as_table()
        for one, other, column, cross in (
            (old, new, change.DROP_COLUMN, change.DROP_CROSS),
            (new, old, change.ADD_COLUMN, change.ADD_CROSS),
        ):
            own, roles = one.feature_spec, one.role_descriptions()
            shared = _shared_columns(own, other.feature_spec)
            for name in (name for name in own.names if name not in shared):
                role = roles[name]
                yield column, name, role if one is old else None, None if one is old else role
            crosses = set(map(tuple, other.feature_spec.crosses))
            for names in own.crosses:
                if tuple(names) not in crosses or not shared.issuperset(names):
                    yield cross, ":".join(names), None, None
    before = model.learner_to_resume().hyperparams._asdict()
    before["half_life"] = model.spec.settings.half_life
    for name, value in (hyperparams._asdict() | {"half_life": spec.settings.half_life}).items():
        if value != before[name]:
            yield change.SET, name, before[name], value


def _with_given_penalties(units: Standardization) -> Standardization:
    """A penalty that the user gave falls on the weights in the data's own units."""
    slots = None if units.slots is None else units.slots[:, [0, 0]].copy()
    return units._replace(penalty=np.append(units.scale[:-1], 0), slots=slots)


def _with_features(
    model: FittedModel, changed: FittedModel, sample: Batch
) -> tuple[FittedModel, np.ndarray]:
    """`changed` with its arrays laid out for its own features, and the margins' lost variance."""
    old, new = (each.spec.featurizer.as_table().feature_spec for each in (model, changed))
    features, terms = _new_numbers(old, new)
    counts, log, snapshot = model.counts, changed.log, changed.learner_to_resume()
    assert counts is not None
    is_new = _is_new(sample, np.isin(range(len(new.features)), features, invert=True))
    evicted = _evicted(model, sample.slots[is_new], len(sample))
    # A slot that was never counted is some rare value's, of a column that is not known.
    kept = ((features[counts.features] >= 0) | (counts.counts == 0)) & ~evicted
    is_retired = np.append(~kept, terms < 0)
    weights, intercept, variance = retirement.without(model, is_retired, features < 0, sample)
    hashed, linear = np.split(weights, [len(model.slots)])
    slots, counts = model.slots[kept], model.stats.subset(kept)[1]
    assert counts is not None
    counts = replace(counts, features=features.clip(0)[counts.features].astype(np.uint16))

    def by_term(values: np.ndarray, start: np.ndarray) -> np.ndarray:
        """With any last row, which is the intercept's."""
        start[terms[terms >= 0]] = values[: len(terms)][terms >= 0]
        start[len(new.terms) :] = values[len(terms) :]
        return start

    units = _new_units(changed)
    for own, before in zip(units[:3], snapshot.config.standardization[:3], strict=True):
        by_term(before, own)
    pairs = snapshot.pairs and changed_pairs.changed(
        model, changed.spec, _shared_columns(old, new), model.slots[evicted]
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

    renewed = {each.name for each in log.changes[len(model.log.changes) :]}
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


def _shared_columns(one: FeatureSpec, other: FeatureSpec) -> set[str]:
    """Those that are read alike in both."""
    others = {column.name: column for column in other.columns}
    return {column.name for column in one.columns if column == others.get(column.name)}


def _new_numbers(old: FeatureSpec, new: FeatureSpec) -> tuple[np.ndarray, np.ndarray]:
    """For each old feature and each old linear term, its new number; or -1 if it has none."""
    shared = _shared_columns(old, new)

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
    """Those of all the linear terms, as a new model with these settings would have them.

    A rate that was given later does not make the algorithm the plain one, which scales nothing.
    """
    spec, settings = changed.spec, changed.spec.settings
    is_plain = settings.textbook and all(c.name != "learning_rate" for c in changed.log.changes)
    unit = changed.learner_to_resume().config.standardization.gradient_unit
    return standardization(spec, not is_plain, settings.l1 == settings.l2 == AUTO, unit)
