import pickle

import numpy as np
import pandas as pd
import pytest

from fastlogreg import DataError
from fastlogreg.scoring.sorted_sums import RoundedSums, SortedSums

pytestmark = pytest.mark.usefixtures("short_runs")


def filled(sums, rows):
    for part in np.array_split(rows, 40):
        sums.add(*part.T)
    return sums


@pytest.mark.parametrize("keys", ["one", "few", "many", "rising"])
def test_the_parts_are_the_sorted_sums_in_bounded_pieces(keys):
    random, count = np.random.default_rng(0), 9000
    first = random.integers({"one": 1, "few": 5}.get(keys, 4000), size=count)
    rows = np.c_[
        np.sort(first) if keys == "rising" else first,
        random.normal(size=count).round(3),
        random.integers(9, size=(count, 2)),
    ]
    sums, other = filled(SortedSums(None), rows[:5000]), filled(SortedSums(None), rows[5000:])
    sums.merge(pickle.loads(pickle.dumps(other)))
    expected = pd.DataFrame(rows).groupby([0, 1]).sum().reset_index().to_numpy()
    for _ in range(2):
        parts = list(sums.parts())
        np.testing.assert_array_equal(np.concatenate(parts), expected)
    assert len(sums.runs) > 10 and max(map(len, parts)) < 700


def test_many_rows_with_few_keys_are_rounded_and_stay_in_memory():
    scores = np.random.default_rng(0).uniform(1, 1.05, 9000)
    sums = filled(RoundedSums(None), np.c_[scores * 0, scores, scores * 0 + 1, scores])
    [part] = sums.parts()
    assert sums.file is None and part[:, 2].sum() == 9000
    np.testing.assert_allclose(part[:, 1], part[:, 3] / part[:, 2], rtol=5e-4)


def test_rounded_keys_of_either_sign_stay_in_order():
    random = np.random.default_rng(0)
    scores = random.choice([-1, -0.0, 0, 1], 3000) * 2.0 ** random.integers(-900, 900, 3000)
    rows = np.c_[random.integers(4, size=3000), scores, np.ones((3000, 2))]
    found, exact = (
        np.vstack([*filled(kind(None), rows).parts()]) for kind in (RoundedSums, SortedSums)
    )
    np.testing.assert_array_equal(found, exact)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(DataError, match=r"cannot keep rows in .*absent.*--temp-dir"):
        filled(SortedSums(tmp_path / "absent"), np.random.default_rng(0).random((900, 4)))
