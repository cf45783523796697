import numpy as np
import pytest

from fastlogreg.jit import exp_nonpositive, log_1_to_2
from tests.helpers import in_lanes

pytestmark = pytest.mark.parametrize("dtype", ["f4", "f8"])


def assert_close(found, expected):
    info = np.finfo(found.dtype)
    np.testing.assert_allclose(found, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)


@pytest.mark.parametrize("function", [np.exp, np.log])
def test_exp_and_log_are_exact_to_a_few_bits_for_any_float(dtype, function):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    edges = [0, 1, 100, np.inf, np.nan, info.max, info.smallest_normal, info.smallest_subnormal]
    parts = [
        edges,
        np.negative(edges),
        np.frombuffer(random.bytes(40_000 * info.bits // 8), dtype),
        np.linspace(-1.2, 1.2, 40_000) * np.log(info.max),  # on to underflow and overflow
        np.linspace(0.25, 4, 40_000),
        1 + np.arange(-400, 400) * info.eps,
    ]
    x = np.concatenate(parts, dtype=dtype)
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.longdouble)).astype(dtype)
        assert_close(in_lanes(function, function.__name__, x), expected)


def test_the_quick_forms_are_exact_on_their_domains_and_are_numpys_on_arrays(dtype):
    below = -np.geomspace(1e-9, 80, 8000, dtype=dtype)
    between = np.linspace(1, 2, 8000, dtype=dtype)
    for quick, function, x in (exp_nonpositive, np.exp, below), (log_1_to_2, np.log, between):
        assert_close(in_lanes(quick, quick.__name__, x), function(x))
        assert np.array_equal(quick(x), function(x))
    assert (in_lanes(exp_nonpositive, "least", np.full(8, -np.inf, dtype)) < 1e-37).all()
