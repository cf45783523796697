"""What the sample shows of a column with members: their usual number, and their values' scale."""

import math
from dataclasses import replace

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import DataError, quoted
from fastlogreg.features.cells.columns import TREND_LIMIT, Column
from fastlogreg.features.cells.hashing import missing_key
from fastlogreg.features.cells.numbers import canonical
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.roles import scales
from fastlogreg.features.roles.samples import Sample
from fastlogreg.features.tokens.members import COUNT, Members
from fastlogreg.features.tokens.sources import TokenSource, TokenSyntax
from fastlogreg.features.tokens.token_views import SCALE_SHIFT
from fastlogreg.features.tokens.vectors import NumberLists

OWN_SPREADS, FREQUENT = 1024, 10
FARTHEST = 1024  # spreads; a product of a few such values must fit in float32, squared
PLAIN_SPREADS = 1 / 8, 4  # values of about this size are learned as they are


def number_lists(column: Column, sample: Sample) -> NumberLists:
    """The sample's cells, read as vectors."""
    vector = replace(column, role="vector", spelling=Spelling(missing_words=True))
    parts = [NumberLists.of(array, vector) for array in sample.arrays()]
    return NumberLists(*map(np.concatenate, zip(*parts, strict=True)))


def usual_length(lists: NumberLists) -> int:
    """The commonest length but 0; or 0 if there is none."""
    return int(np.bincount(lists.lengths[lists.lengths > 0], minlength=1).argmax())


def measure(column: Column, seed: np.ndarray, sample: Sample, is_regression: bool) -> None:
    """Fill in a list's usual length, and the scale of any numbers in it."""
    column.repeats = True
    if column.role == "vector":
        _measure_vector(column, number_lists(column, sample), is_regression)
        return
    syntax = TokenSyntax.of(replace(column, limit=np.inf), int(seed[0]))
    point, counts, keys, values = sample.chunks[0].point, [], [], []
    for array in sample.arrays():
        found = Members.read([TokenSource.of_array(syntax, array, point)], np.arange(len(array)))
        counts.append(found.cells[:, 0, COUNT])
        keys.append(found.keys[: counts[-1].sum()])
        values.append(found.values[: counts[-1].sum()])
    lengths, every = np.concatenate(counts), np.concatenate(keys)
    empty = np.count_nonzero(lengths == 0) + np.count_nonzero(every == missing_key(seed))
    column.filled = bool(2 * empty <= len(lengths))
    column.length = float(f"{max(lengths.mean(), 1):.2g}")
    column.word_pairs = column.role == "words"
    if column.role == "weighted":
        _measure_weighted(column, every, np.concatenate(values).astype(np.float32))


def _measure_vector(column: Column, lists: NumberLists, is_regression: bool) -> None:
    if not 0 < (length := usual_length(lists)) <= limits.MAX_COLUMNS:
        raise DataError(
            f"column {quoted(column.name)} has lists of {length:,} numbers, but a vector has 1 to "
            f"{limits.MAX_COLUMNS:,}; name it in --multi-valued or --ignore"
        )
    column.length = length
    column.filled = bool(2 * np.count_nonzero(lists.lengths) >= len(lists.lengths))
    for values in canonical(lists.matrix(length)).T:
        element = Column(column.name, "real")
        if len(finite := values[np.isfinite(values)]):
            scales.measure(element, finite, is_regression)
        column.centers.append(element.center)
        column.spreads.append(element.spread)
        column.limit = max(column.limit, element.limit)


def _measure_weighted(column: Column, keys: np.ndarray, values: np.ndarray) -> None:
    """Give each frequent member a scale of its own, as `age:45 income:52000` needs."""
    if (values == 1).all():
        return
    members, places, counts = np.unique(
        keys >> SCALE_SHIFT, return_inverse=True, return_counts=True
    )
    values = values.astype(np.float64)
    sizes = np.sqrt(np.bincount(places, values**2) / counts)
    own = np.argsort(-counts, kind="stable")[:OWN_SPREADS]
    own = np.sort(own[counts[own] >= FREQUENT])
    groups = np.full(len(members), len(own))  # each frequent member is one, and the rest another
    groups[own] = np.arange(len(own))
    rest = sizes[groups == len(own)]
    spreads = _spreads(np.append(sizes[own], np.median(rest if len(rest) else sizes)))
    *listed, column.spread = spreads.tolist()
    column.member_spreads = dict(zip(map(str, members[own].tolist()), listed, strict=True))
    groups = groups[places]
    inputs, is_rare = values / spreads[groups], groups == len(own)
    reach = abs(inputs[~is_rare]).max(initial=1)
    reach = max(reach, np.quantile(abs(inputs[is_rare]), 0.999) if len(rest) else 0)
    column.limit = TREND_LIMIT * 2.0 ** math.ceil(math.log2(min(reach, FARTHEST)))
    inputs = inputs.clip(-column.limit, column.limit)
    totals, sums, squares = (np.bincount(groups, inputs**power, len(spreads)) for power in range(3))
    if not len(rest):
        totals[-1], sums[-1], squares[-1] = totals.sum(), sums.sum(), squares.sum()
    means = sums / totals
    column.centers = means.round(2).tolist()
    column.spreads = np.sqrt(np.maximum(squares / totals - means**2, 0)).round(2).tolist()


def _spreads(sizes: np.ndarray) -> np.ndarray:
    """The divisors of values of these sizes: powers of two, so that scaling rounds nothing."""
    is_plain = (sizes >= PLAIN_SPREADS[0]) & (sizes <= PLAIN_SPREADS[1])
    return np.where(is_plain, 1, 2 ** np.rint(np.log2(sizes.clip(1e-30))))
