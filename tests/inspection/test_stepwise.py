import itertools

import numpy as np
import pytest
import scipy.sparse as sp

from fastlogreg.inspection.stepwise import choose
from fastlogreg.models.losses import SQUARED


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_best_pair_although_another_input_is_best_alone(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(2000, 6))
    targets = X[:, 0] + X[:, 1] + 3
    X[:, 2] += 2 * (targets - 3)

    def error(columns):
        return np.linalg.lstsq(np.column_stack([X[:, columns], np.ones(2000)]), targets)[1].sum()

    for count in 1, 2:
        weights = choose(sp.csr_array(X), targets, np.ones(2000), SQUARED, count)
        best = min(itertools.combinations(range(6), count), key=error)
        assert tuple(np.flatnonzero(weights[:-1])) == best
    assert weights == pytest.approx([1, 1, 0, 0, 0, 0, 3], abs=0.01)
