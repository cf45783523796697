"""Widening a model of LIBSVM files, for later files that have indices past its last column."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastlogreg.features.batches.matrices import Moments
from fastlogreg.features.encoding.fields import MatrixFields
from fastlogreg.features.matrix_featurizer import MatrixFeaturizer
from fastlogreg.io.paths import is_paths
from fastlogreg.models.pair_weights import PairTerm
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec
from fastlogreg.state.train_state import TrainState
from fastlogreg.training.job import TrainingJob

T = TypeVar("T", bound=FittedModel | TrainState)


def with_room(
    job: TrainingJob, trained: T, base: FittedModel | None = None
) -> tuple[TrainingJob, T | FittedModel, FittedModel | None]:
    """What a resumed run starts from, with a weight for each feature that its files have.

    If `trained` is a checkpoint, `base` is the model that its run started from.
    """
    job = _with_shape(job, trained.spec)
    wide: T | FittedModel = trained
    if featurizer := _wider_featurizer(job, trained.spec):
        wide = _widened(
            trained.to_model() if isinstance(trained, TrainState) else trained, featurizer
        )
    own = wide.spec.featurizer
    if base and isinstance(own, MatrixFeaturizer) and base.spec.featurizer.n_slots < own.n_slots:
        base = _widened(base, own)
    return job, wide, base


def _with_shape(job: TrainingJob, spec: ModelSpec) -> TrainingJob:
    """The job, with the `shape` of its data if that is LIBSVM files. It takes a pass over them."""
    featurizer, data = spec.featurizer, job.data
    if not (isinstance(featurizer, MatrixFeaturizer) and is_paths(data.source)) or data.shape:
        return job
    from fastlogreg.features.matrix_survey import matrix_shape
    from fastlogreg.io.sparse.spool import rereadable

    table = rereadable(featurizer.open_libsvm(data.source, job.run))
    first_index = featurizer.for_table(table).first_index
    shape = matrix_shape(table, job.reporter, first_index)
    return replace(job, data=replace(data, source=table.files, shape=shape))


def _wider_featurizer(job: TrainingJob, spec: ModelSpec) -> MatrixFeaturizer | None:
    """One with all the columns of the job's data; None if the model has them, or cannot grow."""
    old, shape = spec.featurizer, job.data.shape
    if not (isinstance(old, MatrixFeaturizer) and shape and shape.width > old.width):
        return None
    if old.first_index is None:
        job.reporter.warn(
            f"the rows have {shape.width:,} features, but a model of a matrix keeps its "
            f"{old.width:,}, so the rest are not learned; train a new model on the files"
        )
        return None
    job.reporter.note(f"the model grows from {old.width:,} features to {shape.width:,}")
    is_new = np.isfinite(shape.moments.columns) & (shape.moments.columns >= old.width)
    parts = zip(old.moments, shape.moments, strict=True)
    moments = Moments(*(np.concatenate([own[:-1], new[is_new], own[-1:]]) for own, new in parts))
    return replace(old, width=shape.width, moments=moments)


def _widened(model: FittedModel, featurizer: MatrixFeaturizer) -> FittedModel:
    """The same model with more columns, whose weights are zero."""
    width, learner, pairs = featurizer.width, model.learner_to_resume(), model.pairs
    spec, units = replace(model.spec, featurizer=featurizer), learner.config.standardization
    scales = 1 / featurizer.moments.at(np.arange(model.spec.featurizer.n_slots, width)).largest
    if units.slots is not None:
        penalties = np.ones(len(scales)) if (units.slots[:, 1] == 1).all() else scales
        units = units._replace(slots=np.vstack([units.slots, np.column_stack([scales, penalties])]))
    dtype = spec.learner_config(units).slot_dtype
    config = replace(learner.config, n_slots=width, standardization=units, slot_dtype=dtype)
    state = learner.slot_state._replace(size=width, values=learner.slot_state.values.astype(dtype))
    learner = replace(learner, config=config, slot_state=state)
    if own := learner.pairs:
        pair_config = replace(own.config, term=_wider_term(own.config.term, scales))
        own = replace(own, config=pair_config, codes=own.codes._replace(size=width))
        learner = replace(learner, config=replace(config, pairs=pair_config), pairs=own)
        pairs = own.weights()
    return replace(model, spec=spec, learner=learner, pairs=pairs)


def _wider_term(term: PairTerm, scales: np.ndarray) -> PairTerm:
    old = term.fields
    assert isinstance(old, MatrixFields)
    scale = None if old.scale is None else np.append(old.scale, scales)
    return term._replace(fields=replace(old, n_slots=old.n_slots + len(scales), scale=scale))
