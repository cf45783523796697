import bz2
import gzip
import io
import lzma
import os
import threading
import time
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
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
}
JOINABLE = [codec for codec in PACKERS if codec != "zip"]


@pytest.mark.parametrize("block", [None, 1000])
@pytest.mark.parametrize("codec", PACKERS)
def test_packing_is_known_by_its_bytes(read, codec, block):
    assert read(PACKERS[codec](TEXT), block) == read(TEXT)


@pytest.mark.parametrize("codec", JOINABLE)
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


def test_a_pipe_that_starts_slowly(read, tmp_path):
    def write():
        with open(pipe, "wb", buffering=0) as file:
            file.write((packed := gzip.compress(TEXT))[:1])
            time.sleep(0.1)
            file.write(packed[1:])

    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=write, daemon=True).start()
    assert read(pipe) == read(TEXT)


@pytest.mark.parametrize("zeros", [4, 512, 300_000])
@pytest.mark.parametrize("codec", ["gzip", "bz2", "xz", "zstd"])
def test_padding_is_passed_over(read, codec, zeros):
    pack, padding = PACKERS[codec], bytes(zeros)
    assert read(pack(TEXT[:999]) + padding + pack(TEXT[999:]) + padding) == read(TEXT)


@pytest.mark.parametrize("codec", JOINABLE)
def test_a_damaged_later_member_is_refused(read, codec):
    first, second = (PACKERS[codec](part) for part in TEXT.split(b"s0,1000\n"))
    for rest in b"?" + second[1:], second[:2] + b"??????" + second[8:], second[:1], b"s1,1\n":
        with pytest.raises(DataError, match=r"log\.csv is cut off or damaged"):
            read(first + rest)


def test_zips_that_were_joined_are_refused(read):
    with pytest.raises(DataError, match="several zips"):
        read(zipped(TEXT) + zipped(TEXT))


def test_zstd_with_a_window_of_two_gigabytes(read):
    frame = b"\x28\xb5\x2f\xfd\0" + bytes([31 - 10 << 3])  # as `zstd --long=31` starts from a pipe
    one_raw_block = (len(TEXT) << 3 | 1).to_bytes(3, "little") + TEXT
    assert read(frame + one_raw_block) == read(TEXT)
