"""From a file's bytes to UTF-8 text. Its first bytes, not its name, say how it is compressed."""

import codecs
import functools
import io
import re
import sys
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io.pipes import START_BYTES
from fastlogreg.io.signatures import refuse_zipped_formats

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

INPUT_BYTES = 1 << 17
OUTPUT_BYTES = 1 << 18  # few enough to be copied while they are in the cache

Stream: TypeAlias = io.RawIOBase | IO[bytes] | pa.NativeFile


class Decompressor(Protocol):
    """The interface that `bz2`, `lzma` and `zstd` share, for one member of a file."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class MemberStream(io.RawIOBase):
    """The contents of all the members of a compressed file, which zeros may pad.

    `BZ2File` and `LZMAFile` take padding or a damaged member for the end, and raise nothing.
    """

    def __init__(self, raw: io.BufferedReader, new_member: Callable[[], Decompressor]) -> None:
        self.raw, self.new_member, self.member = raw, new_member, new_member()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, size = memoryview(buffer).cast("B"), 0
        while size < len(view) and (data := self._input()) is not None:
            text = self.member.decompress(data, min(len(view) - size, OUTPUT_BYTES))
            view[size : size + len(text)] = text
            size += len(text)
        return size

    def _input(self) -> bytes | None:
        """What the decompressor needs next; None after the last member."""
        if not self.member.eof:
            if not self.member.needs_input:
                return b""
            if data := self.raw.read(INPUT_BYTES):
                return data
            raise EOFError("the compressed data ends early")
        data = self.member.unused_data
        while not (data := data.lstrip(b"\0")):
            if not (data := self.raw.read(INPUT_BYTES)):
                return None
        self.member = self.new_member()
        return data


def _zstd(raw: io.BufferedReader) -> io.RawIOBase:
    # pyarrow's cannot be allowed the windows of `zstd --long`.
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    window = zstd.DecompressionParameter.window_log_max
    options = {int(window): window.bounds()[1]}
    return MemberStream(raw, functools.partial(zstd.ZstdDecompressor, options=options))


def _bz2(raw: io.BufferedReader) -> io.RawIOBase:
    import bz2

    return MemberStream(raw, bz2.BZ2Decompressor)


def _xz(raw: io.BufferedReader) -> io.RawIOBase:
    import lzma

    return MemberStream(raw, functools.partial(lzma.LZMADecompressor, lzma.FORMAT_XZ))


def _gzip(raw: io.BufferedReader) -> IO[bytes]:
    from isal import igzip  # over twice as fast as zlib, which would be the slowest stage

    return igzip.open(raw)


def _lz4(raw: io.BufferedReader) -> pa.NativeFile:
    return pa.CompressedInputStream(pa.PythonFile(raw, mode="r"), "lz4")


def _zip(raw: io.BufferedReader) -> IO[bytes]:
    import zipfile

    if not raw.seekable():
        raise DataError("a zip cannot be read from a pipe; name the file instead")
    archive = zipfile.ZipFile(raw)
    refuse_zipped_formats(archive.namelist())
    members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if len(members) != 1:
        raise DataError(f"this zip holds {len(members)} files; unpack it, or save the table as CSV")
    if min(member.header_offset for member in archive.infolist()):  # `zipfile` sees only the last
        raise DataError("this is several zips joined into one file; pass each by itself")
    try:
        return archive.open(members[0])
    except RuntimeError:
        raise DataError("this zip has a password or an unusual compression; unpack it") from None


DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], Stream]] = {
    rb"\x1f\x8b": _gzip,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": _bz2,
    rb"\xfd7zXZ\x00": _xz,
    rb"\x04\x22\x4d\x18": _lz4,
    rb"PK\x03\x04": _zip,
}


class Contents(NamedTuple):
    """An open file's bytes, and what they hold: `raw` itself, if nothing is to be decoded."""

    raw: io.BufferedReader
    stream: io.BufferedReader

    @classmethod
    def of(cls, raw: io.BufferedReader) -> "Contents":
        """The contents of a file, decompressed if need be."""
        contents = cls(raw, raw)
        if decompress := _decompressor(contents.start):
            contents = cls(raw, _buffered(decompress(raw)))
            if _decompressor(contents.start):
                raise DataError("this file is compressed twice; decompress it once")
        return contents

    @property
    def start(self) -> bytes:
        """The first bytes of a stream that has not been read, which leaves it so."""
        return self.stream.peek(START_BYTES)[:START_BYTES]

    def as_utf8(self, encoding: str) -> "Contents":
        """The same text in UTF-8."""
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            return self
        stream = pa.input_stream(self.stream, compression=None)
        return Contents(self.raw, _buffered(pa.transcoding_input_stream(stream, encoding, "utf-8")))


def _decompressor(start: bytes) -> Callable[[io.BufferedReader], Stream] | None:
    return next((each for magic, each in DECOMPRESSORS.items() if re.match(magic, start)), None)


def _buffered(stream: Stream) -> io.BufferedReader:
    return io.BufferedReader(stream, START_BYTES)  # type: ignore[type-var, arg-type]
