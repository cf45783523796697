"""One table over any source: its columns, and its rows in chunks."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io import arrays, frames
from fastlogreg.io.chunk import Chunk, ChunkTask
from fastlogreg.io.coalesce import coalesce_small
from fastlogreg.io.failures import reading
from fastlogreg.io.formats import open_file, open_memory
from fastlogreg.io.headers import Header, fold
from fastlogreg.io.paths import File, find_files, is_paths
from fastlogreg.io.reader import Reader
from fastlogreg.io.request import ReadRequest
from fastlogreg.runtime import urls


class Part(NamedTuple):
    """One open file of a table, or all of a table in memory."""

    reader: Reader
    file: File
    progress: tuple[float, float]  # its start and its length, as fractions of the input


class Table:
    """The rows of some files or of a data frame, which can be read once.

    `header` has the first part's columns, then its partition keys, then any other column that the
    run has `fixed`. No chunk comes from a file that has changed since it was listed.
    """

    def __init__(self, source: object, request: ReadRequest) -> None:
        self.request = request
        self.files = find_files(source) if is_paths(source) else []
        self.parts = self._open_files() if self.files else self._open_memory(source)
        self.first = next(self.parts, None)
        if self.first is None:
            raise DataError(f"{self.files[0].name}: the input is empty, with no rows")
        reader = self.first.reader
        self.fixed = {fold(name): value for name, value in (request.run.fixed or {}).items()}
        self.header = self._header(reader.name, reader.names, self.first.file.partitions)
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
        """Whether the input is files, none of them a pipe."""
        return bool(self.files) and all(file.size is not None for file in self.files)

    def reopened(self) -> "Table":
        """A table for another pass over the same versions of the same files."""
        return Table(
            self.files, ReadRequest(self.request.run, self.request.expected, self.request.label)
        )

    def chunk_tasks(self, wanted: Sequence[str]) -> Iterator[ChunkTask]:
        """The wanted columns, in that order. Every part must have them.

        A fixed column has its fixed value where it is first wanted, which is as a model's input.
        Wanted again, to keep or to slice by, it is as the input has it.
        """
        chunk_tasks = self._sized_tasks(wanted)
        return (
            coalesce_small(chunk_tasks)
            if len(self.files) > 1
            else (task for task, _ in chunk_tasks)
        )

    def _sized_tasks(self, wanted: Sequence[str]) -> Iterator[tuple[ChunkTask, int | None]]:
        assert self.first is not None
        skips = self.request.run.on_bad_rows == "skip"

        @functools.lru_cache(maxsize=1)  # most files of a log have the columns of the one before
        def found(names: tuple[str, ...], keys: tuple[str, ...]) -> tuple[Header, list[int]]:
            header = self._header(reader.name, names, keys)
            if not self.has_header and len(header.names) != len(self.header.names):
                raise DataError(f"{reader.name} has another number of columns than {self.name}")
            return header, [header.position(name) for name in wanted]

        for reader, file, progress in itertools.chain([self.first], self.parts):
            width, partitions = len(reader.names), file.partitions
            header, positions = found(tuple(reader.names), tuple(partitions))
            constants: dict[int, object] = {}
            for index, position in enumerate(positions):
                key = fold(name := header.names[position])
                if key in self.fixed and position not in positions[:index]:
                    constants[index] = self.fixed[key]
                elif position >= width:
                    constants[index] = partitions.get(name, self.fixed.get(key))
            stored = [position for at, position in enumerate(positions) if at not in constants]
            complete = functools.partial(_complete, file, constants, progress, skips)
            needs_check = True
            with file.verified(on_success=False), reading(reader.name):
                first, stop = file.chunks
                chunk_tasks = itertools.islice(reader.chunk_tasks(stored), stop)
                for task in itertools.islice(chunk_tasks, first):
                    task()  # which counts its lines
                for task in chunk_tasks:
                    yield functools.partial(complete, task), file.size
                    # On disk a file cut short just ends; in a store the read itself fails.
                    needs_check = not urls.is_url(file.path)
            if needs_check:
                file.verify()

    def stored_types(self, names: Sequence[str]) -> list[set[pa.DataType]]:
        """The types that each of these columns has in the files, which are opened again."""
        found: list[set[pa.DataType]] = [set() for _ in names]
        for reader, file, _ in self.reopened()._open_files():
            header = self._header(reader.name, reader.names, file.partitions)
            for kinds, position in zip(found, map(header.position, names), strict=True):
                is_stored = position < len(reader.names)
                kinds.add(reader.column_type(position) if is_stored else pa.string())
        return found

    def is_constant(self, name: str) -> bool:
        """Whether a column's value comes from the file's path or the run, and not from its rows."""
        return name in self.partitions or fold(name) in self.fixed

    def _header(self, source: str, names: Sequence[str], partition_keys: Iterable[str]) -> Header:
        header = Header(source, names)
        for keys in partition_keys, self.request.run.fixed or ():
            if added := [key for key in keys if key not in header]:
                header = Header(source, [*header.names, *added])
        return header

    def _open_memory(self, source: object) -> Generator[Part, None, None]:
        with contextlib.closing(open_memory(source)) as reader:
            yield Part(reader, File("", None), (0.0, 1.0))

    def _open_files(self) -> Generator[Part, None, None]:
        """Those that are not empty."""
        total, done = sum(file.size or 0 for file in self.files) or 1, 0
        for file in self.files:
            with contextlib.closing(open_file(file, self.request)) as reader:
                if reader.names:
                    yield Part(reader, file, (done / total, (file.size or 0) / total))
                else:
                    file.verify()
            done += file.size or 0


def _constant(value: object, rows: int) -> pa.Array:
    if isinstance(value, float):  # as text, its point could pass for a thousands mark
        return arrays.from_numpy(np.full(rows, value))
    if isinstance(value, (*frames.SEQUENCES, dict)):
        return arrays.take(frames.to_arrow([value]), np.zeros(rows, np.int64))
    text = frames.cell_text(value).encode(errors="surrogateescape")
    return arrays.from_text_buffers(text * rows, np.arange(rows + 1, dtype=np.int32) * len(text))


def _complete(
    file: File,
    constants: dict[int, object],
    progress: tuple[float, float],
    skips: bool,
    task: ChunkTask,
) -> Chunk:
    with file.verified():
        chunk = task()
    chunk.skips = skips
    for index, value in constants.items():
        chunk.cells.insert(index, _constant(value, chunk.rows))
    if chunk.progress is not None:
        chunk.progress = progress[0] + progress[1] * chunk.progress
    return chunk
