"""From what a user names (files, globs, folders, `-`) to the files behind it, in a fixed order."""

import glob
import hashlib
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from fastlogreg.errors import DataError

STANDARD_INPUT = "-"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PROBE_BYTES = 1 << 14
PROBES = 16


@dataclass(frozen=True)
class File:
    path: str
    size: int | None  # a pipe has none

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @property
    def partitions(self) -> dict[str, str]:
        """The keys and values in folder names such as `day=7`."""
        pairs = (part.split("=", 1) for part in self.path.split(os.sep)[:-1] if "=" in part[1:])
        return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, value in pairs}

    def open(self) -> io.BufferedReader:
        if self.path == STANDARD_INPUT:
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return open(self.path, "rb")

    def fingerprint(self, size: int) -> str:
        """A digest of samples spread over the first `size` bytes; of them all, if they are few."""
        digest = hashlib.sha256(str(size).encode())
        last = max(size - PROBE_BYTES, 0)
        with self.open() as file:
            for start in sorted({last * probe // (PROBES - 1) for probe in range(PROBES)}):
                file.seek(start)
                digest.update(file.read(min(PROBE_BYTES, size)))
        return digest.hexdigest()[:32]


def is_paths(source: Any) -> bool:
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike | File) for item in items)


def find_files(source: Any) -> list[File]:
    files: list[File] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        try:
            files += [item] if isinstance(item, File) else _expand(os.fspath(item))
        except OSError as error:
            raise DataError(f"cannot read {error.filename or item}: {error.strerror}") from error
    return files


def find_file(path: Any) -> File:
    if os.path.isdir(path):
        raise DataError(f"{path} is a folder; name one file")
    first, *others = find_files(path)
    if others:
        raise DataError(f"{path} matches several files; name one")
    return first


def _expand(pattern: str) -> list[File]:
    if pattern == STANDARD_INPUT:
        return [File(pattern, None)]
    pattern = os.path.expanduser(pattern)
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        matches = [pattern]
    else:
        # A pattern that itself asks for such names, like `_part*`, gets them.
        hidden = _hidden_parts(pattern)
        found = glob.glob(pattern, recursive=True)
        matches = sorted((path for path in found if _hidden_parts(path) <= hidden), key=natural)
    files = list(dict.fromkeys(file for match in matches for file in _walk(match)))
    if not files:
        raise DataError(f"{pattern}: no data files match; check the path")
    return files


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
    pieces = re.split(r"([0-9]{1,30})", text)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], text
