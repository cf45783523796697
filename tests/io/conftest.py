import contextlib
from unittest import mock

import pytest

from fastlogreg.io import arrays
from fastlogreg.io.csv import reader as csv_reader
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.scan import TableScan
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter


@pytest.fixture(scope="session")
def blocks_of():
    """Within this context, delimited files are read in blocks of about so many bytes."""

    def patch(size):
        if size is None:
            return contextlib.nullcontext()
        return mock.patch.multiple(csv_reader, BLOCK_BYTES=size, SNIFFED_BYTES=max(size, 256))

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
            table = Table(source, ReadRequest(RunOptions.of(options), expected))
            parts = TableScan(table, Reporter()).map(cells, table.chunk_tasks(table.header.names))
            return [table.header.names, *(row for _, part in parts for row in part)]

    return rows
