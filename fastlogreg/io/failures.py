"""Turning what a reader raises into an error that names the input."""

import contextlib
from collections.abc import Iterator

from fastlogreg.errors import DataError, FastlogregError
from fastlogreg.io.chunk import RowError


@contextlib.contextmanager
def reading(name: str, placed: bool = True) -> Iterator[None]:
    """Name the input in whatever its reader raises. Each codec has error classes of its own."""
    try:
        yield
    except (RowError, MemoryError):
        raise
    except FastlogregError as error:
        if placed:
            raise
        raise DataError(f"{name}: {error}") from None
    except UnicodeError as error:
        raise DataError(f"{name}: the text does not match --encoding ({error})") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"cannot read {name}: {error.strerror}") from error
        cause = " ".join(str(error).split())
        raise DataError(f"{name} is cut off or damaged ({cause}); fetch it again") from error
