"""From what a user names (files, globs, folders, URLs, `-`) to the files behind it, in order."""

import contextlib
import glob
import hashlib
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from fastlogreg.errors import DataError
from fastlogreg.io import table_formats
from fastlogreg.io.pipes import START_BYTES, open_pipe
from fastlogreg.runtime import urls, versions
from fastlogreg.runtime.threads import MAX_THREADS, ordered_map

if TYPE_CHECKING:
    import pyarrow as pa

    from fastlogreg.io.keys import KeyTree

STANDARD_INPUT = "-"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
UNFINISHED = "._COPYING_"  # Hadoop's suffix for a file that is still being copied
PROBE_BYTES = 1 << 14
PROBES = 16


class Span(NamedTuple):
    """Row groups of Parquet, or bytes of plain text that start and stop between rows."""

    start: int
    stop: int
    before: int  # the rows or lines ahead of it, so that a message can name the true one


class TableEntry(NamedTuple):
    """What a Delta table's log says of one of its files."""

    schema: "pa.Schema"  # the table's today, without its partition keys
    partitions: dict[str, str]


@dataclass(frozen=True)
class File:
    """An input file as it was when it was listed, or a part of one."""

    path: str
    size: int | None  # a pipe has none
    # For a cluster's workers, which each read a part and have working folders of their own.
    span: Span | None = None
    chunks: tuple[int, int | None] = (0, None)  # of the span
    folder: str = ""
    version: versions.Version | None = None  # a pipe has none
    table: TableEntry | None = field(default=None, compare=False)
    keys: "KeyTree | None" = field(default=None, compare=False)  # of all the input's JSON, if known

    @property
    def name(self) -> str:
        """The file's name in messages."""
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @property
    def partitions(self) -> dict[str, str]:
        """The keys and values in folder names such as `day=7`."""
        if self.table:
            return self.table.partitions
        pairs = (part.split("=", 1) for part in _parts(self.path)[:-1] if "=" in part[1:])
        return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, value in pairs}

    def open(self, read_ahead: int = urls.READ_BYTES) -> io.BufferedReader:
        """The file's bytes. What is read counts only once `verify` has passed."""
        if self.path == STANDARD_INPUT:
            return open_pipe(sys.stdin.fileno())
        if urls.is_url(self.path):
            return io.BufferedReader(urls.Download(self.path, self._diagnose), read_ahead)
        if self.size is None:
            return open_pipe(self._location)
        return io.BufferedReader(io.FileIO(self._location), START_BYTES)

    def arrow_source(self) -> "pa.NativeFile":
        """The file for pyarrow to read at any offset, unbuffered. It must not be a pipe."""
        import pyarrow as pa

        if urls.is_url(self.path):
            return pa.PythonFile(urls.Download(self.path, self._diagnose), mode="r")
        return pa.OSFile(self._location)

    def verify(self) -> None:
        """Raise unless the file is still as it was listed, and so was for every read until now."""
        if self.version:
            self._compare(versions.version_of(self._location))

    @contextlib.contextmanager
    def verified(self, on_success: bool = True) -> Iterator[None]:
        """Call `verify` after some reading, and after a failure, which a change would explain."""
        try:
            yield
        except Exception:
            self._diagnose()
            raise
        if on_success:
            self.verify()

    def fingerprint(self, size: int) -> str:
        """A digest of samples spread over the first `size` bytes; of them all, if they are few."""
        digest = hashlib.sha256(str(size).encode())
        with self.verified(), self.open(PROBE_BYTES) as file:
            if size <= PROBES * PROBE_BYTES:
                digest.update(file.read(size))
            else:
                for probe in range(PROBES):
                    file.seek((size - PROBE_BYTES) * probe // (PROBES - 1))
                    digest.update(file.read(PROBE_BYTES))
        return digest.hexdigest()[:32]

    @property
    def _location(self) -> str:
        return self.path if urls.is_url(self.path) else os.path.join(self.folder, self.path)

    def _diagnose(self) -> None:
        """`verify`, unless the store cannot say."""
        try:
            now = self.version and versions.version_of(self._location, is_early=True)
        except DataError:
            return
        self._compare(now)

    def _compare(self, now: versions.Version | None) -> None:
        if self.version is None or self.version.matches(now):
            return
        if now is None:
            problem = "it is gone"
        elif now.size != self.size:
            problem = f"it had {self.size:,} bytes and now has {now.size:,}"
        else:
            problem = "it was written again"
        raise DataError(
            f"{self.name} changed while it was being read ({problem}); "
            "run again once nothing is writing to it"
        )


def is_paths(source: object) -> bool:
    """Whether an input is a path, a URL or a `File`, or a list of them."""
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike | File) for item in items)


def find_files(source: Any) -> list[File]:
    """The files behind an input for which `is_paths` holds, in order."""
    files: list[File] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        try:
            files += [item] if isinstance(item, File) else _expand(urls.plain(item))
        except OSError as error:
            raise DataError(f"cannot read {error.filename or item}: {error.strerror}") from error
    # A shell expands `logs/*` to unfinished files too.
    return [file for file in files if not file.path.endswith(UNFINISHED)] or files


def find_file(path: str | os.PathLike[str]) -> File:
    """The one file that a path, a URL or a glob names."""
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
    files = (_in_store if urls.is_url(pattern) else _on_disk)(pattern)
    if not files:
        raise DataError(f"{pattern}: no data files match; check the path")
    return files


def _in_delta_table(folder: str) -> list[File]:
    from fastlogreg.io import delta

    live = delta.live_files(folder)
    if urls.is_url(folder):
        files = list(ordered_map(_stored, live, _request_threads(folder)))
    else:
        files = [file for path in live for file in _walk(path)]
    return [replace(file, table=entry) for file, entry in zip(files, live.values(), strict=True)]


def _request_threads(url: str) -> int:
    return 1 if urls.fsspec_of(urls.locate(url)[0]) else MAX_THREADS


def _on_disk(pattern: str) -> list[File]:
    if table_formats.is_delta(pattern):
        return _in_delta_table(pattern.rstrip("/"))
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        matches = [pattern]
    else:
        # A pattern that itself asks for such names, like `_part*`, gets them.
        hidden = _hidden_parts(pattern)
        found = glob.glob(pattern, recursive=True)
        matches = sorted((path for path in found if _hidden_parts(path) <= hidden), key=natural)
    files = list(dict.fromkeys(file for match in matches for file in _walk(match)))
    table_formats.refuse_on_disk(file.path for file in files if file.path != pattern)
    return files


def _in_store(url: str) -> list[File]:
    """The files that a URL names, from one listing of the last folder that has no wildcard."""
    parts = url.rstrip("/").split("/")
    fixed = next((at for at in range(3, len(parts)) if glob.has_magic(parts[at])), len(parts))
    if (status := urls.status(url)).is_file:
        return [_stored(url)]
    fixed = len(parts) if status.type.name == "Directory" else fixed
    folder, wanted = "/".join(parts[:fixed]), parts[fixed:]
    if not urls.is_folder(folder):
        raise DataError(f"cannot read {url}: there is no such file or bucket; check the path")
    if not wanted and table_formats.is_delta(folder):
        return _in_delta_table(folder)
    sizes = urls.files_under(folder)
    hidden = _hidden_parts("/".join(wanted))
    names = [name for name in sizes if _hidden_parts(name) <= hidden]
    if wanted:
        names = _matching(names, "/".join(wanted), url.endswith("/"))
    names.sort(key=lambda name: [natural(part) for part in name.split("/")])
    table_formats.refuse_in_store(folder, sizes, names)
    return list(ordered_map(_stored, (f"{folder}/{name}" for name in names), _request_threads(url)))


def _matching(names: list[str], pattern: str, only_folders: bool) -> list[str]:
    """The paths that a glob matches, and those in the folders that it matches."""
    from wcmatch.glob import DOTGLOB, FORCEUNIX, GLOBSTAR, globfilter

    pattern = pattern.replace("\\", "\\\\")
    patterns = [f"{pattern}/**/*"] if only_folders else [f"{pattern}/**/*", pattern]
    return globfilter(names, patterns, flags=GLOBSTAR | DOTGLOB | FORCEUNIX)


def _stored(url: str) -> File:
    if (version := urls.request(url, "read", versions.in_store, is_early=True)) is None:
        raise DataError(f"cannot read {url}: it was removed while it was being listed")
    return File(url, version.size, version=version)


def _walk(path: str) -> Iterator[File]:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path), key=natural):
            if not _hidden_parts(name):
                yield from _walk(os.path.join(path, name))
    elif stat.S_ISREG(status.st_mode):
        yield File(path, status.st_size, version=versions.on_disk(status))
    else:
        yield File(path, None)


def _parts(path: str) -> list[str]:
    return (path if urls.is_url(path) else path.replace(os.sep, "/")).split("/")


def _hidden_parts(path: str) -> int:
    """The number of a path's hidden parts, such as Spark's markers and unfinished files."""
    return sum(
        (part.startswith(("_", ".")) and "=" not in part) or part.endswith(UNFINISHED)
        for part in _parts(path)
    )


def natural(text: str) -> tuple[list[int | str], str]:
    """A sort key that puts `day=9` before `day=10`, so that a log is learned in time order."""
    runs = re.split(r"([0-9]{1,30})", text)
    return [int(run) if index % 2 else run for index, run in enumerate(runs)], text
