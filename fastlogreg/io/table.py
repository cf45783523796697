"""One table over any source: its columns, and its rows in chunks."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io import arrays, from_pandas
from fastlogreg.io.chunk import Chunk, ChunkTask
from fastlogreg.io.coalesce import coalesce_small
from fastlogreg.io.failures import reading
from fastlogreg.io.formats import can_read_again, open_file, open_memory
from fastlogreg.io.headers import Header, PartialHeader, fold
from fastlogreg.io.keys import KeyTree
from fastlogreg.io.nested import SEQUENCES
from fastlogreg.io.paths import File, find_files, is_paths
from fastlogreg.io.reader import FileReader, Reader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse.layout import SparseLayout
from fastlogreg.io.values import cell_text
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
        self.source, self.request = source, request
        self.piped: dict[int, FileReader] = {}  # later pipes that `_find_keys` had to open
        self.files = find_files(source) if is_paths(source) else []
        self.parts = self._open_files() if self.files else self._open_memory(source)
        if (first := next(self.parts, None)) is None:
            raise DataError(f"{self.files[0].name}: the input is empty, with no rows")
        self.first, reader = first, first.reader
        self.fixed = {fold(name): value for name, value in (request.run.fixed or {}).items()}
        self.header = self._first_header(request.expected)
        if not reader.has_all_names:
            self.header = PartialHeader(self.header, lambda: self._find_keys(request.expected))
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        self.name = reader.name + more
        self.sparse_layout = layout = reader.sparse_layout
        # The columns whose cells may be left out, which then means a default.
        self.optional = {*request.optional, *(layout.leading if layout else ())}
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

    @property
    def can_read_again(self) -> bool:
        """Whether `reopened` works, as it does not for a pipe or an Arrow stream."""
        return self.can_reopen if self.files else can_read_again(self.source)

    def reopened(self) -> "Table":
        """A table for another pass over the same source, and the same versions of its files."""
        return Table(self.files or self.source, self.request.anew())

    def find_all_columns(self) -> None:
        """Make `header` list just the columns that the input has, in any row, for a new model.

        JSON lines are read to their end for that, and those of a pipe are kept on disk.
        """
        self._find_keys(expected=())

    def chunk_tasks(self, wanted: Sequence[str]) -> Iterator[ChunkTask]:
        """The wanted columns, in that order. Every part must have them.

        A fixed column has its fixed value where it is first wanted, which is as a model's input.
        Wanted again, to keep or to slice by, it is as the input has it.
        """
        self._check_related(wanted)
        tasks = self._sized_tasks(wanted)
        return coalesce_small(tasks) if len(self.files) > 1 else (task for task, _ in tasks)

    def _check_related(self, wanted: Sequence[str]) -> None:
        """JSON may lack any key, but rows that have only unknown ones are of another table."""
        names = [*wanted, *self.request.known]
        names += [name.partition(".")[0] for name in names]
        if wanted and self.header.names and not any(name in self.header for name in names):
            self.header.position(wanted[0])

    def _sized_tasks(self, wanted: Sequence[str]) -> Iterator[tuple[ChunkTask, int | None]]:
        skips = self.request.skips

        @functools.lru_cache(maxsize=1)  # most files of a log have the columns of the one before
        def found(*_: tuple[str, ...]) -> tuple[Header, list[int]]:
            header = self._header(reader, file)
            if not self.has_header and len(header.names) != len(self.header.names):
                raise DataError(f"{reader.name} has another number of columns than {self.name}")
            return header, [header.position(name) for name in wanted]

        for reader, file, progress in itertools.chain([self.first], self.parts):
            if (kind := _title(reader.sparse_layout)) != _title(self.sparse_layout):
                problem = f"{reader.name} is {kind}, unlike {self.first.reader.name}"
                raise DataError(f"{problem}; name files of one kind, or give --format")
            _include(reader, file, [name for name in wanted if name not in self.partitions])
            width, partitions = len(reader.names), file.partitions
            header, positions = found(*map(tuple, (reader.names, reader.groups, partitions)))
            constants: dict[int, object] = {}
            for index, position in enumerate(positions):
                key = fold(name := header.by_position[position])
                if key in self.fixed and position not in positions[:index]:
                    constants[index] = self.fixed[key]
                elif position >= width:
                    constants[index] = partitions.get(name, self.fixed.get(key))
            stored = [position for at, position in enumerate(positions) if at not in constants]
            complete = functools.partial(_completed_chunk, file, constants, progress, skips)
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
        self._find_keys(self.request.expected)
        for reader, file, _ in self.reopened()._open_files():
            _include(reader, file, [name for name in names if name not in self.partitions])
            header = self._header(reader, file)
            for kinds, position in zip(found, map(header.position, names), strict=True):
                is_stored = position < len(reader.names)
                kinds.add(reader.column_type(position) if is_stored else pa.string())
        return found

    def is_constant(self, name: str) -> bool:
        """Whether a column's value comes from the file's path or the run, and not from its rows."""
        return name in self.partitions or fold(name) in self.fixed

    def _header(self, reader: Reader, file: File) -> Header:
        header = Header(reader.name, reader.names, reader.groups)
        for keys in file.partitions, self.request.run.fixed or (), self.request.optional:
            if added := [key for key in keys if key not in header]:
                header = Header(reader.name, [*header.names, *added], reader.groups)
        return header

    def _first_header(self, expected: Sequence[str]) -> Header:
        """Rows that have any of the expected columns may lack the others, in some formats."""
        reader, file, _ = self.first
        header = self._header(reader, file)
        if any(name in header for name in [*expected, self.request.label or ""]):
            reader.include([name for name in expected if name not in header])
            header = self._header(reader, file)
        self.partitions = header.names[len(reader.names) :]
        return header

    def _find_keys(self, expected: Sequence[str]) -> None:
        """Give every file the keys of all the JSON among them, and `header` their columns."""
        first, keys = self.first.reader, self.first.file.keys
        if not first.has_all_names:
            keys = KeyTree()
            for index, file in enumerate(self.files):
                keys.merge(self._keys_in(index, file) or KeyTree())
                keys.check_width(file.name)
            self.files[:] = [replace(file, keys=keys) for file in self.files]
            self.first = self.first._replace(file=replace(self.first.file, keys=keys))
            for reader in self.piped.values():
                reader.use_keys(keys)
        if keys:
            first.use_keys(keys)
            header = self._first_header(expected)
            self.header.set_names(header.names, header.groups)

    def _keys_in(self, index: int, file: File) -> KeyTree | None:
        with contextlib.ExitStack() as closing, file.verified(), reading(file.name):
            if file.size is not None:
                reader: Reader = open_file(file, self.request.anew())
                closing.callback(reader.close)
            elif file is self.first.file:
                reader = self.first.reader
            elif any(each is self.first.file for each in self.files[:index]):
                reader = self.piped[index] = open_file(file, self.request)
            else:
                return None  # it was empty
            return reader.find_keys()

    def _open_memory(self, source: object) -> Generator[Part, None, None]:
        with contextlib.closing(open_memory(source, self.request)) as reader:
            yield Part(reader, File("", None), (0.0, 1.0))

    def _open_files(self) -> Generator[Part, None, None]:
        """The files that are not empty, each open in its turn."""
        total, done = sum(file.size or 0 for file in self.files) or 1, 0
        for index, file in enumerate(self.files):
            reader = self.piped.pop(index, None) or open_file(file, self.request)
            with contextlib.closing(reader):
                if not reader.is_empty:
                    yield Part(reader, file, (done / total, (file.size or 0) / total))
                else:
                    file.verify()
            done += file.size or 0


def _include(reader: Reader, file: File, names: Iterable[str]) -> None:
    keys = set(map(fold, file.partitions))
    reader.include([name for name in names if fold(name) not in keys])


def _title(layout: SparseLayout | None) -> str:
    return layout.title if layout else "a table"


def _constant(value: object, rows: int) -> pa.Array:
    if isinstance(value, float):  # as text, its point could pass for a thousands mark
        return arrays.from_numpy(np.full(rows, value))
    if isinstance(value, (*SEQUENCES, dict)):
        return arrays.take(from_pandas.to_arrow([value]), np.zeros(rows, np.int64))
    text = cell_text(value).encode(errors="surrogateescape")
    return arrays.from_text_buffers(text * rows, np.arange(rows + 1, dtype=np.int32) * len(text))


def _completed_chunk(
    file: File,
    constants: dict[int, object],
    progress: tuple[float, float],
    skips: bool,
    task: ChunkTask,
) -> Chunk:
    """A task's chunk, with the constant columns put in and its progress through all the input."""
    with file.verified():
        chunk = task()
    chunk.skips = skips
    for index, value in constants.items():
        chunk.cells.insert(index, _constant(value, chunk.rows))
    if chunk.progress is not None:
        chunk.progress = progress[0] + progress[1] * chunk.progress
    return chunk
