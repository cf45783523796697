import pyarrow as pa
import pytest

from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk

TEXT = pa.array(["skipped", "é", None, "", "5"])


@pytest.mark.parametrize(
    "array",
    [
        TEXT,
        TEXT.dictionary_encode(),
        TEXT.dictionary_encode(null_encoding="encode"),
        pa.array([b"", b"\xff", None, b"a", b"b"]),
        pa.array([0, -128, None, 0, 7], pa.int8()),
        pa.array([0, 2**64 - 1, None, 0, 7], pa.uint64()).dictionary_encode(),
    ],
    ids=lambda array: str(array.type),
)
def test_a_few_cells_read_as_the_whole_column_does(array):
    whole = [cell.decode(errors="replace") for cell in arrays.to_bytes(arrays.as_text(array[1:]))]
    assert Chunk(4, [array[1:]], str).texts(0, [3, 0, 1, 2]) == [whole[3], *whole[:3]]
