import functools
import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastlogreg
from fastlogreg.io import formats
from fastlogreg.io.chunk import Chunk, numbered
from fastlogreg.io.reader import FileReader


class ArrowReader(FileReader):
    """A format that the package does not know: Arrow's IPC files."""

    def __init__(self, file, raw, request):
        super().__init__(file, raw, request)
        self.batches = pa.ipc.open_file(file.arrow_source())
        self.names = self.batches.schema.names

    @staticmethod
    def recognizes(start):
        return start.startswith(b"ARROW1\0\0")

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
    monkeypatch.setattr(formats, "FILE_FORMATS", [ArrowReader, *formats.FILE_FORMATS])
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
