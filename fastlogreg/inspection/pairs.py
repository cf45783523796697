"""Ranking the pairs of columns in a model's interaction."""

import itertools
from typing import TypedDict

from fastlogreg.errors import OptionError
from fastlogreg.state.fitted import FittedModel


class PairRow(TypedDict):
    """A row of `pair_importance`."""

    column: str
    other: str
    importance: float


def pair_importance(model: FittedModel) -> list[PairRow]:
    """How much the mean loss would rise without each pair's interaction, most important first."""
    if not model.pairs:
        raise OptionError("this model is linear, so it has no pairs; see --interactions")
    if not model.pairs.term.fields.names:
        raise OptionError("a model of a matrix has no named columns to pair")
    return measured_pairs(model)


def measured_pairs(model: FittedModel) -> list[PairRow]:
    """The rows of `pair_importance`; none for a model that has no pairs of named columns."""
    names, read = model.pairs and model.pairs.term.fields.names, model.spec.featurizer.roles()
    pairs = zip(itertools.combinations(names or (), 2), model.log.pair_importance, strict=False)
    rows = [
        PairRow(column=column, other=other, importance=rise)
        for (column, other), rise in pairs
        if column in read and other in read
    ]
    return sorted(rows, key=lambda row: -row["importance"])
