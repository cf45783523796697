"""The formats that can be read, and which one an input has."""

import codecs
import contextlib
import pkgutil
import re
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

from fastlogreg.errors import DataError
from fastlogreg.io import frames
from fastlogreg.io.arrow import streams
from fastlogreg.io.failures import reading
from fastlogreg.io.paths import File, is_paths
from fastlogreg.io.reader import FileReader, Reader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.signatures import is_json, refuse_other_formats
from fastlogreg.io.sparse.signatures import is_libffm, is_libsvm, is_vw
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import Contents
from fastlogreg.options import RunOptions


class FileFormat(NamedTuple):
    """How to recognize a format, and where its reader is, which is imported only if needed."""

    title: str  # for messages
    reader: str  # a `FileReader`, as module:class
    # Gets the first 32 KB or so, decompressed. Text is in UTF-8, without a byte order mark.
    recognizes: Callable[[bytes, RunOptions], object]
    is_text: bool = True


def starts_with(pattern: bytes) -> Callable[[bytes, RunOptions], object]:
    """A `FileFormat.recognizes` for files that start with a regular expression."""
    return lambda start, _: re.match(pattern, start, re.DOTALL)


# By their names in `--format`. A file goes to the first that recognizes it.
FILE_FORMATS = {
    "parquet": FileFormat(
        "Parquet",
        "fastlogreg.io.parquet.reader:ParquetReader",
        starts_with(rb"PAR1(?![ -~\t]*[\r\n])"),  # which is no header of a table of text
        is_text=False,
    ),
    "arrow": FileFormat(
        "Arrow IPC",
        "fastlogreg.io.arrow.ipc:IpcReader",
        starts_with(rb"ARROW1\0\0|\xff{4}...\0"),
        is_text=False,
    ),
    "orc": FileFormat(
        "ORC",
        "fastlogreg.io.arrow.orc:OrcReader",
        starts_with(rb"ORC.*?[\0\x02-\x08]"),  # which text does not have
        is_text=False,
    ),
    "jsonl": FileFormat("JSON lines", "fastlogreg.io.json.reader:JsonReader", is_json),
    "vw": FileFormat("Vowpal Wabbit's text", "fastlogreg.io.sparse.wabbit:WabbitReader", is_vw),
    "libffm": FileFormat("libffm", "fastlogreg.io.sparse.numbered:LibffmReader", is_libffm),
    "libsvm": FileFormat("LIBSVM", "fastlogreg.io.sparse.numbered:LibsvmReader", is_libsvm),
    "csv": FileFormat("delimited text", "fastlogreg.io.csv.reader:CsvReader", starts_with(b"")),
}
MEMORY_FORMATS: dict[Callable[[object], bool], Callable[[Any, ReadRequest], Reader]] = {
    frames.is_frame: frames.frame_reader,
    frames.is_records: frames.records_reader,
    streams.is_dataset: streams.DatasetReader,
    streams.is_lazy_frame: streams.LazyFrameReader,
    streams.is_stream: streams.StreamReader,
}


def is_table(source: object) -> bool:
    """Whether some reader takes this input: paths, a data frame, dicts or an Arrow stream."""
    return is_paths(source) or any(accepts(source) for accepts in MEMORY_FORMATS)


def can_read_again(source: object) -> bool:
    """Whether a table that is not files gives its rows each time that it is opened."""
    return isinstance(source, Sized) or streams.is_dataset(source) or streams.is_lazy_frame(source)


def open_memory(source: object, request: ReadRequest) -> Reader:
    """The reader of a table that is not files."""
    make = next(make for accepts, make in MEMORY_FORMATS.items() if accepts(source))
    return make(source, request)


def open_file(file: File, request: ReadRequest) -> FileReader:
    """The reader of a file, chosen by `--format` or by its first bytes."""
    with (
        file.verified(on_success=False),
        reading(file.name, placed=False),
        contextlib.ExitStack() as on_failure,
    ):
        raw = on_failure.enter_context(file.open())
        chosen, contents = _identify(Contents.of(raw), request.run)
        reader = pkgutil.resolve_name(chosen.reader)(file, contents, request)
        on_failure.pop_all()
        return reader


def _identify(contents: Contents, run: RunOptions) -> tuple[FileFormat, Contents]:
    """A file's format, and the contents that its reader takes."""

    def recognized(start: bytes, is_text: bool) -> FileFormat | None:
        formats = (each for each in FILE_FORMATS.values() if each.is_text == is_text)
        return next((each for each in formats if each.recognizes(start, run)), None)

    if not contents.start:  # an empty file is passed over, whatever the others are
        return FILE_FORMATS["csv"], contents
    named = FILE_FORMATS[run.format] if run.format else None
    if binary := recognized(contents.start, is_text=False):
        if named not in (None, binary):
            raise DataError(f"this is {binary.title}; leave out --format {run.format}")
        return binary, contents
    refuse_other_formats(contents.start)
    if named and not named.is_text:
        raise DataError(f"this is not {named.title}; leave out --format {run.format}")
    contents = contents.as_utf8(run.encoding)
    chosen = named or recognized(contents.start.removeprefix(codecs.BOM_UTF8), is_text=True)
    assert chosen is not None
    return chosen, contents


def find_segments(
    file: File, request: ReadRequest, start: int, stop: int, size: int
) -> list[Segment]:
    """Open a file and ask its reader where a range of its bytes may be cut."""
    with (
        contextlib.closing(open_file(file, request)) as reader,
        file.verified(),
        reading(file.name),
    ):
        return [] if reader.is_empty else reader.segments(start, stop, size)
