import contextlib
import itertools
from dataclasses import replace
from unittest import mock

import pytest

from fastlogreg.io import arrays, lines
from fastlogreg.io.csv import reader as csv_reader
from fastlogreg.io.formats import find_segments
from fastlogreg.io.keys import KeyTree
from fastlogreg.io.paths import find_files
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.scan import TableScan
from fastlogreg.io.splits import splits_of
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions
from fastlogreg.runtime.reporter import Reporter


@pytest.fixture(scope="session")
def blocks_of():
    """Within this context, text files are read in blocks of about so many bytes.

    Their sample is short too, so that small files have rows beyond it.
    """

    @contextlib.contextmanager
    def patch(size):
        with contextlib.ExitStack() as patches:
            if size is not None:
                short = mock.patch.multiple(lines, BLOCK_BYTES=size, SNIFFED_BYTES=256)
                patches.enter_context(short)
                patches.enter_context(
                    mock.patch.multiple(csv_reader, BLOCK_BYTES=size, SNIFFED_LINES=30)
                )
            yield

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
            table.find_all_columns()
            parts = TableScan(table, Reporter()).map(cells, table.chunk_tasks(table.header.names))
            return [table.header.names, *(row for _, part in parts for row in part)]

    return rows


@pytest.fixture(scope="session")
def read_every_way(tmp_path_factory, read, blocks_of):
    """As `read`, having checked that blocks, threads and a cluster's splits change nothing."""
    path = tmp_path_factory.mktemp("ways") / "log.csv"

    def in_splits(size, expected, options):
        [file], request = find_files(path), ReadRequest(RunOptions.of(options), expected)
        bounds = itertools.pairwise([*range(0, file.size, 8 * size), file.size])
        with blocks_of(size):
            segments = [
                each for ends in bounds for each in find_segments(file, request, *ends, size)
            ]
        keys = KeyTree()
        for segment in segments:
            keys.merge(segment.keys or KeyTree())
        file = replace(file, keys=keys if keys.children else None)
        parts = [
            read([split.file], size, expected, **options) for split in splits_of(file, segments)
        ]
        return [parts[0][0], *(row for part in parts for row in part[1:])]

    def rows(data, expected=(), whole=True, **options):
        """`whole` also tries a sample of the usual length, which may see more of a small file."""
        path.write_bytes(data)
        found = read(path, 1 << 20, expected, **options)
        assert not whole or read(path, None, expected, **options) == found
        assert read(path, 23, expected, n_jobs=3, **options) == found
        assert in_splits(150, expected, options) == found
        return found

    return rows


@pytest.fixture(scope="session")
def columns_in(tmp_path_factory, blocks_of):
    """The Python values of some columns by name: all, as training finds them, or those `wanted`.

    Wanted columns are read as a model's are, from a table that has not been read to its end.
    """
    path = tmp_path_factory.mktemp("columns") / "log"

    def columns(source, wanted=None, block=None, named=(), **options):
        if isinstance(source, bytes):
            path.write_bytes(source)
            source = path
        with blocks_of(block):
            table = Table(source, ReadRequest(RunOptions.of(options), wanted or (), named=named))
            if wanted is None:
                table.find_all_columns()
            names = wanted or table.header.names
            found = {name: [] for name in names}
            for task in table.chunk_tasks(names):
                chunk = task()
                for index, name in enumerate(names):
                    chunk.column(index).validate(full=True)
                    found[name] += chunk.column(index).to_pylist()
        return found

    return columns
