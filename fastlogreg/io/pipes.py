"""Reading a pipe so that Ctrl-C still works while no data arrives."""

import io
import os
import select
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

WAIT_SECONDS = 0.1
START_BYTES = 1 << 15  # enough to tell any format by


class Pipe(io.RawIOBase):
    """A pipe that is polled, since a signal just before a blocking read waits for that read."""

    def __init__(self, file: io.FileIO) -> None:
        self.file, self.least, self.has_ended = file, START_BYTES, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, size = memoryview(buffer).cast("B"), 0
        while size < min(self.least, len(view)) and not self.has_ended:
            if os.name != "posix" or select.select([self.file], [], [], WAIT_SECONDS)[0]:
                count = self.file.readinto(view[size:])
                size, self.has_ended = size + (count or 0), count == 0
        self.least = 1
        return size

    def close(self) -> None:
        self.file.close()
        super().close()


def open_pipe(path: str | int) -> io.BufferedReader:
    """Open a pipe by its path, or by a descriptor, which is borrowed and stays open."""
    return io.BufferedReader(Pipe(io.FileIO(path, closefd=isinstance(path, str))), START_BYTES)
