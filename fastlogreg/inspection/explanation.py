"""One row's score, feature by feature."""

import itertools
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.cells.columns import RAW
from fastlogreg.features.encoding.names import NameCollector
from fastlogreg.features.table_stats import NameFormatter
from fastlogreg.inspection.classes import centered, class_number
from fastlogreg.state.fitted import FittedModel

COMMON = "(all classes)"


class ExplanationRow(NamedTuple):
    """A row of `explain`."""

    column: str
    value: str
    contribution: float


def explain(
    model: FittedModel, row: Mapping[Hashable, object], of_class: object = None
) -> list[dict[str, object]]:
    """What each feature and pair adds, largest first. With the intercept, it is the margin.

    That of a multiclass model is the margin of the likeliest class, unless another is named.
    """
    number = None if of_class is None else class_number(model, of_class)
    encoded = model.spec.featurizer.as_table().encode_row(row)
    spec, detail = encoded.feature_spec, encoded.detail(np.arange(1))
    batch = detail.batch
    entries = np.arange(len(batch.slots))
    formatter = NameFormatter(
        spec, NameCollector(spec).names(encoded, detail, entries * 0, entries)
    )
    sparse, [dense] = model.weights.contributions(batch)
    parts, first_cells, last_rows = np.concatenate([[model.intercept], sparse, dense]), {}, []
    if model.spec.loss.is_multiclass:
        margins = parts.sum(axis=0)
        number = int(margins.argmax()) if number is None else number
        parts = centered(parts)[:, number]
        first_cells = {"class": (model.spec.labels.values or [])[number]}
        last_rows = [ExplanationRow(COMMON, "", float(margins[number] - parts.sum()))]
    [intercept], sparse, dense = np.split(parts, [1, 1 + len(sparse)])
    rows, first = [ExplanationRow("(intercept)", "", float(intercept))], 0
    origins = spec.fixed if batch.origins is None else batch.origins
    for origin, contribution in zip(origins, sparse.tolist(), strict=True):
        feature = spec.features[origin]
        value = formatter.value(feature, range(first, first := first + len(feature)))
        rows.append(ExplanationRow(spec.title(feature), value or "", contribution))
    for term in np.flatnonzero(dense).tolist():
        column, value = formatter.term(term)
        value = f"{batch.dense[0, term]:.6g} (linear)" if spec.terms[term][1] == RAW else value
        rows.append(ExplanationRow(column, value, float(dense[term])))
    rows += _pair_rows(model, batch, rows[1:])
    if batch.offsets is not None:
        name = model.spec.featurizer.as_table().offset or "(offset)"
        rows.append(ExplanationRow(name, f"{batch.offsets[0]:.6g} (offset)", batch.offsets.item()))
    rows.sort(key=lambda each: -abs(each.contribution))
    return [first_cells | each._asdict() for each in rows + last_rows]


def _pair_rows(
    model: FittedModel, batch: Batch, features: list[ExplanationRow]
) -> list[ExplanationRow]:
    """The pairs of columns that add anything, each shown with its columns' first features."""
    if not (scorer := model.weights.pairs):
        return []
    values = {row.column: row.value for row in reversed(features)}
    pairs = itertools.combinations(scorer.term.fields.names or (), 2)
    [contributions] = scorer.contributions(scorer.pooled(batch)).tolist()
    return [
        ExplanationRow(" * ".join(pair), " * ".join(values[name] for name in pair), contribution)
        for pair, contribution in zip(pairs, contributions, strict=True)
        if contribution
    ]
