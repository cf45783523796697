"""One read of sparse text for several models, whose namespaces or fields may differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastlogreg.errors import DataError, quoted
from fastlogreg.features.featurizer import Featurizer
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.sparse.layout import OTHER
from fastlogreg.state.fitted import FittedModel


def has_namespaces(featurizer: Featurizer) -> bool:
    """Whether it was made for Vowpal Wabbit's or libffm's text."""
    return isinstance(featurizer, TableFeaturizer) and bool(featurizer.optional_columns)


def shared_reader(models: Sequence[FittedModel]) -> Featurizer:
    """The first model's featurizer, which now also cuts out the namespaces of the others.

    Those then leave the column `OTHER`, which matters only to a model that has learned from it.
    """
    if not all(has_namespaces(model.spec.featurizer) for model in models):
        return models[0].spec.featurizer
    featurizers = [model.spec.featurizer.as_table() for model in models]
    known = [dict.fromkeys([*each.feature_spec.index, *each.unused], "") for each in featurizers]
    every = {name: "" for own in known for name in own}
    for model, own in zip(models, known, strict=True):
        if (lacking := [name for name in every if name not in own]) and _has_learned_other(model):
            raise DataError(
                f"{quoted(lacking[0])} is a column of one model, but may be among what another has "
                f"learned as {OTHER}, so one read cannot serve both; evaluate each by itself"
            )
    first = featurizers[0]
    return replace(first, unused={n: "" for n in every if n not in known[0]} | first.unused)


def _has_learned_other(model: FittedModel) -> bool:
    spec = model.spec.featurizer.as_table().feature_spec
    if not model.counts:
        return False
    met = np.unique(model.counts.features[model.counts.counts > 0]).tolist()
    return any(spec.title(spec.features[number]) == OTHER for number in met)
