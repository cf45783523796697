import contextlib
import gzip
import io
import pickle
import sqlite3
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from fastlogreg.errors import DataError

TABLE = pa.table({"site": ["a", "b"], "click": [0, 1]})


def tar(file, form=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


def workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("[Content_Types].xml", "")
        archive.writestr("xl/workbook.xml", "")


def database(file):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (a)")
        file.write(connection.serialize())


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("kind", "write"),
    [
        ("tar", tar),
        ("tar", lambda file: tar(file, tarfile.GNU_FORMAT)),
        ("Feather", lambda file: file.write(b"FEA1\0\0\0\0")),
        ("SQLite", database),
        ("NumPy", lambda file: np.save(file, np.ones(3))),
        ("pickle", lambda file: pickle.dump([1], file)),
    ],
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(read, kind, write, pack):
    with pytest.raises(DataError, match=rf"log\.csv: this is .*{kind}"):
        read(pack(written(write)))


def test_what_is_inside_a_compressed_file_is_named(read):
    for kind, data in [
        ("Excel workbook", written(workbook)),
        ("Parquet inside", gzip.compress(written(lambda f: parquet.write_table(TABLE, f)))),
        ("compressed twice", gzip.compress(gzip.compress(b"a,b\n"))),
    ]:
        with pytest.raises(DataError, match=kind):
            read(data)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["ORC", "ORCID", "PARENT", "FEA1", "SEQ", "X", "ARROW1"])
def test_text_that_starts_like_a_signature_is_read(read, name, encoding):
    assert read(f"{name},n\nü,1\n".encode(encoding), encoding=encoding)[1:] == [["ü", "1"]]
