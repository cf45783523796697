import functools
import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastlogreg
from fastlogreg.errors import DataError
from fastlogreg.io import formats
from fastlogreg.io.chunk import Chunk, numbered
from fastlogreg.io.reader import FileReader


class ArrowReader(FileReader):
    """A format that the package does not know: Arrow's IPC files."""

    def __init__(self, file, contents, request):
        super().__init__(file, contents, request)
        self.batches = pa.ipc.open_file(file.arrow_source())
        self.names = self.batches.schema.names

    def chunk_tasks(self, positions):
        start = 0
        for batch in map(self.batches.get_batch, range(self.batches.num_record_batches)):
            cells = [batch.column(position) for position in positions]
            yield functools.partial(Chunk, len(batch), cells, numbered(self.name, start))
            start += len(batch)


@pytest.fixture(params=["here", "on a cluster"])
def scheduler(request):
    if request.param == "here":
        yield None
        return
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(  # threads of this process, so that they see the new format
            processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None,
            host="127.0.0.1", protocol="tcp://", silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


def test_a_new_format_is_one_class_and_one_line(scheduler, clicks, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "ArrowReader", ArrowReader, raising=False)
    reader, signature = f"{formats.__name__}:ArrowReader", formats.starts_with(b"ARROW1")
    monkeypatch.setitem(
        formats.FILE_FORMATS, "ipc", formats.FileFormat("", reader, signature, False)
    )
    rows = clicks(3000)
    (log := tmp_path / "log").mkdir()
    for part in range(3):
        table = pa.Table.from_pandas(rows[1000 * part :][:1000], preserve_index=False)
        with pa.ipc.new_file(str(log / str(part)), table.schema) as writer:
            writer.write_table(table, max_chunksize=400)

    model = fastlogreg.LogisticRegression(bits=16, scheduler=scheduler).fit(log, "click")
    assert model.info()["rows"] == 3000
    assert model.evaluate(log)["auc"] > 0.7
    assert model.predict_to(log, tmp_path / "scores.parquet") == 3000
    scores = pd.read_parquet(tmp_path / "scores.parquet").probability
    assert np.array_equal(scores, model.predict_proba(rows)[:, 1])


def test_a_format_that_the_bytes_contradict_is_refused(read, tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(path := tmp_path / "log")
    assert read(path, format="parquet") == read(b"a\n1\n", format="csv") == [["a"], ["1"]]
    with pytest.raises(DataError, match="log: this is Parquet; leave out --format csv"):
        read(path, format="csv")
    with pytest.raises(DataError, match="this is not Parquet; leave out --format parquet"):
        read(b"a\n1\n", format="parquet")
    assert read(b"PAR1,b\n1,2\n")[0] == ["PAR1", "b"]
