"""From what a user names (files, globs, folders, URLs, `-`) to the files behind it, in order."""

import fnmatch
import glob
import hashlib
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from fastlogreg.errors import DataError
from fastlogreg.io.pipes import open_pipe
from fastlogreg.runtime import urls

if TYPE_CHECKING:
    import pyarrow as pa

STANDARD_INPUT = "-"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PROBE_BYTES = 1 << 14
PROBES = 16


class Span(NamedTuple):
    """Row groups of Parquet, or bytes of plain text that start and stop between rows."""

    start: int
    stop: int
    before: int  # the rows or lines ahead of it, so that a message can name the true one


@dataclass(frozen=True)
class File:
    path: str
    size: int | None  # a pipe has none
    # For a cluster's workers, which each read a part and have working folders of their own.
    span: Span | None = None
    chunks: tuple[int, int | None] = (0, None)  # of the span
    folder: str = ""

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @property
    def partitions(self) -> dict[str, str]:
        """The keys and values in folder names such as `day=7`."""
        pairs = (part.split("=", 1) for part in self.path.split(os.sep)[:-1] if "=" in part[1:])
        return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, value in pairs}

    def open(self, read_ahead: int = urls.READ_BYTES) -> io.BufferedReader:
        if self.path == STANDARD_INPUT:
            return open_pipe(sys.stdin.fileno())
        if urls.is_url(self.path):
            return io.BufferedReader(urls.Download(self.path), read_ahead)
        path = os.path.join(self.folder, self.path)
        return open_pipe(path) if self.size is None else open(path, "rb")

    def arrow_source(self) -> "pa.NativeFile":
        """The file for pyarrow to read at any offset, unbuffered. It must not be a pipe."""
        import pyarrow as pa

        if urls.is_url(self.path):
            return pa.PythonFile(urls.Download(self.path), mode="r")
        return pa.OSFile(os.path.join(self.folder, self.path))

    def fingerprint(self, size: int) -> str:
        """A digest of samples spread over the first `size` bytes; of them all, if they are few."""
        digest = hashlib.sha256(str(size).encode())
        with self.open(PROBE_BYTES) as file:
            if size <= PROBES * PROBE_BYTES:
                digest.update(file.read(size))
            else:
                for probe in range(PROBES):
                    file.seek((size - PROBE_BYTES) * probe // (PROBES - 1))
                    digest.update(file.read(PROBE_BYTES))
        return digest.hexdigest()[:32]


def is_paths(source: Any) -> bool:
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike | File) for item in items)


def find_files(source: Any) -> list[File]:
    files: list[File] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        try:
            files += [item] if isinstance(item, File) else _expand(urls.plain(item))
        except OSError as error:
            raise DataError(f"cannot read {error.filename or item}: {error.strerror}") from error
    return files


def find_file(path: Any) -> File:
    path = urls.plain(path)
    if urls.is_folder(path):
        raise DataError(f"{path} is a folder; name one file")
    first, *others = find_files(path)
    if others:
        raise DataError(f"{path} matches several files; name one")
    return first


def _expand(pattern: str) -> list[File]:
    if pattern == STANDARD_INPUT:
        return [File(pattern, None)]
    files = (_in_store if urls.is_url(pattern) else _on_disk)(os.path.expanduser(pattern))
    if not files:
        raise DataError(f"{pattern}: no data files match; check the path")
    return files


def _on_disk(pattern: str) -> list[File]:
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        matches = [pattern]
    else:
        # A pattern that itself asks for such names, like `_part*`, gets them.
        hidden = _hidden_parts(pattern)
        found = glob.glob(pattern, recursive=True)
        matches = sorted((path for path in found if _hidden_parts(path) <= hidden), key=natural)
    return list(dict.fromkeys(file for match in matches for file in _walk(match)))


def _in_store(url: str) -> list[File]:
    """One listing, from the last folder that has no wildcard."""
    parts = url.rstrip("/").split("/")
    fixed = next((at for at in range(3, len(parts)) if glob.has_magic(parts[at])), len(parts))
    if (status := urls.status(url)).is_file:
        return [File(url, status.size)]
    fixed = len(parts) if status.type.name == "Directory" else fixed
    folder, wanted = "/".join(parts[:fixed]), parts[fixed:]
    if not urls.is_folder(folder):
        raise DataError(f"cannot read {url}: there is no such file or bucket; check the path")
    sizes = urls.files_under(folder)
    hidden = _hidden_parts("/".join(wanted))
    if wanted and url.endswith("/"):  # which matches folders only
        wanted.append("*")
    names = [n for n in sizes if _hidden_parts(n) <= hidden and _matches(n.split("/"), wanted)]
    names.sort(key=lambda name: [natural(part) for part in name.split("/")])
    return [File(f"{folder}/{name}", sizes[name]) for name in names]


def _matches(parts: list[str], wanted: list[str]) -> bool:
    """Whether a glob matches a path, or one of the folders above it."""
    if not wanted or not parts:
        return not wanted
    if wanted[0] == "**":
        return _matches(parts, wanted[1:]) or _matches(parts[1:], wanted)
    return fnmatch.fnmatchcase(parts[0], wanted[0]) and _matches(parts[1:], wanted[1:])


def _walk(path: str) -> Iterator[File]:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path), key=natural):
            if not _hidden_parts(name):
                yield from _walk(os.path.join(path, name))
    else:
        yield File(path, status.st_size if stat.S_ISREG(status.st_mode) else None)


def _hidden_parts(path: str) -> int:
    """Spark and Hive keep their markers, checksums and unfinished parts under such names."""
    return sum(part.startswith(("_", ".")) and "=" not in part for part in path.split(os.sep))


def natural(text: str) -> tuple[list[Any], str]:
    """A sort key that puts `day=9` before `day=10`, so that a log is learned in time order."""
    chunk_tasks = re.split(r"([0-9]{1,30})", text)
    return [int(task) if index % 2 else task for index, task in enumerate(chunk_tasks)], text
