"""Carrying what a model has learned over to another definition, so that predictions do not jump."""

import datetime
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.optim.config import Hyperparams, Standardization
from fastlogreg.optim.step_state import StepState
from fastlogreg.options import AUTO, Settings
from fastlogreg.state import change
from fastlogreg.state.change import Change
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.margin_gap import MarginGap
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.changes import added_namespaces, dropped_columns
from fastlogreg.training.changes.changed_features import shared_columns, with_features


def changed_state(model: FittedModel, spec: ModelSpec, sample: Batch | None) -> TrainState:
    """The state to go on from, for a definition with other hyperparameters, columns or crosses.

    `sample` has some of the rows to come, as `spec` encodes them. Only new features need it.
    """
    snapshot, log = model.learner_to_resume(), model.log.copy()
    hyperparams = _hyperparams(model, spec.settings)
    time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    changes = [Change(time, log.rows, *each) for each in _changes(model, spec, hyperparams)]
    log.changes += changes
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

    lost_variance, actions = None, {each.action for each in changes}
    if sample and actions - {change.SET}:
        changed, lost_variance = with_features(
            model, changed, sample, {each.name for each in changes}
        )
    state = TrainState.from_model(changed)
    if hyperparams != snapshot.hyperparams or lost_variance is not None:
        state.learner.set_slot_weights(changed.slots, changed.hashed)
        state.learner.set_linear_weights(changed.linear, changed.intercept)
    if sample and lost_variance is not None:
        added_namespaces.move_weights(model, state, sample)
        dropped_columns.keep_mean(state, changed, sample, lost_variance)
    if sample and actions & {change.DROP_COLUMN, change.DROP_CROSS}:
        state.log.margin_gap = MarginGap.of(state.learner, sample)
        state.log.margin_variance = state.learner.margin_variance(sample)
        state.log.levels = []  # they count from a level that is now only an estimate
    return state


def _hyperparams(model: FittedModel, settings: Settings) -> Hyperparams:
    """The hyperparameters under new settings. A penalty that is given leaves the other at 0."""
    old, before = model.learner_to_resume().hyperparams, model.spec.settings
    if (settings.l1, settings.l2) != (before.l1, before.l2):
        old = old._replace(l1=0.0, l2=0.0)
    given = {name: getattr(settings, name) for name in old._fields}
    return old._replace(**{name: value for name, value in given.items() if value != AUTO})


def _changes(
    model: FittedModel, spec: ModelSpec, hyperparams: Hyperparams
) -> Iterator[tuple[str, str, float | str | None, float | str | None]]:
    """The action, the name, and the old and the new value of each change."""
    if model.counts:
        old, new = model.spec.featurizer.as_table(), spec.featurizer.as_table()
        for one, other, column, cross in (
            (old, new, change.DROP_COLUMN, change.DROP_CROSS),
            (new, old, change.ADD_COLUMN, change.ADD_CROSS),
        ):
            own, roles = one.feature_spec, one.role_descriptions()
            shared = shared_columns(own, other.feature_spec)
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
    """The units for a penalty that the user gave, which falls on the data's own weights."""
    slots = None if units.slots is None else units.slots[:, [0, 0]].copy()
    return units._replace(penalty=np.append(units.scale[:-1], 0), slots=slots)
