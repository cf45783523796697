import contextlib
from unittest import mock

import pytest

from fastlogreg.jobs.walking import Walk
from fastlogreg.options import Run
from fastlogreg.sources import arrays, delimited
from fastlogreg.sources.request import Request
from fastlogreg.sources.table import Table
from fastlogreg.system.voice import Voice


@pytest.fixture(scope="session")
def blocks_of():
    """Within this context, delimited files are read in blocks of about so many bytes."""

    def patch(size):
        if size is None:
            return contextlib.nullcontext()
        return mock.patch.multiple(delimited, BLOCK_BYTES=size, SNIFFED_BYTES=max(size, 256))

    return patch


@pytest.fixture(scope="session")
def read(tmp_path_factory, blocks_of):
    """The names, then the rows, that the readers find in some bytes or in any other source."""
    path = tmp_path_factory.mktemp("read") / "log.csv"

    def cells(chunk):
        columns = (arrays.as_text(chunk.column(index)) for index in range(len(chunk.cells)))
        return [
            list(map(bytes.decode, row)) for row in zip(*map(arrays.to_bytes, columns), strict=True)
        ]

    def rows(source, block=None, expected=(), **options):
        if isinstance(source, bytes):
            path.write_bytes(source)
            source = path
        with blocks_of(block):
            table = Table(source, Request(Run.of(options), expected))
            parts = Walk(table, Voice()).map(cells, table.pieces(table.header.names))
            return [table.header.names, *(row for _, part in parts for row in part)]

    return rows
