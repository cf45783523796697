import pyarrow as pa
import pytest

from fastlogreg.io import arrays
from fastlogreg.io.chunk import Chunk, decoded_bytes, sliced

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


WORDS = pa.array(["skipped", "x" * 100, None, "y" * 1000, "skipped"])
LISTS = pa.array([["skipped"], ["x" * 84], None, ["y" * 484] * 2, ["skipped"]])


@pytest.mark.parametrize(
    "array",
    [
        *(WORDS.cast(kind) for kind in (pa.string(), pa.large_binary(), pa.string_view())),
        WORDS.dictionary_encode(),
        pa.opaque(pa.string(), "name", "vendor").wrap_array(WORDS),
        pa.StructArray.from_arrays([WORDS, pa.array(range(5))], ["text", "number"]),
        LISTS,
        LISTS.cast(pa.large_list(pa.dictionary(pa.int8(), pa.string()))),
        pa.array([[("k", "v" * size)] for size in (9, 49, 0, 1000, 9)], pa.map_("str", "str")),
        pa.array([["x" * size] for size in (9, 52, 0, 1000, 9)], pa.list_(pa.string(), 1)),
        pa.ListViewArray.from_arrays([0] * 5, [1, 5, 0, 6, 1], ["x" * 84] * 6),
    ],
    ids=lambda array: str(array.type),
)
def test_decoded_bytes_count_the_text_and_items_of_a_slice(array, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.ITEM_BYTES", 16)
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", 1000)
    assert decoded_bytes(array[1:4]) == 1100
    assert decoded_bytes(array[:0]) == 0


def test_only_heavy_rows_make_short_chunks(monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_BYTES", 1000)
    texts = pa.array(["a"] * 250 + ["b" * 300] * 49 + ["c" * 5000]).dictionary_encode()
    chunks = list(sliced([pa.array(range(300)), texts], 100))
    assert [rows for rows, _ in chunks[:4]] == [100, 100, 25, 25]
    assert all(rows <= 3 for rows, _ in chunks[4:]) and chunks[-1][0] == 1
    assert [row for _, cells in chunks for row in cells[0].to_pylist()] == list(range(300))
