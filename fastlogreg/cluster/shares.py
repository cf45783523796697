"""Dealing the parts of an input into shares, and the shares into rounds."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlogreg.sources.paths import File

GROWTH = 6  # each round multiplies the rows learned by about this much
HEAD_CHUNKS = 12


class Unit(NamedTuple):
    """A part of a file that can be read alone."""

    file: File
    rows: int  # roughly


class Share(NamedTuple):
    files: list[File]
    rows: int  # roughly


def joined(units: list[Unit]) -> Share:
    """Neighbouring spans become one, which is opened once."""
    files: list[File] = []
    for file, _ in units:
        both = _as_one(files[-1], file) if files else None
        if both:
            files[-1] = both
        else:
            files.append(file)
    return Share(files, sum(unit.rows for unit in units))


def _as_one(first: File, second: File) -> File | None:
    """Two spans of one file as a single span, if the second starts where the first stops."""
    if not (first.span and second.span and first.span.stop == second.span.start):
        return None
    if replace(first, span=second.span) != second:
        return None
    return replace(first, span=first.span._replace(stop=second.span.stop))


def deal(units: Iterable[Unit], count: int) -> list[Share]:
    """At most `count` shares of about equal size, in the order of the input."""
    units = list(units)
    rows = np.array([unit.rows for unit in units])
    owners = (rows.cumsum() - rows / 2) * count // rows.sum()
    if len(units) <= count:
        owners = np.arange(len(units))
    cuts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(units)]
    return [joined(units[start:stop]) for start, stop in itertools.pairwise(cuts)]


def first(units: Iterator[Unit], rows: int) -> list[Unit]:
    """Draw units until they have more than so many rows, or none is left."""
    drawn = []
    while rows >= 0 and (unit := next(units, None)):
        drawn.append(unit)
        rows -= unit.rows
    return drawn


def split_head(units: list[Unit], rows: int) -> tuple[list[Unit], list[Unit]]:
    """About the first `rows` rows, and the rest. A large unit is split between its chunks."""
    count = min(_enough(units, rows), len(units))
    (*head, last), rest = units[:count], units[count:]
    if last.rows <= 2 * rows:
        return [*head, last], rest
    early = Unit(replace(last.file, chunks=(0, HEAD_CHUNKS)), rows)
    late = Unit(replace(last.file, chunks=(HEAD_CHUNKS, None)), last.rows - rows)
    return [*head, early], [late, *rest]


def rounds(units: list[Unit], learned: int, shares: int) -> list[list[Share]]:
    """The longer a model has learned, the longer its shares can go apart without harm."""
    plan = []
    while units:
        count = math.ceil(_enough(units, learned * (GROWTH - 1)) / shares) * shares
        learned += sum(unit.rows for unit in units[:count])
        if sum(unit.rows for unit in units[count:]) < learned / 3:  # not worth a round
            count = len(units)
        plan.append(deal(units[:count], shares))
        units = units[count:]
    return plan


def _enough(units: list[Unit], rows: int) -> int:
    """How many units it takes to have so many rows."""
    return int(np.searchsorted(np.cumsum([unit.rows for unit in units]), rows)) + 1
