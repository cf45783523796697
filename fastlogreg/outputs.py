"""Files that appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from fastlogreg.errors import DataError

Place = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: Place) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its name only once everything is safely on disk."""
    try:
        if _is_stream(path):
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        draft = _draft_of(target)
        try:
            with open(draft, "xb") as file:
                if os.path.exists(target):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error) from error


def check_output(path: Place, inputs: Iterable[str] = ()) -> None:
    """Refuse now an output that would fail, or destroy an input, after the work."""
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep):
        raise DataError(f"cannot write {path}: it is a folder; name a file in it")
    if _is_stream(path):
        return
    if os.path.exists(path):
        for source in inputs:
            if os.path.exists(source) and os.path.samefile(source, path):
                raise DataError(f"{path} is both an input and the output; choose another output")
    draft = _draft_of(os.path.realpath(path))
    try:
        open(draft, "xb").close()
        os.unlink(draft)
    except OSError as error:
        raise _unwritable(path, error) from error


def _is_stream(path: Place) -> bool:
    """A device or a pipe, such as /dev/null, which must be written and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _draft_of(target: str) -> str:
    # Hidden, so that a draft left by `kill -9` is never read as part of a folder of data.
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.tmp")


def _unwritable(path: Place, error: OSError) -> DataError:
    return DataError(f"cannot write {path}: {error.strerror or error}")
