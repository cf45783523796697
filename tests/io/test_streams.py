import bz2
import gzip
import io
import lzma
import os
import threading
import zipfile

import pyarrow as pa
import pytest

from fastlogreg.errors import DataError

TEXT = b"site,n\n" + b"".join(b"s%d,%d\n" % (n * 7919 % 1000, n) for n in range(3000))


def zipped(*members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, member in enumerate(members):
            archive.writestr(f"logs/{number}.csv", member)
    return buffer.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("block", [None, 1000])
@pytest.mark.parametrize("codec", PACKERS)
def test_packing_is_known_by_its_bytes(read, codec, block):
    assert read(PACKERS[codec](TEXT), block) == read(TEXT)


@pytest.mark.parametrize("codec", ["gzip", "bz2", "xz", "zstd"])
def test_every_member_is_read(read, codec):
    pack = PACKERS[codec]
    assert read(pack(TEXT[:999]) + pack(b"") + pack(TEXT[999:])) == read(TEXT)


@pytest.mark.parametrize("codec", PACKERS)
def test_packed_text_in_another_encoding(read, codec):
    assert read(PACKERS[codec](TEXT.decode().encode("utf-16")), encoding="utf-16") == read(TEXT)


@pytest.mark.parametrize("kept", [12, 2000, -4, -1])
@pytest.mark.parametrize("codec", PACKERS)
def test_a_cut_off_file_is_refused(read, codec, kept):
    with pytest.raises(DataError, match=r"log\.csv is cut off or damaged"):
        read(PACKERS[codec](TEXT)[:kept], 1000)


def test_a_zip_of_several_files_is_refused(read):
    with pytest.raises(DataError, match=r"log\.csv: this zip holds 2 files"):
        read(zipped(TEXT, TEXT))


@pytest.mark.parametrize("name", ["a.txt", "a.data", "A.CSV", "part-00000", "a.gz", "a.parquet"])
def test_a_name_means_nothing(read, tmp_path, name):
    (tmp_path / name).write_bytes(TEXT)
    assert read(tmp_path / name) == read(TEXT)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, PACKERS["zstd"]])
def test_a_pipe(read, tmp_path, pack):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[pack(TEXT)], daemon=True).start()
    assert read(pipe, 1000) == read(TEXT)
