import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlogreg.features.cells.tiles import TILE, tiles_of


def plain_tiles(rows):
    tiles = []
    for row in rows:
        if tiles and sum(tiles[-1]) == row and tiles[-1][1] < TILE:
            tiles[-1][1] += 1
        else:
            tiles.append([row, 1])
    return tiles


@pytest.mark.parametrize("count", [0, 1, TILE - 1, TILE, TILE + 1, 3 * TILE, 1000])
def test_tiles_of_a_count(count):
    assert tiles_of(count).tolist() == plain_tiles(range(count))


@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(1, 3 * TILE)), max_size=6))
def test_tiles_of_positions(runs):
    rows = sorted({row for start, size in runs for row in range(start, start + size)})
    assert tiles_of(np.array(rows, np.int64)).tolist() == plain_tiles(rows)
