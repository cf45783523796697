import numpy as np
import pyarrow as pa
import pytest

from fastlogreg.io import arrays

CELLS = [None if number % 3 == 1 else b"x" * (number % 5) for number in range(40)]


@pytest.mark.parametrize("cells", [CELLS, [b"a"] * 40, [None] * 40, [b""] * 40])
@pytest.mark.parametrize("start", [0, 3, 8, 21, 40])
def test_long_offsets_are_shortened(cells, start):
    short = arrays.with_short_offsets(pa.array(cells, pa.large_binary())[start:])
    short.validate(full=True)
    assert short.type in (pa.string(), pa.binary())
    assert short.cast(pa.binary()).to_pylist() == cells[start:]


def test_rows_are_taken_from_views_inside_maps_and_structs():
    view = pa.string_view()
    for kind, rows in [
        (pa.map_(view, pa.float64()), [[("a", 1.0)], [("b", 2.0)]]),
        (pa.struct({"a": view}), [{"a": "x"}, {"a": "y"}]),
    ]:
        assert arrays.take(pa.array(rows, kind), np.array([1])).to_pylist() == rows[1:]
