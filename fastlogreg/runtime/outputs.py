"""Files that appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from fastlogreg.errors import DataError
from fastlogreg.runtime import urls

Place = str | os.PathLike[str]
LARGEST_MOVE = 5 * 10**9  # S3 renames by copying, and copies no more than this at once


@contextlib.contextmanager
def replacing(path: Place) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its name only once everything is safely on disk."""
    if urls.is_url(path := urls.plain(path)):
        with _uploading(path) as file:
            yield file
        return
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
    path = urls.plain(path)
    if path.endswith(os.sep) or urls.is_folder(path):
        raise DataError(f"cannot write {path}: it is a folder; name a file in it")
    if urls.is_url(path):
        if path in inputs:
            raise _also_an_input(path)
        with urls.reaching(path, "write"):
            system, target = urls.locate(path)
            system.open_output_stream(draft := _draft_of(target)).close()
            return system.delete_file(draft)
    if _is_stream(path):
        return
    if os.path.exists(path):
        for source in map(urls.plain, inputs):
            if os.path.exists(source) and os.path.samefile(source, path):
                raise _also_an_input(path)
    draft = _draft_of(os.path.realpath(path))
    try:
        open(draft, "xb").close()
        os.unlink(draft)
    except OSError as error:
        raise _unwritable(path, error) from error


def remove(path: Place) -> None:
    """If it is there."""
    path = urls.plain(path)
    with urls.reaching(path, "remove"), contextlib.suppress(FileNotFoundError):
        if urls.is_url(path):
            system, target = urls.locate(path)
            system.delete_file(target)
        else:
            os.unlink(path)


@contextlib.contextmanager
def _uploading(url: str) -> Iterator[BinaryIO]:
    """pyarrow cannot abandon an upload, so a whole local file goes up, under a draft's name."""
    import tempfile

    try:
        with tempfile.TemporaryFile() as file:
            yield file
            with urls.reaching(url, "write"):
                system, target = urls.locate(url)
                draft = _draft_of(target) if file.tell() < LARGEST_MOVE else target
                file.seek(0)
                try:
                    with system.open_output_stream(draft, compression=None) as stream:
                        shutil.copyfileobj(file, stream, urls.READ_BYTES)
                    if draft != target:
                        system.move(draft, target)
                except BaseException:
                    with contextlib.suppress(OSError):
                        system.delete_file(draft)
                    raise
    except OSError as error:
        raise _unwritable(f"{url} by way of {tempfile.gettempdir()}", error) from error


def _also_an_input(path: str) -> DataError:
    return DataError(f"{path} is both an input and the output; choose another output")


def _is_stream(path: Place) -> bool:
    """A device or a pipe, such as /dev/null, which must be written and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _draft_of(target: str) -> str:
    # Hidden, so that a draft left by `kill -9` is never read as part of a folder of data.
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.tmp")


def _unwritable(path: Place, error: OSError) -> DataError:
    return DataError(f"cannot write {path}: {error.strerror or error}")
