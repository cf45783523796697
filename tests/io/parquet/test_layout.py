import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg.io.parquet.layout import ALL_BURSTS_BYTES, LONGER, Layout, layout_of


def test_a_large_dictionary_gets_long_batches_if_it_is_copied_and_bursts_if_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 5000)
    random, rows = np.random.default_rng(0), 20_000
    ids = pa.array(random.integers(0, 10**9, rows).astype(str))
    table = pa.table(
        {
            "number": np.arange(rows),
            "few": random.integers(0, 5, rows).astype(str),
            "some": random.integers(0, 1500, rows).astype(str),
            "id": ids,
            "categorical": ids.dictionary_encode(),
        }
    )
    pq.write_table(table, path := tmp_path / "log.parquet")
    layout = layout_of(pq.read_metadata(path).row_group(0), list(table.schema))
    assert layout == Layout(1000, ["few", "some"], {"some", "categorical"}, {"id"})


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("alone", [0, 1, 30])
def test_each_column_is_in_one_strand_and_bursts_are_bounded(threads, alone):
    names = [f"c{number}" for number in range(50)]
    layout = Layout(40_000, long={"c48", "c49", "unwanted"}, alone=set(names[:alone]))
    plans = layout.strands(names, threads)
    assert sorted(name for plan in plans for name in plan.names) == sorted(names)
    assert [plan.names for plan in plans if plan.burst] == [[name] for name in names[:alone]]
    long = [name for plan in plans if plan.rows == LONGER * layout.rows for name in plan.names]
    assert long == ["c48", "c49"]
    assert sum(plan.burst for plan in plans) <= ALL_BURSTS_BYTES
