"""Reading a pipe without going deaf to Ctrl-C while it is silent."""

import io
import os
import select
from typing import Any

WAIT_SECONDS = 0.1


class Pipe(io.RawIOBase):
    """A signal that comes just before a blocking read is not acted on until that read returns."""

    def __init__(self, file: io.FileIO) -> None:
        self.file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while os.name == "posix" and not select.select([self.file], [], [], WAIT_SECONDS)[0]:
            pass
        return self.file.readinto(buffer) or 0

    def close(self) -> None:
        self.file.close()
        super().close()


def open_pipe(path: str | int) -> io.BufferedReader:
    """A descriptor is borrowed, and stays open."""
    return io.BufferedReader(Pipe(io.FileIO(path, closefd=isinstance(path, str))))
