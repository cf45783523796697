"""The census across shares. Votes for a slot's owner merge as they are cast, by majority.

Sightings are only ever added for the same value in different rows, so a name that appears has
been seen in `min_name_count` rows, just as on one machine.
"""

from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.features.names import Names
from fastlogreg.features.sketch import (
    COUNT,
    LEAD,
    MAX_COUNT,
    NAMED,
    SIGHTING,
    STATUS,
    TAG,
    SlotSketch,
)
from fastlogreg.models.model import ModelSpec
from fastlogreg.training.sharded.sparse_rows import Sparse, aligned, put_rows
from fastlogreg.training.state import new_sketch

FEATURE = SIGHTING - 1
SIGHTINGS = NAMED - SIGHTING


class Votes(NamedTuple):
    records: Sparse
    names: Names

    @classmethod
    def of(cls, census: SlotSketch) -> "Votes":
        slots = np.flatnonzero(census.records[:, COUNT] != 0)
        return cls(Sparse.of(census.records, slots), Names.join(census.pieces))

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + sum(part.nbytes for part in self.names)

    def census(self, spec: ModelSpec, rows: int) -> SlotSketch:
        census = new_sketch(spec)
        self.records.put_in(census.records)
        census.rows, census.pieces = rows, [self.names]
        census.named[0] = np.count_nonzero(self.records.values[:, STATUS] >= NAMED)
        return census

    def cast_since(self, census: SlotSketch) -> "Votes":
        """What was added to a census that started from these votes."""
        counts = census.records[:, COUNT].copy()
        counts[self.records.slots] -= self.records.values[:, COUNT]
        now = Sparse.of(census.records, np.flatnonzero(counts != 0))
        new, old = now.values, self.records.at(now.slots)
        kept = _have_one_owner(old, new)
        new[:, COUNT] -= old[:, COUNT]
        new[:, LEAD] -= np.minimum(old[:, LEAD], new[:, LEAD]) * kept
        new[:, STATUS] -= np.minimum(old[:, STATUS] & SIGHTINGS, new[:, STATUS] & SIGHTINGS) * kept
        return Votes(now, Names.join(census.pieces[1:]))


def combine(*parts: Votes) -> Votes:
    slots, values = aligned([part.records for part in parts])
    total = next(values)
    for each in values:
        voted = np.flatnonzero(each[:, COUNT] != 0)
        put_rows(total, voted, _elect(total.take(voted, axis=0), each.take(voted, axis=0)))
    names = parts[0].names
    for part in parts[1:]:
        names = Names.join([names, part.names.select(~np.isin(part.names.owners, names.owners))])
    return Votes(Sparse(parts[0].records.size, slots, total), names)


def _have_one_owner(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A model keeps no tag for an unnamed owner, so any value of its feature inherits."""
    inherits = (old[:, TAG] == 0) & (old[:, STATUS] == new[:, STATUS] & FEATURE)
    return (old[:, TAG] == new[:, TAG]) | inherits


def _elect(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    agree = _have_one_owner(old, new)
    leads = (old[:, LEAD], new[:, LEAD])
    winner = np.where((agree | (leads[1] > leads[0]))[:, None], new, old)
    winner[:, COUNT] = _capped_sum(old[:, COUNT], new[:, COUNT], MAX_COUNT)
    apart = np.maximum(*leads) - np.minimum(*leads)
    winner[:, LEAD] = np.where(agree, _capped_sum(*leads, MAX_COUNT), apart)
    first, second = old[:, STATUS], new[:, STATUS]
    seen = _capped_sum(first & SIGHTINGS, second & SIGHTINGS, limits.MAX_NAME_COUNT * SIGHTING)
    status = seen | second & FEATURE | (first | second) & NAMED
    winner[:, STATUS] = np.where(agree, status, winner[:, STATUS])
    return winner


def _capped_sum(first: np.ndarray, second: np.ndarray, most: int) -> np.ndarray:
    return first + np.minimum(second, most - first)
