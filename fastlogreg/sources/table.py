"""One table over any source: its columns, and its rows in pieces."""

import contextlib
import functools
import io
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.sources import arrays, frames, parquet
from fastlogreg.sources.chunk import Chunk, Piece, Reader
from fastlogreg.sources.delimited import DelimitedReader
from fastlogreg.sources.failures import reading
from fastlogreg.sources.headers import Header
from fastlogreg.sources.joining import joining_small
from fastlogreg.sources.paths import File, find_files, is_paths
from fastlogreg.sources.request import Request

# A file goes to the first reader whose mark it starts with.
FILE_FORMATS: dict[bytes, Callable[[File, io.BufferedReader, Request], Reader]] = {
    parquet.MAGIC: parquet.ParquetReader,
    b"": DelimitedReader,
}
MEMORY_FORMATS: dict[Callable[[Any], bool], Callable[[Any], Reader]] = {
    frames.is_frame: frames.frame_reader,
    frames.is_records: frames.records_reader,
    lambda source: hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"): (
        frames.StreamReader
    ),
}


def is_table(source: Any) -> bool:
    return is_paths(source) or any(accepts(source) for accepts in MEMORY_FORMATS)


class Part(NamedTuple):
    """One open file of a table, or all of a table in memory."""

    reader: Reader
    file: File
    span: tuple[float, float]  # its start and its length, as shares of the input


class Table:
    """Read once. `header` has the first part's columns, then its partition keys."""

    def __init__(self, source: Any, request: Request) -> None:
        self.request = request
        self.files = find_files(source) if is_paths(source) else []
        self.parts = self._open_files() if self.files else self._open_memory(source)
        self.first = next(self.parts, None)
        if self.first is None:
            raise DataError(f"{self.files[0].name}: the input is empty, with no rows")
        reader = self.first.reader
        self.header = _header(reader.name, reader.names, self.first.file.partitions)
        self.partitions = self.header.names[len(reader.names) :]
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        self.name = reader.name + more
        dialect = request.last_dialect
        self.has_header = not (dialect and (request.run.header is False or request.run.columns))

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        # After an error a thread may still be reading; its file closes when it lets go.
        if error_type is None:
            self.parts.close()

    @property
    def can_reopen(self) -> bool:
        return bool(self.files) and all(file.size is not None for file in self.files)

    def reopened(self) -> "Table":
        return Table(
            self.files, Request(self.request.run, self.request.expected, self.request.label)
        )

    def pieces(self, wanted: Sequence[str]) -> Iterator[Piece]:
        """The wanted columns, in that order. Every part must have them."""
        pieces = self._sized_pieces(wanted)
        return joining_small(pieces) if len(self.files) > 1 else (piece for piece, _ in pieces)

    def _sized_pieces(self, wanted: Sequence[str]) -> Iterator[tuple[Piece, int | None]]:
        assert self.first is not None
        skips = self.request.run.on_bad_rows == "skip"

        @functools.lru_cache(maxsize=1)  # most files of a log have the columns of the one before
        def found(names: tuple[str, ...], keys: tuple[str, ...]) -> tuple[Header, list[int]]:
            header = _header(reader.name, names, keys)
            if not self.has_header and len(header.names) != len(self.header.names):
                raise DataError(f"{reader.name} has another number of columns than {self.name}")
            return header, [header.position(name) for name in wanted]

        for reader, file, span in itertools.chain([self.first], self.parts):
            width, partitions = len(reader.names), file.partitions
            header, positions = found(tuple(reader.names), tuple(partitions))
            constants = {
                index: partitions[header.names[position]]
                for index, position in enumerate(positions)
                if position >= width
            }
            with reading(reader.name):
                first, stop = file.chunks
                pieces = itertools.islice(reader.pieces([p for p in positions if p < width]), stop)
                for piece in itertools.islice(pieces, first):
                    piece()  # which counts its lines
                for piece in pieces:
                    yield functools.partial(_complete, piece, constants, span, skips), file.size
                    self.request.is_begun = True

    def types(self, names: Sequence[str]) -> list[pa.DataType | None]:
        """For each column, a type that holds it in every file; None if the first chunk's will."""
        if len(self.files) < 2 or not names or not self.can_reopen:
            return [None] * len(names)
        found: list[set[pa.DataType]] = [set() for _ in names]
        for reader, file, _ in self.reopened()._open_files():
            header = _header(reader.name, reader.names, file.partitions)
            schema = getattr(reader, "schema", ())
            for kinds, position in zip(found, map(header.position, names), strict=True):
                kinds.add(schema[position].type if position < len(schema) else pa.string())
        return [_common_type(kinds) for kinds in found]

    def _open_memory(self, source: Any) -> Generator[Part, None, None]:
        make = next(make for accepts, make in MEMORY_FORMATS.items() if accepts(source))
        with contextlib.closing(make(source)) as reader:
            yield Part(reader, File("", None), (0.0, 1.0))

    def _open_files(self) -> Generator[Part, None, None]:
        """Those that are not empty."""
        total, done = sum(file.size or 0 for file in self.files) or 1, 0
        for file in self.files:
            with contextlib.closing(open_reader(file, self.request)) as reader:
                if reader.names:
                    yield Part(reader, file, (done / total, (file.size or 0) / total))
            done += file.size or 0


def open_reader(file: File, request: Request) -> Reader:
    with reading(file.name, placed=False), contextlib.ExitStack() as on_failure:
        raw = on_failure.enter_context(file.open())
        start = raw.peek(4)
        make = next(make for mark, make in FILE_FORMATS.items() if start.startswith(mark))
        reader = make(file, raw, request)
        on_failure.pop_all()
        return reader


def _header(source: str, names: Sequence[str], partition_keys: Iterable[str]) -> Header:
    stored = Header(source, names)
    keys = [key for key in partition_keys if key not in stored]
    return Header(source, [*names, *keys]) if keys else stored


def _complete(
    piece: Piece, constants: dict[int, str], span: tuple[float, float], skips: bool
) -> Chunk:
    chunk = piece()
    chunk.skips = skips
    for index, value in constants.items():
        text = value.encode(errors="surrogateescape")
        offsets = np.arange(chunk.rows + 1, dtype=np.int32) * len(text)
        chunk.cells.insert(index, arrays.from_text_buffers(text * chunk.rows, offsets))
    if chunk.share is not None:
        chunk.share = span[0] + span[1] * chunk.share
    return chunk


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("column", kind)]) for kind in kinds]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
    return arrays.with_wide_codes(common)
