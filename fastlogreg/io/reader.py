"""What a format implements: `Reader` for a table in memory, `FileReader` for a file."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator

import pyarrow as pa

from fastlogreg.io.chunk import ChunkTask
from fastlogreg.io.paths import File
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment


class Reader(ABC):
    """The columns and rows of one file, data frame or stream."""

    name: str  # for messages
    names: list[str]  # of the columns; none if the input is empty

    @abstractmethod
    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        """The rows in order, as tasks that each parse one chunk of these columns."""

    def column_type(self, position: int) -> pa.DataType:
        """The type that the input declares for a column; text if it declares none."""
        return pa.string()

    def close(self) -> None:
        """Release the input."""


class FileReader(Reader):
    """A file format. List it in `formats.FILE_FORMATS`."""

    def __init__(self, file: File, raw: io.BufferedReader, request: ReadRequest) -> None:
        self.name, self.file, self.raw, self.request = file.name, file, raw, request

    @staticmethod
    @abstractmethod
    def recognizes(start: bytes) -> bool:
        """Whether a file that starts with these bytes has this format."""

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
