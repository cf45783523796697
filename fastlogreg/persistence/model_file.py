"""The model file: a JSON header and raw arrays under one checksum. See docs/model-format.md."""

import io
import json
import math
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from isal.isal_zlib import crc32

from fastlogreg import __version__, limits
from fastlogreg.errors import DataError
from fastlogreg.features.columns import Column
from fastlogreg.features.labels import Classes
from fastlogreg.features.matrices import Moments
from fastlogreg.features.names import Names
from fastlogreg.features.sketch import SlotCounts
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.io.paths import find_file
from fastlogreg.models.losses import LOSSES
from fastlogreg.models.model import Model, ModelSpec, Record
from fastlogreg.options import Settings
from fastlogreg.persistence.checks import check_model
from fastlogreg.runtime.outputs import Place, replacing

MAGIC = b"fastlogreg model"
FORMAT_VERSION = 1
PREFIX = struct.Struct("<16sIIQ")  # the magic, the version, the header's size, the file's size
CHECKSUM = struct.Struct("<I")
DTYPES = {"|b1", "|u1", "<u2", "<u4", "<u8", "<f4", "<f8"}
ALIGNMENT = 8
PLAIN_FIELDS = "label", "layout", "unused", "width"  # of the schema
MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def save(model: Model, path: Place) -> None:
    with replacing(path) as file:
        write(model, file)


def load(path: Place) -> Model:
    file = find_file(path)
    try:
        with file.open() as stream:
            return read(stream, file.name, file.size)
    except OSError as error:
        raise DataError(f"cannot read {file.name}: {error.strerror or error}") from error


def to_bytes(model: Model) -> bytes:
    buffer = io.BytesIO()
    write(model, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Model:
    return read(io.BytesIO(data), "the model", len(data))


def write(model: Model, file: BinaryIO) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in _arrays(model)}
    listing = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    header = json.dumps(describe(model) | {"arrays": listing}, default=str).encode()
    blocks: list[Any] = [header + b" " * (-len(header) % ALIGNMENT)]
    for array in arrays.values():
        blocks += [array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % ALIGNMENT)]
    size = PREFIX.size + sum(map(len, blocks)) + CHECKSUM.size
    checksum = 0
    for block in PREFIX.pack(MAGIC, FORMAT_VERSION, len(blocks[0]), size), *blocks:
        checksum = crc32(block, checksum)
        file.write(block)
    file.write(CHECKSUM.pack(checksum))


def read(file: BinaryIO, name: str, file_size: int | None) -> Model:
    header_bytes, array_bytes = _verified_parts(file, name, file_size)
    try:
        header = json.loads(header_bytes.tobytes())
        model = _model(header, dict(_split(array_bytes, header["arrays"])))
        check_model(model)
    except MALFORMED as error:
        raise DataError(f"{name} is damaged ({error}); restore it, or train again") from error
    return model


def _verified_parts(file: BinaryIO, name: str, file_size: int | None) -> list[np.ndarray]:
    """The bytes of the header and of the arrays, once the version, size and checksum hold."""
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
    return [body[:header_size], body[header_size:]]


def describe(model: Model) -> dict[str, Any]:
    """All of a model but its arrays."""
    spec = model.spec
    return {
        "written_by": __version__,
        "loss": spec.loss.name,
        "settings": vars(spec.settings),
        **{name: getattr(spec, name) for name in PLAIN_FIELDS},
        "classes": vars(spec.classes),
        "encoding": spec.feature_spec and _describe_encoding(spec.feature_spec),
        "intercept": model.intercept,
        "record": vars(model.record),
    }


def _describe_encoding(feature_spec: FeatureSpec) -> dict[str, Any]:
    columns = [vars(column) for column in feature_spec.columns]
    return {"columns": columns, "crosses": feature_spec.crosses, "dropped": feature_spec.dropped}


def _smallest(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)), copy=False)


def _arrays(model: Model) -> Iterator[tuple[str, np.ndarray]]:
    yield "slot_gaps", _smallest(np.diff(model.slots, prepend=model.slots.dtype.type(0)))
    yield "hashed", model.hashed
    yield "linear", model.linear
    if tally := model.tally:
        yield "counts", _smallest(tally.counts)
        yield "features", _smallest(tally.features)
        yield "shared", np.packbits(tally.shared)
        yield "leads", _smallest(tally.leads)
        names = tally.names._asdict()
        if np.array_equal(names["keys"], names["owners"]):  # as they are without crosses
            del names["keys"]
        yield from ((f"name_{name}", part) for name, part in names.items())
    if model.moments:
        yield "moments", np.array(model.moments)
    yield from ((f"state_{name}", part) for name, part in (model.state or {}).items())


def _split(data: np.ndarray, listing: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Views of the file's own bytes, so that a header can ask for no memory."""
    start = 0
    for name, (dtype, shape) in listing.items():
        if dtype not in DTYPES or min(shape) < 0:
            raise ValueError(f"bad array {name!r}")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        yield name, data[start : start + size].view(dtype).reshape(shape)
        start += size + -size % ALIGNMENT


def _encoding(described: dict[str, Any], bits: int) -> FeatureSpec:
    if len(described["columns"]) > limits.MAX_COLUMNS:
        raise ValueError("too many columns")
    columns = [Column(**column) for column in described["columns"]]
    return FeatureSpec(columns, described["crosses"], bits, described["dropped"])


def _tally(arrays: dict[str, np.ndarray], slots: int) -> SlotCounts:
    shared = np.unpackbits(arrays["shared"])[:slots].view(bool)
    arrays.setdefault("name_keys", arrays["name_owners"])
    names = Names(*(arrays[f"name_{name}"] for name in Names._fields))
    return SlotCounts(arrays["counts"], arrays["features"], shared, names, arrays["leads"])


def _model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    settings = Settings.of(header["settings"])
    slots = np.cumsum(arrays["slot_gaps"], dtype=np.int64)
    feature_spec = header["encoding"] and _encoding(header["encoding"], settings.bits)
    tally = _tally(arrays, len(slots)) if feature_spec else None
    plain = {name: header[name] for name in PLAIN_FIELDS}
    classes = Classes(**header["classes"])
    spec = ModelSpec(LOSSES[header["loss"]], settings, classes, feature_spec, **plain)
    state = {
        name.removeprefix("state_"): part
        for name, part in arrays.items()
        if name.startswith("state_")
    }
    return Model(
        spec,
        Record(**header["record"]),
        slots,
        arrays["hashed"],
        arrays["linear"],
        float(header["intercept"]),
        tally,
        None if feature_spec else Moments(*arrays["moments"]),
        state or None,
    )
