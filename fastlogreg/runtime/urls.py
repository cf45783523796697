"""URLs as paths, through pyarrow's file systems, or fsspec's for the schemes that it lacks."""

import contextlib
import functools
import io
import os
import posixpath
import random
import re
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from fastlogreg.errors import DataError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from fsspec import AbstractFileSystem
    from pyarrow import NativeFile
    from pyarrow.fs import FileInfo, FileSystem

T = TypeVar("T")

URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://([^/]*)")
ARROW_SCHEMES = ("s3", "gs", "gcs", "hdfs", "viewfs")
ACCOUNT_SCHEMES = ("abfs", "abfss", "hdfs", "sftp", "ssh")  # `name@` is no secret in these
PASSWORD = re.compile(r"://[^/]*:(?![0-9]+/).*@")
QUERY = re.compile(r"\?[^/]*=")
READ_BYTES = 1 << 20  # each read is a request
# How long a failing request is repeated. Before the work, the likely cause is a wrong setting.
EARLY_RETRY_SECONDS = 5.0
RETRY_SECONDS = 60.0
FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 10.0
SENTINEL_BYTES = 16
FSSPEC_LOCK = threading.RLock()  # an SFTP connection serves one thread at a time
PERMANENT = FileNotFoundError, PermissionError, NotImplementedError, TypeError


def plain(path: str | os.PathLike[str]) -> str:
    """The path as text. A URL that may hold a secret stops here, before anything can repeat it."""
    path = os.fspath(path)
    if not (match := URL.match(path)):
        return os.path.expanduser(path)
    scheme, host = match[1].lower(), match[2]
    if scheme == "file" and host in ("", "localhost"):
        path = unquote(path[match.end() :])
        return path[1:] if os.path.splitdrive(path[1:])[0] else path  # as in file:///C:/logs
    has_user = "@" in host and scheme not in ACCOUNT_SCHEMES
    if has_user or PASSWORD.search(path) or QUERY.search(path):
        raise DataError(
            f"{scheme}://...: a URL cannot hold credentials or a query; set them in the "
            "environment, as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL for S3"
        )
    return path


def is_url(path: str) -> bool:
    """Whether a path that `plain` gave is in a store, as against on disk."""
    return URL.match(path) is not None


def locate(url: str) -> tuple["FileSystem", str]:
    """The pyarrow file system, and the path within it."""
    match = URL.match(url)
    assert match is not None
    scheme, host, rest = match[1].lower(), match[2], url[match.end() :].rstrip("/")
    if scheme in ARROW_SCHEMES:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        system, root = _arrow_system(scheme, host, settings)
        return system, root.rstrip("/") + rest
    try:
        import fsspec
        from pyarrow import fs

        system, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise DataError(
            f"cannot open {url}: {error}; {scheme}:// needs fsspec and its package for that scheme"
        ) from None
    return fs.PyFileSystem(fs.FSSpecHandler(system)), path.rstrip("/")


@functools.lru_cache(maxsize=16)
def _arrow_system(
    scheme: str, host: str, settings: frozenset[tuple[str, str]]
) -> tuple["FileSystem", str]:
    from pyarrow import fs

    given = dict(settings)
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL")
    if scheme == "s3" and endpoint:  # so that Amazon is not asked where the bucket is
        region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region), host
    return fs.FileSystem.from_uri(f"{scheme}://{host}")


def fsspec_of(system: "FileSystem") -> "AbstractFileSystem | None":
    """The fsspec file system that a pyarrow one wraps, if it wraps one."""
    return system.handler.fs if hasattr(system, "handler") else None


def canonical(url: str) -> str:
    """One spelling for all the URLs of a file: its path, if it is on this machine's disk."""

    def spell(system: "FileSystem", path: str) -> str:
        if (inner := fsspec_of(system)) is None:
            scheme, host = system.type_name, ""
        elif getattr(inner, "local_file", False):
            return path
        else:
            scheme, host = type(inner).__name__, inner.storage_options.get("host", "")
        return f"{scheme}://{host.lower()}{posixpath.normpath('/' + path.lstrip('/'))}"

    return request(url, "open", spell, is_early=True)


def cause(error: BaseException) -> str:
    """A store's complaint in one line. Some repeat the key that they were sent."""
    text = " ".join(str(error).split()).rstrip(".")
    for name, value in os.environ.items():
        if re.search("KEY|SECRET|TOKEN|PASSWORD", name) and len(value) >= 8:
            text = text.replace(value, "***")
    return text or type(error).__name__


def request(
    url: str, verb: str, action: Callable[["FileSystem", str], T], is_early: bool = False
) -> T:
    """Call `action` with a URL's file system and path, and again with backoff while it fails.

    Each store has error classes of its own, and pyarrow's do not tell a refusal from an outage.
    """
    deadline = time.monotonic() + (EARLY_RETRY_SECONDS if is_early else RETRY_SECONDS)
    wait, attempts = FIRST_WAIT_SECONDS, 1
    while True:
        try:
            system, path = locate(url)
            is_shared = getattr(fsspec_of(system), "async_impl", True)
            with contextlib.nullcontext() if is_shared else FSSPEC_LOCK:
                return action(system, path)
        except (DataError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, PERMANENT) or time.monotonic() > deadline:
                tries = f" (tried {attempts} times)" if attempts > 1 else ""
                raise DataError(f"cannot {verb} {url}: {cause(error)}{tries}") from None
        time.sleep(wait * random.SystemRandom().uniform(0.5, 1))  # so that workers spread out
        wait, attempts = min(2 * wait, LONGEST_WAIT_SECONDS), attempts + 1


def status(url: str) -> "FileInfo":
    """Whether a URL is a file, a folder or nothing."""
    return request(url, "read", lambda system, path: system.get_file_info(path), is_early=True)


def is_folder(path: str) -> bool:
    """Whether a path or a URL is a folder."""
    return status(path).type.name == "Directory" if is_url(path) else os.path.isdir(path)


def files_under(url: str, recursive: bool = True) -> dict[str, int]:
    """The size of each file in a folder, by its path from there."""
    from pyarrow import fs

    def sizes(system: "FileSystem", path: str) -> dict[str, int]:
        found = system.get_file_info(fs.FileSelector(path, recursive=recursive))
        return {each.path[len(path) :].lstrip("/"): each.size for each in found if each.is_file}

    return request(url, "read", sizes, is_early=True)


class Download(io.RawIOBase):
    """A file in a store, read by ranges.

    After a failure and before each retry it calls `diagnose`, which may raise a better error.
    """

    def __init__(self, url: str, diagnose: Callable[[], None] = lambda: None) -> None:
        self.url, self.diagnose, self.position = url, diagnose, 0
        self.file: NativeFile | None = None
        self.size: int = request(url, "read", lambda *place: self._opened(*place).size())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")[: max(self.size - self.position, 0)]
        if view:
            request(self.url, "read", functools.partial(self._fill, view))
        self.position += len(view)
        return len(view)

    def close(self) -> None:
        self._drop()
        super().close()

    def _opened(self, system: "FileSystem", path: str) -> "NativeFile":
        if self.file is None:
            self.file = system.open_input_file(path)
        return self.file

    def _fill(self, view: memoryview, system: "FileSystem", path: str) -> None:
        # pyarrow takes a short reply from S3 for a whole one, and leaves the buffer as it was.
        end = view[-SENTINEL_BYTES:]
        end[:] = sentinel = os.urandom(len(end))
        try:
            file = self._opened(system, path)
            file.seek(self.position)
            if file.readinto(view) < len(view) or end == sentinel:
                raise OSError("the store's reply was cut short")
        except Exception:
            self._drop()
            self.diagnose()
            raise

    def _drop(self) -> None:
        file, self.file = self.file, None
        if file is not None:
            with FSSPEC_LOCK, contextlib.suppress(Exception):
                file.close()
