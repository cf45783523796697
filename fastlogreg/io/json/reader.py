"""The reader of JSON lines, which have no header: any line may bring a new key."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa

from fastlogreg.errors import DataError
from fastlogreg.io.chunk import ChunkTask, RowError, rows_per_chunk
from fastlogreg.io.headers import Header, fold
from fastlogreg.io.json.blocks import JsonBlock, JsonContext, JsonPlan, outline_of
from fastlogreg.io.json.columns import json_column
from fastlogreg.io.json.outline import GOOD, NEWLINE
from fastlogreg.io.keys import BLANK, KeyColumns, KeyTree
from fastlogreg.io.lines import LineBlock, LineReader, count_lines
from fastlogreg.io.paths import File, Span
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.splits import Segment
from fastlogreg.io.streams import Contents
from fastlogreg.runtime.temp_files import keeping
from fastlogreg.runtime.threads import ordered_map, usable_threads

SAMPLE_BYTES = 1 << 14
CODEC = "zstd"  # of the copy of a pipe
DOCUMENTS = {
    rb"\s*\[\s*[{\]]": "one JSON array, not JSON lines; convert it, as with jq -c '.[]'",
    rb'\s*\{\s*\n\s*"': "JSON over several lines, not JSON lines; convert it, as with jq -c .",
}


class JsonReader(LineReader):
    """Reads a JSON object from each line. Its `names` are of the first lines until `use_keys`."""

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        for pattern, what in DOCUMENTS.items():
            if re.match(pattern, self.start[len(self.preamble) :]):
                raise DataError(f"this is {what}")
        self.skips = request.skips
        self.has_text = bool(self.start[len(self.preamble) :].strip()) or bool(self.stream.peek(1))
        self.closing = contextlib.ExitStack()
        if file.keys:
            self.use_keys(file.keys)
        else:
            sample = self.sample(SAMPLE_BYTES) or b"\n"
            self.use_keys(_keys_of(LineBlock(self.name, [], sample, len(sample), None), self.skips))
            self.has_all_names = False

    @property
    def is_empty(self) -> bool:
        return not self.has_text

    def include(self, names: Sequence[str]) -> None:
        header = Header(self.name, self.names, self.groups)
        self.names += {fold(name): name for name in names if name not in header}.values()

    def use_keys(self, keys: KeyTree) -> None:
        self.keys, self.has_all_names = KeyColumns(keys, self.request.asked), True
        self.names, self.groups = list(self.keys.names), self.keys.groups

    def find_keys(self) -> KeyTree:
        if self.file.size is not None:
            return self._read_keys(None)
        folder = self.request.run.temp_dir
        with keeping("the piped JSON", folder):
            copy = self.closing.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        keys = self._read_keys(copy)
        copy.seek(0)
        self.stream, self.start, self.preamble = pa.input_stream(copy, CODEC), b"", b""
        return keys

    def column_type(self, position: int) -> pa.DataType:
        return json_column(self.keys, self.name_at(position)).type

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        names = list(map(self.name_at, positions))
        plan = JsonPlan.of(self.keys, names) if self.has_all_names else None
        context = JsonContext(names, self.request.asked, self.skips, plan)
        # The two parts of a span must agree on its chunks, even if they want other columns.
        rows = rows_per_chunk(len(self.keys.names if self.file.chunks != (0, None) else names))
        line_counts = [self.file.span.before if self.file.span else 0]
        for block in self.blocks():
            for text, size in _parts(block, rows):
                part = LineBlock(self.name, line_counts, text, size, block.progress)
                yield JsonBlock(context, part)

    def segments(self, start: int, stop: int, size: int) -> list[Segment]:
        """The segments, of which the first has the keys of all. Bad lines are reported later."""
        self.skips = True
        if not self.is_plain:
            keys = None if start else self.find_keys()
            return [Segment(None, keys.objects, keys=keys)] if keys else []
        segments, keys = super().segments(start, stop, size), KeyTree()
        if bounds := [each.bounds for each in segments if each.bounds and not each.is_header]:
            self.file = replace(self.file, span=Span(bounds[0][0], bounds[-1][1], 0))
            with contextlib.suppress(RowError):  # a row that is too long, on an unknown line
                keys = self.find_keys()
        return [first._replace(keys=keys) for first in segments[:1]] + segments[1:]

    def close(self) -> None:
        self.closing.close()
        super().close()

    def _read_keys(self, copy: IO[bytes] | None) -> KeyTree:
        """The keys of all the lines, which go compressed to `copy` if there is one."""

        def work(block: LineBlock) -> tuple[KeyTree, bytes]:
            packed = pa.Codec(CODEC, 1).compress(block.data, asbytes=True) if copy else b""
            return _keys_of(block, self.skips), packed

        keys, run = KeyTree(), self.request.run
        parts = ordered_map(work, self.blocks(), usable_threads(run.n_jobs))
        with contextlib.closing(parts):
            for found, packed in parts:
                keys.merge(found)
                keys.check_width(self.name)
                if copy:
                    with keeping("the piped JSON", run.temp_dir):
                        copy.write(packed)
                        copy.flush()
        return keys


def _keys_of(block: LineBlock, skip: bool) -> KeyTree:
    text, outline = outline_of(block, skip)
    if text is not block.text or (outline.grades != GOOD).any():
        outline.keys.kinds |= BLANK
    return outline.keys


def _parts(block: LineBlock, rows: int) -> Iterator[tuple[bytes, int]]:
    """A block's text and size, in parts of at most so many lines, as each gets every column."""
    if count_lines(block.data) <= rows:
        yield block.text, block.size
        return
    ends = np.flatnonzero(block.data == NEWLINE) + 1
    for start, stop in itertools.pairwise([0, *ends[rows - 1 : -1 : rows], block.size]):
        yield block.text[start:stop], stop - start
