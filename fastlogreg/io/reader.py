"""What a format implements: `Reader` for a table in memory, `FileReader` for a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io.chunk import ChunkTask
from fastlogreg.io.keys import KeyTree
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse.layout import SparseLayout
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import Contents


class Reader(ABC):
    """The columns and rows of one file, data frame or stream.

    A column's position is its place in `names`. The groups have the positions -1, -2 and so on.
    """

    name: str  # for messages
    names: list[str]  # of the columns; none if the input is empty
    groups: Mapping[str, list[str]] = MappingProxyType({})  # each struct, with its columns
    has_all_names = True  # or else later rows may have more
    sparse_layout: SparseLayout | None = None  # if the format itself says what they are for

    @property
    def is_empty(self) -> bool:
        """Whether the input has not even a header."""
        return not self.names

    def name_at(self, position: int) -> str:
        """The name of a column or a group."""
        return self.names[position] if position >= 0 else list(self.groups)[-1 - position]

    def include(self, names: Sequence[str]) -> None:
        """Add those that are absent to `names`, if the format lets rows leave a column out."""

    @abstractmethod
    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        """The rows in order, as tasks that each parse one chunk of these columns."""

    def column_type(self, position: int) -> pa.DataType:
        """The type that the input declares for a column; text if it declares none."""
        return pa.string()

    def find_keys(self) -> KeyTree | None:
        """The keys of all the rows, unless it `has_all_names`. Only a pipe can be read after it."""
        return None

    def use_keys(self, keys: KeyTree) -> None:
        """Take the columns from the keys of the whole input, if rows bring their own."""

    def close(self) -> None:
        """Release the input."""


class FileReader(Reader):
    """A file format. List it in `formats.FILE_FORMATS`."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        self.name, self.file, self.request = file.name, file, request
        self.raw, self.stream = contents

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        """Where the file may be cut, so that several workers can read it.

        Calls cover the file's bytes in ranges from `start` to `stop`, and `size` is the wanted
        size of a segment. A reader that gives bounds must then read only `file.span`. By default
        a file is not cut.
        """
        if start:
            return []
        return [Segment(None, sum(task().rows for task in self.chunk_tasks([0])))]

    def close(self) -> None:
        self.raw.close()

    def _random_access(self, kind: str) -> pa.NativeFile:
        """The file for pyarrow to read at any offset, in place of `raw`."""
        self.raw.close()
        if self.stream is not self.raw:
            raise DataError(f"this is {kind} inside a compressed file; unpack it first")
        if self.file.size is None:
            raise DataError(f"{kind} cannot be read from a pipe; name the file instead")
        return self.file.arrow_source()
