"""Outputs: files that appear whole or not at all, and never in the place of an input."""

import contextlib
import os
import shutil
import stat
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from fastlogreg.errors import DataError
from fastlogreg.runtime import uploads, urls, versions

Place = str | os.PathLike[str]
Identity = tuple[int, int, str] | str
IN_USE_SECONDS = 10.0  # how long to wait for a program that has the old file open


class Loaded(NamedTuple):
    """A file as it was when it was loaded, for `replacing` to compare with."""

    identity: Identity | None  # of its name, which outlasts the file
    version: versions.Version | None


def check_outputs(
    writes: Mapping[str, Place | int | None],
    reads: Mapping[str, Iterable[Place | None]],
    allowed: Collection[tuple[str, str]] = (),
) -> None:
    """Refuse, before the work, outputs that would fail or destroy an input or one another.

    The keys are roles, as a message names them: "the output", "an input". `writes` has all that
    is written or removed, by path or open descriptor, and "-" in `reads` is standard input.
    `allowed` has the pairs of roles that may be one file.
    """
    roles: dict[Identity, dict[str, str]] = {}

    def compare(role: str, place: Place | int, identity: Identity | None) -> None:
        for other, name in (roles.get(identity, {}) if identity else {}).items():
            if (role, other) not in allowed and (other, role) not in allowed:
                name = name or (urls.plain(place) if not isinstance(place, int) else "a file")
                raise DataError(f"{name} is both {role} and {other}; give {other} another path")

    written = {role: place for role, place in writes.items() if place is not None}
    for role, place in written.items():
        compare(role, place, identity := _identity(place))
        if identity:
            name = "" if isinstance(place, int) else urls.plain(place)
            roles.setdefault(identity, {})[role] = name
    for role, places in reads.items() if roles else ():
        for place in filter(None, places):
            compare(role, place, _identity(0 if place == "-" else place))
    for place in written.values():
        if not isinstance(place, int):
            _check_writable(urls.plain(place))


def standard_output() -> int | None:
    """Standard output's descriptor, for `check_outputs`; None if it is a stream in memory."""
    try:
        return sys.stdout.fileno()
    except (AttributeError, ValueError):
        return None


def same_file(first: Place, second: Place) -> bool:
    """Whether two paths or URLs lead to one file, which need not exist yet."""
    identity = _identity(first)
    return identity is not None and identity == _identity(second)


def as_loaded(path: Place) -> Loaded:
    """Note a file's version. Call it just before loading the file."""
    return Loaded(_name_identity(urls.plain(path)), versions.version_of(path))


@contextlib.contextmanager
def replacing(path: Place, loaded: Loaded | None = None) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, which takes that name once everything is safely written.

    If `path` is the file that was `loaded`, and has changed since, it is kept and this fails.
    """
    path = urls.plain(path)
    if loaded and loaded.identity != _name_identity(path):
        loaded = None
    try:
        if urls.is_url(path):
            with _uploading(path, loaded) as file:
                yield file
        elif _is_stream(path):
            with open(path, "wb") as file:
                yield file
        else:
            with _drafting(path, loaded) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error) from error


def _check_unchanged(path: Place, loaded: Loaded | None) -> None:
    """Refuse to go on if the file at `path` is no longer the one that was loaded from there."""
    if loaded and versions.version_of(path) not in (loaded.version, None):
        raise DataError(
            f"{urls.plain(path)} changed since it was loaded, so nothing was saved; "
            "another job wrote it, and this one must run again"
        )


def remove(path: Place) -> None:
    """Remove a file, if it is there."""
    if urls.is_url(path := urls.plain(path)):
        return uploads.remove(path)
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    except OSError as error:
        raise DataError(f"cannot remove {path}: {error.strerror}") from error


def _identity(place: Place | int) -> Identity | None:
    """What all the names of one file share. Pipes and devices have none: they hold nothing."""
    if not isinstance(place, int):
        place = urls.plain(place)
        if urls.is_url(place) and urls.is_url(place := urls.canonical(place)):
            return place
    try:
        status = os.stat(place)
    except OSError:
        status = None
    if status and not stat.S_ISREG(status.st_mode):
        return None
    if status and status.st_ino:  # some of Windows' network drives number every file 0
        return status.st_dev, status.st_ino, ""
    return None if isinstance(place, int) else _name_identity(place)


def _name_identity(path: str) -> Identity:
    """The folder and the name that a path leads to, whether or not a file is there."""
    if urls.is_url(path) and urls.is_url(path := urls.canonical(path)):
        return path
    folder, name = os.path.split(path := os.path.normcase(os.path.realpath(path)))
    try:
        status = os.stat(folder)
    except OSError:
        return path
    return (status.st_dev, status.st_ino, name) if status.st_ino else path


def _check_writable(path: str) -> None:
    if path.endswith(("/", os.sep)) or urls.is_folder(path):
        raise DataError(f"cannot write {path}: it is a folder; name a file in it")
    if urls.is_url(path):
        uploads.check_writable(path)
    elif not _is_stream(path):
        try:
            open(draft := uploads.draft_of(os.path.realpath(path)), "xb").close()
            os.unlink(draft)
        except OSError as error:
            raise _unwritable(path, error) from error


@contextlib.contextmanager
def _drafting(path: str, loaded: Loaded | None) -> Iterator[BinaryIO]:
    target = os.path.realpath(path)
    draft = uploads.draft_of(target)
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        deadline = time.monotonic() + IN_USE_SECONDS
        with _locked(target):
            while True:
                _check_unchanged(path, loaded)
                try:
                    os.replace(draft, target)
                    break
                except PermissionError:  # Windows replaces no file that is open
                    if sys.platform != "win32" or time.monotonic() > deadline:
                        raise
                time.sleep(0.05)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


@contextlib.contextmanager
def _locked(target: str) -> Iterator[None]:
    """Keep other writers of a file waiting, where the file system has locks.

    The lock is on a file of its own, since the caller may hold one on the target or its folder.
    """
    folder, name = os.path.split(target)
    path = os.path.join(folder, f".{name[:50]}.lock.tmp")
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            while sys.platform != "win32":
                import fcntl

                file = stack.enter_context(open(path, "ab"))
                fcntl.flock(file, fcntl.LOCK_EX)
                if _identity(file.fileno()) == _identity(path):  # or its last holder removed it
                    break
                file.close()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)


@contextlib.contextmanager
def _uploading(url: str, loaded: Loaded | None) -> Iterator[BinaryIO]:
    import tempfile

    try:
        with tempfile.TemporaryFile() as file:
            yield file
            uploads.upload(file, url, lambda: _check_unchanged(url, loaded))
    except OSError as error:
        raise _unwritable(f"{url} by way of {tempfile.gettempdir()}", error) from error


def _is_stream(path: Place) -> bool:
    """Whether this is a device or a pipe, such as /dev/null, which must never be replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _unwritable(path: Place, error: OSError) -> DataError:
    return DataError(f"cannot write {path}: {error.strerror or error}")
