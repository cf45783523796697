"""The model file: a JSON header and raw arrays under one checksum. See docs/model-format.md."""

import io
import json
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from isal.isal_zlib import crc32

from fastlogreg import limits
from fastlogreg.errors import DataError
from fastlogreg.io.paths import File, find_file
from fastlogreg.persistence import schema
from fastlogreg.persistence.checks import check_model
from fastlogreg.persistence.json_objects import Json
from fastlogreg.persistence.log_schema import load_progress
from fastlogreg.persistence.migrations import migrated
from fastlogreg.persistence.schema import FORMAT_VERSION
from fastlogreg.runtime.outputs import Loaded, Place, replacing
from fastlogreg.state.fitted import FittedModel
from fastlogreg.state.log import Progress

MAGIC = b"fastlogreg model"
PREFIX = struct.Struct("<16sIIQ")  # the magic, the version, the header's size, the file's size
CHECKSUM = struct.Struct("<I")
DTYPES = {"|b1", "|u1", "<u2", "<u4", "<u8", "<f4", "<f8"}
ALIGNMENT = 8
# Resuming makes its tables from these. It keeps the other arrays, which must not pin the file.
BY_SLOT = {"slot_gaps", "hashed", "counts", "features", "state_cells", "state_census"}
MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def save(model: FittedModel, path: Place, loaded: Loaded | None = None) -> None:
    """Write a model whole or not at all, and never over a file that changed since `loaded`."""
    with replacing(path, loaded) as file:
        write(model, file)


def load(path: Place) -> FittedModel:
    """Read a model from a path or URL."""
    file = find_file(path)
    try:
        with file.open() as stream:
            return read(stream, file.name, file.size)
    except OSError as error:
        raise DataError(f"cannot read {file.name}: {error.strerror or error}") from error


def read_progress(file: File) -> Progress | None:
    """Where the run in a checkpoint stands, from its header alone. Any other file has None."""
    with file.open(io.DEFAULT_BUFFER_SIZE) as stream:
        prefix = stream.read(PREFIX.size).ljust(PREFIX.size)
        magic, version, header_size, size = PREFIX.unpack(prefix)
        if magic != MAGIC or not header_size < size == file.size:
            return None
        header = stream.read(header_size)
    try:
        return load_progress(migrated(json.loads(header), version))
    except MALFORMED:
        return None


def to_bytes(model: FittedModel) -> bytes:
    """A model as the bytes of its file."""
    buffer = io.BytesIO()
    write(model, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> FittedModel:
    """The inverse of `to_bytes`."""
    return read(io.BytesIO(data), "the model", len(data))


def write(model: FittedModel, file: BinaryIO) -> None:
    """Write a model to an open file."""
    fields, arrays = schema.dump(model)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    listing = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    header = json.dumps(fields | {"arrays": listing}, default=str).encode()
    blocks: list[bytes | memoryview] = [header + b" " * (-len(header) % ALIGNMENT)]
    for array in arrays.values():
        blocks += [array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % ALIGNMENT)]
    size = PREFIX.size + sum(map(len, blocks)) + CHECKSUM.size
    checksum = 0
    for block in PREFIX.pack(MAGIC, FORMAT_VERSION, len(blocks[0]), size), *blocks:
        checksum = crc32(block, checksum)
        file.write(block)
    file.write(CHECKSUM.pack(checksum))


def read(file: BinaryIO, name: str, file_size: int | None) -> FittedModel:
    """Read a model of any format so far from an open file, or refuse it in one line."""
    version, header_bytes, array_bytes = _verified_parts(file, name, file_size)
    try:
        header = migrated(json.loads(header_bytes.tobytes()), version)
        model = schema.load(header, dict(_split(array_bytes, header["arrays"])))
        check_model(model)
    except MALFORMED as error:
        raise DataError(f"{name} is damaged ({error}); restore it, or train again") from error
    return replace(model, file_version=version)


def _verified_parts(
    file: BinaryIO, name: str, file_size: int | None
) -> tuple[int, np.ndarray, np.ndarray]:
    """The version, and the bytes of the header and of the arrays, once they pass their checks."""
    prefix = file.read(PREFIX.size)
    if not prefix.startswith(MAGIC):
        raise DataError(f"{name} is not a fastlogreg model, or is damaged; `train` makes one")
    damaged = DataError(f"{name} is cut off or damaged; restore it from a copy, or train again")
    if len(prefix) < PREFIX.size:
        raise damaged
    _, version, header_size, size = PREFIX.unpack(prefix)
    if version > FORMAT_VERSION:
        raise DataError(
            f"{name} has model format {version}, newer than this release's {FORMAT_VERSION}; "
            "upgrade fastlogreg"
        )
    if file_size not in (None, size) or size < PREFIX.size + CHECKSUM.size:
        raise damaged
    if size > limits.MAX_MODEL_BYTES:
        raise DataError(f"{name} is larger than the limit of {limits.MAX_MODEL_BYTES >> 30} GB")
    data = np.empty(size - PREFIX.size, np.uint8)
    body = data[: -CHECKSUM.size]
    if file.readinto(data.data) != len(data):  # type: ignore[attr-defined]
        raise damaged
    if crc32(body.data, crc32(prefix)) != CHECKSUM.unpack(data[-CHECKSUM.size :].data)[0]:
        raise damaged
    return version, body[:header_size], body[header_size:]


def _split(data: np.ndarray, listing: Json) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays of the file's own bytes, so that a header cannot ask for more memory than those."""
    start = 0
    for name, (dtype, shape) in listing.items():
        if dtype not in DTYPES or min(shape) < 0:
            raise ValueError(f"bad array {name!r}")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        array = data[start : start + size].view(dtype).reshape(shape)
        yield name, array if name in BY_SLOT else array.copy()
        start += size + -size % ALIGNMENT
