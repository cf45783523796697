"""Dealing the parts of an input into shares, and the shares into rounds."""

import itertools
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
        last = files[-1] if files else file
        follows = file.span and last.span and last.span.stop == file.span.start
        if follows and file.span and last.span and replace(last, span=file.span) == file:
            files[-1] = replace(last, span=last.span._replace(stop=file.span.stop))
        else:
            files.append(file)
    return Share(files, sum(unit.rows for unit in units))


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
    first = Unit(replace(last.file, chunks=(0, HEAD_CHUNKS)), rows)
    second = Unit(replace(last.file, chunks=(HEAD_CHUNKS, None)), last.rows - rows)
    return [*head, first], [second, *rest]


def rounds(units: list[Unit], learned: int, shares: int) -> list[list[Share]]:
    """The longer a model has learned, the longer its shares can go apart without harm."""
    plan = []
    while units:
        count = -(-_enough(units, learned * (GROWTH - 1)) // shares) * shares
        learned += sum(unit.rows for unit in units[:count])
        if sum(unit.rows for unit in units[count:]) < learned / 3:  # not worth a round
            count = len(units)
        plan.append(deal(units[:count], shares))
        units = units[count:]
    return plan


def _enough(units: list[Unit], rows: int) -> int:
    """How many units it takes to have so many rows."""
    return int(np.searchsorted(np.cumsum([unit.rows for unit in units]), rows)) + 1
