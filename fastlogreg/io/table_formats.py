"""Recognizing Delta, Hudi and Iceberg tables, whose folders keep dead files beside live ones."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from fastlogreg.errors import DataError
from fastlogreg.runtime import urls

# The folder that marks a table, and the name of some file in it.
MARKERS = {
    "a Delta Lake": ("_delta_log", ""),
    "a Hudi": (".hoodie", ""),
    "an Iceberg": ("metadata", r"v?[0-9]+\b.*\.metadata\.json"),
}


def refuse_on_disk(files: Iterable[str]) -> None:
    """Raise if any of these files is in a table's folder."""

    def names_in(folder: str) -> list[str] | None:
        try:
            return os.listdir(folder)
        except OSError:
            return None

    folders = [Path(os.path.realpath(each)) for each in {*map(os.path.dirname, files)}]
    for folder in sorted({above for each in folders for above in (each, *each.parents)}):
        _refuse(str(folder), names_in)


def refuse_in_store(url: str, listed: Iterable[str], chosen: Collection[str]) -> None:
    """The same for files `chosen` among those `listed`, by their paths from the folder `url`."""
    contents: dict[str, list[str]] = {}
    for path in map(PurePosixPath, listed):
        for folder in path.parents:
            contents.setdefault(f"{url}/{folder}", []).append(path.name)
    for folder in sorted({each for name in chosen for each in PurePosixPath(name).parents}):
        _refuse(f"{url}/{folder}".removesuffix("/."), contents.get)

    def names_in(folder: str) -> list[str] | None:
        from pyarrow import fs

        try:
            system, path = urls.locate(folder)
            found = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        except Exception:  # credentials often reach only one prefix
            return None
        return [each.base_name for each in found] or None

    parts = url.split("/")
    for depth in range(3, len(parts)):
        _refuse("/".join(parts[:depth]), names_in)


def _refuse(folder: str, names_in: Callable[[str], list[str] | None]) -> None:
    for kind, (marker, pattern) in MARKERS.items():
        names = names_in(f"{folder}/{marker}")
        if names is not None and (not pattern or any(re.match(pattern, each) for each in names)):
            raise DataError(
                f"{folder} is {kind} table, which keeps replaced and deleted rows in its folder; "
                "export it as plain Parquet, or name each of its current files"
            )
