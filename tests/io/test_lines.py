import codecs
import gzip

import pytest

from fastlogreg.errors import DataError
from fastlogreg.io import arrays, formats
from fastlogreg.io.chunk import Chunk
from fastlogreg.io.lines import LineReader

LINES = [f"line {number}" for number in range(300)]


class PlainLines(LineReader):
    """A format with one column, in which `bad` is a bad line."""

    def __init__(self, file, contents, request):
        super().__init__(file, contents, request)
        self.names = ["text"]
        assert self.sample(500).startswith(b"line 0") and self.sample(500).endswith(b"\n")

    def chunk_tasks(self, positions):
        def parse(block):
            cells = block.text[: block.size].splitlines()
            block.set_line_count()
            if b"bad" in cells:
                raise block.error(cells.index(b"bad"), "it is bad")
            return Chunk(len(cells), [arrays.from_bytes(cells)], block.place)

        return (lambda block=block: parse(block) for block in self.blocks())


@pytest.fixture(autouse=True)
def plain_lines(monkeypatch):
    monkeypatch.setattr(formats, "PlainLines", PlainLines, raising=False)
    own = formats.FileFormat("", f"{formats.__name__}:PlainLines", formats.starts_with(b"line"))
    monkeypatch.setattr(formats, "FILE_FORMATS", {"lines": own, **formats.FILE_FORMATS})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, codecs.BOM_UTF8.__add__])
def test_each_line_is_read_once_in_blocks_and_in_splits(read_every_way, end, pack):
    assert read_every_way(pack(end.join(LINES).encode()))[1:] == [[line] for line in LINES]


def test_text_is_recognized_after_it_is_decoded(read):
    assert read("line 0\nü,1\n".encode("utf-16"), encoding="utf-16")[2] == ["ü,1"]


def test_an_error_names_its_line(read):
    with pytest.raises(DataError, match="line 301: it is bad"):
        read("\n".join([*LINES, "bad", *LINES]).encode(), 100, n_jobs=3)
