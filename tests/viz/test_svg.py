import numpy as np
import pytest

from fastlogreg.viz.svg import Axis


@pytest.mark.parametrize(
    ("values", "options", "texts"),
    [
        ([0, 1], {}, "0 0.2 0.4 0.6 0.8 1"),
        ([0.4251, 0.456], {}, "0.425 0.43 0.435 0.44 0.445 0.45 0.455 0.46"),
        ([1, 2], {"whole": True}, "1 2"),
        ([100, 4e6], {"is_log": True}, "100 1k 10k 100k 1M 10M"),
        ([0, 0], {}, "-1 -0.5 0 0.5 1"),
        ([0, 4e20], {}, "0 1e+20 2e+20 3e+20 4e+20"),
    ],
)
def test_ticks_are_round_and_span_the_axis(values, options, texts):
    places, found = zip(*Axis.covering(np.array(values), 10, 90, **options).marks(), strict=True)
    assert " ".join(found) == texts
    np.testing.assert_allclose(places, np.linspace(10, 90, len(places)), atol=0.06)
