"""Carrying a model's interaction over to other columns."""

import itertools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.models.row_vectors import numbered_codes
from fastlogreg.optim.pair_learner import PairLearner, PairSnapshot
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.auto.pair_planner import candidate_kinds


def changed(
    model: FittedModel, spec: ModelSpec, shared: Collection[str], evicted: np.ndarray
) -> PairSnapshot:
    """The state for the fields of `spec`. Only `shared` columns keep their vectors.

    A new field has none until its values earn them, and an old vector toward it is zero.
    """
    candidate_kinds(spec)  # which refuses too many fields
    old = _flushed(model)
    term = old.config.term._replace(fields=spec.featurizer.fields())
    config, kind, before = replace(old.config, term=term), term.kind, old.weights()
    names, old_names = term.fields.names or [], before.term.fields.names or []
    fields = np.array([names.index(name) if name in shared else -1 for name in old_names])
    sources, places = np.flatnonzero(fields >= 0), fields[fields >= 0]

    kept = np.flatnonzero((fields[before.owners] >= 0) & ~np.isin(before.codes.slots, evicted))
    if len(kept) > config.max_vectors:  # longer vectors leave room for fewer
        steps = old.squares[before.numbers[kept]].sum(axis=(1, 2))
        kept = np.sort(kept[np.argsort(-steps, kind="stable")[: config.max_vectors]])

    def laid_out(vectors: np.ndarray) -> np.ndarray:
        result = np.zeros((len(kept) + 1, *term.vector_shape), np.float32)
        taken = vectors.reshape(len(vectors), -1)[before.numbers[kept]]
        own = kind.factors_of(taken, len(old_names))
        out = kind.factors_of(result.reshape(len(result), -1), len(names))[1:]
        if own.ndim == 3:  # it has a part toward each field
            out[:, places] = own[:, sources]
        else:
            out[:] = own
        return result

    first = kind.first_field_weights(len(names))
    field_state = np.array([first, np.zeros_like(first)])
    if first.size:
        field_state[:, places[:, None], places] = old.field_state[:, sources[:, None], sources]
    size, slots, codes = old.codes
    own_codes = numbered_codes(fields[before.owners[kept]])
    slots = np.append(before.codes.slots[kept], slots[codes < 0])
    return replace(
        old,
        config=config,
        codes=SparseRows(size, slots, np.append(own_codes, codes[codes < 0]).astype(np.int32)),
        numbers=slice(len(kept) + 1),
        vectors=laid_out(old.vectors),
        squares=laid_out(old.squares),
        field_state=field_state,
        n_vectors=len(kept),
    )


def importance(model: FittedModel, new: PairSnapshot, renewed: Collection[str]) -> list[float]:
    """The log's figures for the new pairs of fields; 0 for those with a `renewed` column."""
    known = {pair: rise for pair, rise in by_pair(model).items() if not set(pair) & set(renewed)}
    pairs = itertools.combinations(new.config.term.fields.names or (), 2)
    return [known.get(pair, 0.0) for pair in pairs] if known else []


def by_pair(model: FittedModel) -> dict[tuple[str, str], float]:
    """The measured importance of each pair of a model's fields."""
    names = model.pairs and model.pairs.term.fields.names
    pairs = itertools.combinations(names or (), 2)
    return dict(zip(pairs, model.log.pair_importance, strict=False))


def _flushed(model: FittedModel) -> PairSnapshot:
    """The interaction's state once its pending rows, which are in the old layout, are learned."""
    snapshot = model.learner_to_resume()
    assert snapshot.pairs is not None
    learner = PairLearner(snapshot.pairs.config)
    learner.restore(snapshot.pairs)
    return learner.flushed_snapshot(snapshot.step_state)
