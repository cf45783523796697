"""The error for a temporary file that cannot be written."""

import contextlib
import tempfile
from collections.abc import Iterator

from fastlogreg.errors import DataError


@contextlib.contextmanager
def keeping(what: str, folder: str | None) -> Iterator[None]:
    """A context for writing a temporary file, in which a failure names the folder and the fix."""
    try:
        yield
    except OSError as error:
        problem = f"cannot keep {what} in {folder or tempfile.gettempdir()}: {error.strerror}"
        raise DataError(f"{problem}; name a folder with room in --temp-dir") from error
