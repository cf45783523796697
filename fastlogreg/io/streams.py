"""From a file's bytes to UTF-8 text, whatever its name. Its first bytes say how it is packed."""

import codecs
import io
import re
from typing import Any

import pyarrow as pa

from fastlogreg.errors import DataError


def _zstd(raw: io.BufferedReader) -> Any:
    return pa.CompressedInputStream(pa.PythonFile(raw, mode="r"), "zstd")


def _bz2(raw: io.BufferedReader) -> Any:
    import bz2  # pyarrow's fails on an empty member

    return bz2.BZ2File(raw)


def _gzip(raw: io.BufferedReader) -> Any:
    from isal import igzip  # over twice as fast as zlib, which would be the slowest stage

    return igzip.open(raw)


def _xz(raw: io.BufferedReader) -> Any:
    import lzma

    return lzma.LZMAFile(raw)


def _zip(raw: io.BufferedReader) -> Any:
    import zipfile

    if not raw.seekable():
        raise DataError("a zip cannot be read from a pipe; name the file instead")
    archive = zipfile.ZipFile(raw)
    members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if len(members) != 1:
        raise DataError(f"this zip holds {len(members)} files; unpack it, or save the table as CSV")
    return archive.open(members[0])


UNPACKERS = {
    rb"\x1f\x8b": _gzip,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": _bz2,
    rb"\xfd7zXZ\x00": _xz,
    rb"PK\x03\x04": _zip,
}


def open_text(raw: io.BufferedReader, encoding: str) -> Any:
    """A stream with `read`: `raw` itself, if it is plain UTF-8."""
    stream, start = raw, raw.peek(10)
    for magic, unpack in UNPACKERS.items():
        if re.match(magic, start):
            stream = unpack(raw)
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return stream
    return pa.transcoding_input_stream(pa.input_stream(stream, compression=None), encoding, "utf-8")
