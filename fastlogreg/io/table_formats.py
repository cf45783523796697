"""Recognizing Delta, Hudi and Iceberg tables, whose folders also keep replaced files."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from fastlogreg.errors import DataError
from fastlogreg.runtime import urls

DELTA_LOG = "_delta_log"
EXPORT = "export it as plain Parquet, or name each of its current files"
# The folder that marks a table, the name of some file in it, and what to do.
MARKERS = {
    "a Delta Lake": (DELTA_LOG, "", "name just that folder, to read its live files"),
    "a Hudi": (".hoodie", "", EXPORT),
    "an Iceberg": ("metadata", r"v?[0-9]+\b.*\.metadata\.json", EXPORT),
}


def is_delta(folder: str) -> bool:
    """Whether a folder on disk or in a store is a Delta Lake table."""
    return urls.is_folder(f"{folder}/{DELTA_LOG}")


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
    """Raise if a `chosen` file is in a table's folder. It and those `listed` are under `url`."""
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
    for kind, (marker, pattern, fix) in MARKERS.items():
        names = names_in(f"{folder}/{marker}")
        if names is not None and (not pattern or any(re.match(pattern, each) for each in names)):
            raise DataError(
                f"{folder} is {kind} table, which keeps replaced and deleted rows in its folder; "
                + fix
            )
