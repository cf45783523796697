"""Grouping the splits of an input into shards, and the shards into rounds."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.io.paths import File
from fastlogreg.io.splits import Split
from fastlogreg.options import Settings

GROWTH = 6  # each round multiplies the rows learned by about this much
HEAD_CHUNKS = 12


class Shard(NamedTuple):
    """The part of an input that one task reads."""

    files: list[File]
    rows: int  # roughly


def joined(splits: list[Split]) -> Shard:
    """Some splits as a shard. Neighbouring spans become one, which is opened once."""
    files: list[File] = []
    for file, _ in splits:
        both = _as_one(files[-1], file) if files else None
        if both:
            files[-1] = both
        else:
            files.append(file)
    return Shard(files, sum(split.rows for split in splits))


def _as_one(first: File, second: File) -> File | None:
    """Two spans of one file as a single span, if the second starts where the first stops."""
    if not (first.span and second.span and first.span.stop == second.span.start):
        return None
    if replace(first, span=second.span) != second:
        return None
    return replace(first, span=first.span._replace(stop=second.span.stop))


def make_shards(splits: Iterable[Split], count: int) -> list[Shard]:
    """At most `count` shards of about equal size, in the order of the input."""
    splits = list(splits)
    rows = np.array([split.rows for split in splits])
    owners = (rows.cumsum() - rows / 2) * count // rows.sum()
    if len(splits) <= count:
        owners = np.arange(len(splits))
    cuts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(splits)]
    return [joined(splits[start:stop]) for start, stop in itertools.pairwise(cuts)]


def shuffled(splits: list[Split], settings: Settings, salt: int) -> list[Split]:
    """The splits in a random order, if the settings ask for one."""
    if settings.shuffle is not True:
        return splits
    order = np.random.default_rng([settings.random_state, salt]).permutation(len(splits))
    return [splits[index] for index in order]


def take_rows(splits: Iterator[Split], rows: int) -> list[Split]:
    """Draw splits until they have more than so many rows, or none is left."""
    drawn = []
    while rows >= 0 and (split := next(splits, None)):
        drawn.append(split)
        rows -= split.rows
    return drawn


def split_head(splits: list[Split], rows: int) -> tuple[list[Split], list[Split]]:
    """About the first `rows` rows, and the rest. A large split is split between its chunks."""
    count = min(_enough(splits, rows), len(splits))
    (*head, last), rest = splits[:count], splits[count:]
    if last.rows <= 2 * rows:
        return [*head, last], rest
    early = Split(replace(last.file, chunks=(0, HEAD_CHUNKS)), rows)
    late = Split(replace(last.file, chunks=(HEAD_CHUNKS, None)), last.rows - rows)
    return [*head, early], [late, *rest]


def plan_rounds(splits: list[Split], learned: int, shards: int) -> list[list[Shard]]:
    """Rounds that grow: the more a model has learned, the longer shards can go without a merge."""
    plan = []
    while splits:
        count = math.ceil(_enough(splits, learned * (GROWTH - 1)) / shards) * shards
        learned += sum(split.rows for split in splits[:count])
        if sum(split.rows for split in splits[count:]) < learned / 3:  # not worth a round
            count = len(splits)
        plan.append(make_shards(splits[:count], shards))
        splits = splits[count:]
    return plan


def _enough(splits: list[Split], rows: int) -> int:
    """How many splits it takes to have so many rows."""
    return int(np.searchsorted(np.cumsum([split.rows for split in splits]), rows)) + 1
