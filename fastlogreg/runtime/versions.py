"""File versions: what tells a file from one that has since been written under its name."""

import contextlib
import os
import platform
from typing import TYPE_CHECKING, NamedTuple

from fastlogreg.runtime import urls

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem


class Version(NamedTuple):
    """The state of a file's contents. Any write gives the file another."""

    size: int
    tag: str  # the ETag, or else the time of the last write
    inode: int = 0
    host: str = ""  # that saw the inode, since two mounts of one disk may number it differently

    def matches(self, other: "Version | None") -> bool:
        """Whether the two are one version, as seen from this machine or another."""
        if other is None or (self.size, self.tag) != (other.size, other.tag):
            return False
        return self.inode == other.inode or self.host != other.host


def on_disk(status: os.stat_result) -> Version:
    """The version of a local file."""
    return Version(status.st_size, str(status.st_mtime_ns), status.st_ino, platform.node())


def in_store(system: "FileSystem", path: str) -> Version | None:
    """The version of a file in a store, or None if it is not there."""
    try:
        if (inner := urls.fsspec_of(system)) is not None:
            inner.invalidate_cache(path)
            modified = None
            with contextlib.suppress(NotImplementedError):
                modified = inner.modified(path)
            return Version(inner.size(path), str(modified))
        with system.open_input_file(path) as file:
            # A listing gives times to the second, and no ETag.
            tag = file.metadata().get("ETag") or system.get_file_info(path).mtime_ns
            return Version(file.size(), str(tag))
    except FileNotFoundError:
        return None


def version_of(path: str | os.PathLike[str], is_early: bool = False) -> Version | None:
    """The version that a path or a URL has now, or None if nothing is there."""
    if urls.is_url(path := urls.plain(path)):
        return urls.request(path, "read", in_store, is_early)
    try:
        return on_disk(os.stat(path))
    except OSError:
        return None
