"""Uploads that land whole or are an error, whatever a store's way of renaming."""

import contextlib
import os
import shutil
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

from fastlogreg.runtime import urls, versions

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

LARGEST_MOVE = 5 * 10**9  # S3 renames by copying, and copies no more than this at once


def upload(file: IO[bytes], url: str, precondition: Callable[[], None]) -> None:
    """Put a whole file at a URL, unless `precondition` raises at the last moment.

    pyarrow cannot abandon an upload, so the file goes up under a draft's name.
    """

    def send(system: "FileSystem", path: str) -> None:
        file.seek(0)
        with system.open_output_stream(path, compression=None) as stream:
            shutil.copyfileobj(file, stream, urls.READ_BYTES)
        if (stored := system.get_file_info(path).size) != size:
            raise OSError(f"the store kept {stored or 0:,} of {size:,} bytes")

    size = file.seek(0, os.SEEK_END)
    system, target = urls.request(url, "write", lambda *place: place)
    is_direct = size >= LARGEST_MOVE and system.type_name == "s3"
    draft, before = target if is_direct else draft_of(target, "/"), None
    if is_direct:
        precondition()
        before = versions.version_of(url)
    try:
        urls.request(url, "write", lambda system, _: send(system, draft))
        if not is_direct:
            precondition()
            urls.request(url, "write", lambda system, _: _replace(system, draft, target))
    except BaseException:
        with contextlib.suppress(Exception):
            if versions.in_store(system, draft) != before:
                system.delete_file(draft)
        raise


def check_writable(url: str) -> None:
    """Write, rename and remove an empty file beside a URL, as an upload will need to."""

    def steps(system: "FileSystem", target: str) -> None:
        first, second = draft_of(target, "/"), draft_of(target, "/")
        try:
            system.open_output_stream(first, compression=None).close()
            _rename(system, first, second)
        except BaseException:
            with contextlib.suppress(Exception):
                system.delete_file(first)
            raise
        system.delete_file(second)

    urls.request(url, "write", steps, is_early=True)


def remove(url: str) -> None:
    """Remove a file from a store, if it is there."""
    urls.request(url, "remove", _delete)


def draft_of(target: str, separator: str = os.sep) -> str:
    """A new name beside a path. It is hidden, so that a stray draft is never read as data."""
    folder, mark, name = target.rpartition(separator)
    return f"{folder}{mark}.{name[:50]}.{os.urandom(4).hex()}.tmp"


def _replace(system: "FileSystem", draft: str, target: str) -> None:
    """WebHDFS and some SFTP servers rename only to a free name, so the old file steps aside."""
    try:
        _rename(system, draft, target)
    except OSError:
        if urls.fsspec_of(system) is None or not all(_exists(system, p) for p in (draft, target)):
            raise
        _rename(system, target, old := draft_of(target, "/"))
        try:
            _rename(system, draft, target)
        except BaseException:
            _rename(system, old, target)
            raise
        _delete(system, old)


def _rename(system: "FileSystem", source: str, target: str) -> None:
    if (inner := urls.fsspec_of(system)) is None:
        return system.move(source, target)
    inner.mv(source, target)  # pyarrow would add `recursive`, which SFTP does not take
    if _exists(system, source):  # fsspec does not look at WebHDFS's answer
        raise OSError("the store did not rename the uploaded file")


def _exists(system: "FileSystem", path: str) -> bool:
    return system.get_file_info(path).is_file


def _delete(system: "FileSystem", path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        system.delete_file(path)
