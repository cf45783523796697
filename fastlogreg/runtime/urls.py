"""URLs as paths, through pyarrow's file systems, or fsspec's for the schemes that it lacks."""

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from fastlogreg.errors import DataError

URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://([^/]*)")
ARROW_SCHEMES = ("s3", "gs", "gcs", "hdfs", "viewfs")
ACCOUNT_SCHEMES = ("abfs", "abfss", "hdfs", "sftp", "ssh")  # `name@` is no secret in these
PASSWORD = re.compile(r"://[^/]*:(?![0-9]+/).*@")
QUERY = re.compile(r"\?[^/]*=")
READ_BYTES = 1 << 20  # each read is a request


def plain(path: str | os.PathLike[str]) -> str:
    """The path as text. A URL that may hold a secret stops here, before anything can repeat it."""
    path = os.fspath(path)
    if not (match := URL.match(path)):
        return path
    scheme, host = match[1].lower(), match[2]
    if scheme == "file" and host in ("", "localhost"):
        return unquote(path[match.end() :])
    has_user = "@" in host and scheme not in ACCOUNT_SCHEMES
    if has_user or PASSWORD.search(path) or QUERY.search(path):
        raise DataError(
            f"{scheme}://...: a URL cannot hold credentials or a query; set them in the "
            "environment, as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL for S3"
        )
    return path


def is_url(path: str) -> bool:
    return URL.match(path) is not None


def locate(url: str) -> tuple[Any, str]:
    """The pyarrow file system, and the path within it."""
    match = URL.match(url)
    assert match is not None
    scheme = match[1].lower()
    host = match[2]
    rest = url[match.end() :].rstrip("/")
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
def _arrow_system(scheme: str, host: str, settings: frozenset[tuple[str, str]]) -> tuple[Any, str]:
    from pyarrow import fs

    given = dict(settings)
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL")
    if scheme == "s3" and endpoint:  # so that Amazon is not asked where the bucket is
        region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region), host
    return fs.FileSystem.from_uri(f"{scheme}://{host}")


def cause(error: BaseException) -> str:
    """A store's complaint in one line. Some repeat the key that they were sent."""
    text = " ".join(str(error).split()).rstrip(".")
    for name, value in os.environ.items():
        if re.search("KEY|SECRET|TOKEN|PASSWORD", name) and len(value) >= 8:
            text = text.replace(value, "***")
    return text or type(error).__name__


@contextlib.contextmanager
def reaching(url: str, verb: str) -> Iterator[None]:
    """Each store has error classes of its own."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        fix = "check the bucket, the path and the credentials in the environment"
        raise DataError(f"cannot {verb} {url}: {cause(error)}; {fix}") from None


def status(url: str) -> Any:
    """pyarrow's `FileInfo`."""
    with reaching(url, "read"):
        system, path = locate(url)
        return system.get_file_info(path)


def is_folder(path: str) -> bool:
    """In a store or on disk."""
    return status(path).type.name == "Directory" if is_url(path) else os.path.isdir(path)


def files_under(url: str, recursive: bool = True) -> dict[str, int]:
    """The size of each file in a folder, by its path from there."""
    from pyarrow import fs

    with reaching(url, "read"):
        system, path = locate(url)
        found = system.get_file_info(fs.FileSelector(path, recursive=recursive))
    return {each.path[len(path) :].lstrip("/"): each.size for each in found if each.is_file}


class Download(io.RawIOBase):
    """A file in a store, read by ranges."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.file: Any = None
        with reaching(url, "read"):
            system, path = locate(url)
            self.file = system.open_input_file(path)
            self.size, self.position = self.file.size(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self.size - self.position)
        if wanted <= 0:
            return 0
        with reaching(self.url, "read"):
            data = self.file.read_at(wanted, self.position)
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
        super().close()
