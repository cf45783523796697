import itertools

import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.features.batches.sparse_rows import SparseRows
from fastlogreg.features.encoding.encoder import EncodedChunk
from fastlogreg.features.encoding.sketch import (
    COUNT,
    MAX_COUNT,
    OCCURRENCE,
    STATUS,
    TAG,
    VOTES,
    SketchSnapshot,
)
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.sharding.sketch_merge import added_since, merge_sketches, sketch_at


def one_slot(count, tag, votes, seen):
    record = np.zeros((1, 4), np.uint32)
    record[0, [COUNT, TAG, VOTES, STATUS]] = count, tag, votes, seen * OCCURRENCE
    return SketchSnapshot(SparseRows(8, np.array([3], np.int32), record), (), 0, 0)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((5, 11, 5, 5), (3, 11, 1, 2), (8, 11, 6, 7)),  # one owner: all adds up
        ((5, 11, 5, 5), (3, 22, 3, 3), (8, 11, 2, 5)),  # two: votes cancel, occurrences stay apart
        ((MAX_COUNT - 1, 11, MAX_COUNT - 1, 1), (9, 11, 9, 1), (MAX_COUNT, 11, MAX_COUNT, 2)),
    ],
)
def test_a_slots_votes_merge_in_either_order(first, second, expected):
    for parts in itertools.permutations([one_slot(*first), one_slot(*second)]):
        assert (merge_sketches(*parts).records.values == one_slot(*expected).records.values).all()


def test_shards_count_what_one_sketch_of_all_the_rows_does():
    ids = np.random.default_rng(0).zipf(1.5, 1200) % 60
    frame = pd.DataFrame({"site": [f"site{n}" for n in ids]})
    spec = LogisticRegression(bits=18, epochs=1).fit(frame, ids % 2).model_.spec
    featurizer = spec.featurizer

    def observe(sketch, rows):
        with featurizer.open(rows, RunOptions(), Reporter()) as table:
            for task in table.chunk_tasks(featurizer.feature_spec.names):
                sketch.observe(EncodedChunk(featurizer.feature_spec, task()), None)
        return sketch

    start = observe(featurizer.new_sketch(spec.settings), frame[:300]).snapshot()
    shards = [observe(sketch_at(start, spec, at), frame[at : at + 300]) for at in (300, 600, 900)]
    merged = merge_sketches(start, *(added_since(start, shard) for shard in shards))
    whole = observe(featurizer.new_sketch(spec.settings), frame).snapshot()
    assert sorted(merged.records.values[:, COUNT]) == sorted(frame.site.value_counts())
    assert np.array_equal(merged.records.slots, whole.records.slots)
    assert np.array_equal(merged.records.values[:, :STATUS], whole.records.values[:, :STATUS])
    [names] = merged.names
    named = [text.tobytes().decode() for text in np.split(names.text, names.sizes.cumsum()[:-1])]
    assert len(set(named)) == len(named) > 3
    assert frame.site.value_counts()[named].min() >= spec.settings.min_name_count
