"""Merging the slot sketches of shards. Votes for a slot's owner merge as they are cast.

Occurrences are only ever added for the same value in different rows, so a name that appears has
been seen in `min_name_count` rows, just as on one machine.
"""

import numpy as np

from fastlogreg import limits
from fastlogreg.features.batches.sparse_rows import SparseRows, aligned, put_rows
from fastlogreg.features.encoding.names import Names
from fastlogreg.features.encoding.sketch import (
    COUNT,
    MAX_COUNT,
    NAMED,
    OCCURRENCE,
    STATUS,
    TAG,
    VOTES,
    SketchSnapshot,
    SlotSketch,
)
from fastlogreg.state.spec import ModelSpec

FEATURE = OCCURRENCE - 1  # masks of the STATUS field
OCCURRENCES = NAMED - OCCURRENCE


def sketch_at(snapshot: SketchSnapshot, spec: ModelSpec, rows: int) -> SlotSketch:
    """A sketch that goes on from a merged snapshot, as if so many rows had come before."""
    sketch = spec.featurizer.as_table().new_sketch(spec.settings)
    named = int(np.count_nonzero(snapshot.records.values[:, STATUS] >= NAMED))
    sketch.restore(snapshot._replace(rows=rows, named=named))
    return sketch


def added_since(before: SketchSnapshot, sketch: SlotSketch) -> SketchSnapshot:
    """What a sketch has counted since it started from a snapshot."""
    counts = sketch.records[:, COUNT].copy()
    counts[before.records.slots] -= before.records.values[:, COUNT]
    now = SparseRows.of(sketch.records, np.flatnonzero(counts != 0))
    new, old = now.values, before.records.at(now.slots)
    kept = _have_one_owner(old, new)
    new[:, COUNT] -= old[:, COUNT]
    new[:, VOTES] -= np.minimum(old[:, VOTES], new[:, VOTES]) * kept
    new[:, STATUS] -= np.minimum(old[:, STATUS] & OCCURRENCES, new[:, STATUS] & OCCURRENCES) * kept
    return SketchSnapshot(now, (Names.join(sketch.names[len(before.names) :]),), 0, 0)


def merge_sketches(*parts: SketchSnapshot) -> SketchSnapshot:
    """One sketch of all the parts' rows. `sketch_at` gives it its position."""
    slots, values = aligned([part.records for part in parts])
    total = next(values)
    for each in values:
        voted = np.flatnonzero(each[:, COUNT] != 0)
        put_rows(total, voted, _merged(total.take(voted, axis=0), each.take(voted, axis=0)))
    names = Names.join(list(parts[0].names))
    for own in (own for part in parts[1:] for own in part.names):
        names = Names.join([names, own.select(~np.isin(own.owners, names.owners))])
    return SketchSnapshot(SparseRows(parts[0].records.size, slots, total), (names,), 0, 0)


def _have_one_owner(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A model keeps no tag for an unnamed owner, so any value of its feature inherits."""
    inherits = (old[:, TAG] == 0) & (old[:, STATUS] == new[:, STATUS] & FEATURE)
    return (old[:, TAG] == new[:, TAG]) | inherits


def _merged(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    agree = _have_one_owner(old, new)
    votes = (old[:, VOTES], new[:, VOTES])
    winner = np.where((agree | (votes[1] > votes[0]))[:, None], new, old)
    winner[:, COUNT] = _capped_sum(old[:, COUNT], new[:, COUNT], MAX_COUNT)
    apart = np.maximum(*votes) - np.minimum(*votes)
    winner[:, VOTES] = np.where(agree, _capped_sum(*votes, MAX_COUNT), apart)
    first, second = old[:, STATUS], new[:, STATUS]
    most = limits.MAX_NAME_COUNT * OCCURRENCE
    seen = _capped_sum(first & OCCURRENCES, second & OCCURRENCES, most)
    status = seen | second & FEATURE | (first | second) & NAMED
    winner[:, STATUS] = np.where(agree, status, winner[:, STATUS])
    return winner


def _capped_sum(first: np.ndarray, second: np.ndarray, most: int) -> np.ndarray:
    return first + np.minimum(second, most - first)
