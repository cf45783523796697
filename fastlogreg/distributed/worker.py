"""The worker's side of a Dask cluster: what runs around every task."""

from collections.abc import Callable
from typing import Any

import fastlogreg
from fastlogreg.errors import DataError, FastlogregError, MissingColumnError
from fastlogreg.runtime.memory import reuse_buffers


def check_version(who: str, theirs: str | None, ours: str) -> None:
    """Refuse a process whose fastlogreg is not the client's."""
    if theirs != ours:
        installed = f"fastlogreg {theirs}" if theirs else "no fastlogreg"
        raise FastlogregError(
            f"{who} has {installed}, but this client has {ours}; "
            "install the same version everywhere"
        )


def perform(version: str, task: Callable[..., Any], given: dict[str, Any], *results: Any) -> Any:
    """Run a task on the results of its futures and on its given arguments."""
    check_version("a worker", fastlogreg.__version__, version)  # it may have joined late
    reuse_buffers()  # Dask sets a trim threshold of 64 KB
    try:
        return task(*results, **given)
    except MissingColumnError as error:
        light: DataError = MissingColumnError(str(error), error.column)
    except DataError as error:  # a row's error holds its chunk, which must not travel
        light = DataError(str(error))
    raise light
