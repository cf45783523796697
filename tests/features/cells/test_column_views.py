import numpy as np
import pyarrow as pa
import pytest

from fastlogreg.features.cells.cell_reader import CellReader, cells_of
from fastlogreg.features.cells.modes import NUMBER, TEXT

SEED, ROWS = np.ones(1, np.uint64), 300
WHOLES = [row * 37 % 101 - 50 for row in range(ROWS)]
TEXTS = [("{}", "word{}", "{}.123456789")[row % 3].format(n) for row, n in enumerate(WHOLES)]
COLUMNS = {
    **dict.fromkeys([pa.int8(), pa.int32(), pa.int64()], WHOLES),
    **dict.fromkeys([pa.float32(), pa.float64()], tuple(n / 4 for n in WHOLES)),
    **dict.fromkeys([pa.string(), pa.large_string()], TEXTS),
    **{
        pa.dictionary(code, pa.string()): [f"w{n % 9}" for n in WHOLES]
        for code in (pa.int8(), pa.int32())
    },
    pa.dictionary(pa.int32(), pa.int64()): WHOLES,
    pa.bool_(): [n % 3 == 0 for n in WHOLES],
}


def with_nulls(kind):
    nulls = np.random.default_rng(0).random(ROWS) < 0.3
    values = [None if null else value for null, value in zip(nulls, COLUMNS[kind], strict=True)]
    return pa.array(values, kind), nulls


def assert_alike(cells, other, rows, mode):
    np.testing.assert_array_equal(cells.keys[0, : cells.rows], other.keys[0, rows])
    if mode != TEXT:
        np.testing.assert_array_equal(cells.numbers[0, : cells.rows], other.numbers[0, rows])


@pytest.mark.parametrize("mode", [NUMBER, TEXT], ids=["number", "text"])
@pytest.mark.parametrize("kind", COLUMNS, ids=str)
def test_a_slice_reads_as_its_copy_does(kind, mode):
    array, nulls = with_nulls(kind)
    for start, stop in (
        (0, ROWS),
        (1, 200),
        (3, 4),
        (7, 72),
        (13, ROWS),
        (65, 194),
        (9, 9),
        (ROWS, ROWS),
    ):
        part = array[start:stop]
        cells, copy = (
            cells_of(part, SEED, mode),
            cells_of(pa.array(part.to_pylist(), kind), SEED, mode),
        )
        assert cells.is_missing(0).tolist() == nulls[start:stop].tolist()
        assert_alike(cells, copy, slice(stop - start), mode)


@pytest.mark.parametrize("kind", COLUMNS, ids=str)
def test_some_rows_of_a_slice_read_as_they_do_among_all(kind):
    array, rows = with_nulls(kind)[0][5:], np.r_[0, 3:150, 151, 200:217, 294]
    reader = CellReader(len(array), SEED)
    reader.add(array, 0, NUMBER)
    assert_alike(reader.read(rows), reader.read(), rows, NUMBER)


def test_a_sliced_dictionary_reads_as_its_values():
    words = pa.array(["unused", "a", None, "7", "a longer word"])[1:]
    coded = pa.DictionaryArray.from_arrays(pa.array([3, None, 0, 1, 2] * 30, pa.int32()), words)[3:]
    plain = cells_of(pa.array(coded.to_pylist()), SEED, NUMBER)
    assert_alike(cells_of(coded, SEED, NUMBER), plain, slice(len(coded)), NUMBER)
