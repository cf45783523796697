import numpy as np
import pytest

from fastlogreg.io.writers import CsvWriter


@pytest.mark.parametrize("digits", [9, 15])
def test_numbers_keep_their_digits(digits):
    random = np.random.default_rng(0)
    numbers = 10.0 ** random.uniform(-280, 280, 3000) * random.choice([-1, 1], 3000)
    numbers = np.concatenate(
        [numbers, 10.0 ** np.arange(-20, 20), random.random(3000), [0, 1 - 1e-12, 99.9999999999]]
    )
    text = bytes(CsvWriter(["p"], ",", None, digits, False).render([], numbers))
    np.testing.assert_allclose(list(map(float, text.split())), numbers, rtol=10.0 ** (1 - digits))
