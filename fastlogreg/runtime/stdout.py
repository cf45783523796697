"""Standard output that behaves alike on every system."""

import errno
import io
import os
import stat
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class WindowsOutput(io.FileIO):
    """A descriptor that raises `BrokenPipeError` for a closed pipe, where Windows says EINVAL."""

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL and stat.S_ISFIFO(os.fstat(self.fileno()).st_mode):
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
            raise


def prepare_stdout() -> None:
    """Let standard output take any text. Only a process that is ours calls it."""
    if sys.platform == "win32" and not sys.stdout.isatty():  # which would get a legacy code page
        raw = WindowsOutput(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), "utf-8")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
