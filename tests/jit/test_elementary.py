import numpy as np
import pytest

from tests.helpers import in_lanes


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exp_and_log_are_exact_to_a_few_bits(dtype):
    below, between = (
        -np.geomspace(1e-9, 80, 8000, dtype=dtype),
        np.linspace(1, 2, 8000, dtype=dtype),
    )
    close = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        in_lanes(lambda x: np.exp(x), "exp", below), np.exp(below), rtol=close
    )
    np.testing.assert_allclose(
        in_lanes(lambda x: np.log(x), "log", between), np.log(between), rtol=close
    )
    assert (in_lanes(lambda x: np.exp(x), "exp", np.full(8, -np.inf, dtype)) < 1e-37).all()
