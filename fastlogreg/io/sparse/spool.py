"""Copies of pipes, for the text that must be read twice."""

import codecs
import io
import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

from fastlogreg.io.failures import reading
from fastlogreg.io.lines import LineReader
from fastlogreg.io.paths import File
from fastlogreg.io.pipes import START_BYTES
from fastlogreg.io.table import Table
from fastlogreg.runtime.temp_files import keeping


@dataclass(frozen=True, kw_only=True)
class SpooledPipe(File):
    """A pipe's text, under the pipe's name. The copy has no path, so it cannot be left behind."""

    descriptor: int  # which one reader at a time may use

    def open(self, read_ahead: int = 0) -> io.BufferedReader:
        os.lseek(self.descriptor, 0, os.SEEK_SET)
        return io.BufferedReader(io.FileIO(os.dup(self.descriptor)), START_BYTES)


def rereadable(table: Table) -> Table:
    """A table of lines that `can_reopen`: itself, or else one over copies of its pipes."""
    if table.can_reopen:
        return table
    run, files = table.request.run, []
    with table:
        for reader, file, _ in itertools.chain([table.first], table.parts):
            assert isinstance(reader, LineReader)
            texts = _texts(reader)
            if run.encoding != "utf-8":  # so that the copy reads as the other files do
                texts = codecs.iterencode(codecs.iterdecode(texts, "utf-8"), run.encoding)
            files.append(_spooled(file, texts, run.temp_dir) if file.size is None else file)
    return Table(files, table.request.anew())


def _texts(reader: LineReader) -> Iterator[bytes]:
    with reading(reader.name):
        for block in reader.blocks():
            block.set_line_count()
            yield block.text[: block.size]


def _spooled(file: File, texts: Iterator[bytes], folder: str | None) -> SpooledPipe:
    with keeping(f"a copy of {file.name}", folder), tempfile.TemporaryFile(dir=folder) as copy:
        copy.writelines(texts)
        spooled = SpooledPipe(file.path, copy.tell(), descriptor=os.dup(copy.fileno()))
        weakref.finalize(spooled, os.close, spooled.descriptor)
    return spooled
