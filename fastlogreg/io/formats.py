"""The formats that can be read, and which one an input has."""

import contextlib
from collections.abc import Callable
from typing import Any

from fastlogreg.io import frames
from fastlogreg.io.csv.reader import CsvReader
from fastlogreg.io.failures import reading
from fastlogreg.io.parquet.reader import ParquetReader
from fastlogreg.io.paths import File, is_paths
from fastlogreg.io.reader import FileReader, Reader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment

# A file goes to the first reader that recognizes it.
FILE_FORMATS: list[type[FileReader]] = [ParquetReader, CsvReader]
MEMORY_FORMATS: dict[Callable[[object], bool], Callable[[Any], Reader]] = {
    frames.is_frame: frames.frame_reader,
    frames.is_records: frames.records_reader,
    lambda source: hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"): (
        frames.StreamReader
    ),
}


def is_table(source: object) -> bool:
    """Whether some reader takes this input: paths, a data frame, dicts or an Arrow stream."""
    return is_paths(source) or any(accepts(source) for accepts in MEMORY_FORMATS)


def open_memory(source: object) -> Reader:
    """The reader of a table that is in memory."""
    return next(make for accepts, make in MEMORY_FORMATS.items() if accepts(source))(source)


def open_file(file: File, request: ReadRequest) -> FileReader:
    """The reader of a file, chosen by its first bytes."""
    with (
        file.verified(on_success=False),
        reading(file.name, placed=False),
        contextlib.ExitStack() as on_failure,
    ):
        raw = on_failure.enter_context(file.open())
        start = raw.peek(4)
        reader = next(each for each in FILE_FORMATS if each.recognizes(start))(file, raw, request)
        on_failure.pop_all()
        return reader


def find_segments(
    file: File, request: ReadRequest, start: int, stop: int, size: int
) -> list[Segment]:
    """Open a file and ask its reader where a range of its bytes may be cut."""
    with (
        contextlib.closing(open_file(file, request)) as reader,
        file.verified(),
        reading(file.name),
    ):
        return reader.segments(start, stop, size) if reader.names else []
