import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg.io.nested import FlatSchema
from fastlogreg.io.parquet.plan import Decoding, decoder_plans


def test_text_stays_coded_if_it_has_few_values_and_is_variable_if_not(tmp_path):
    random, rows = np.random.default_rng(0), 20_000
    ids = pa.array(random.integers(0, 10**9, rows).astype(str))
    table = pa.table(
        {
            "number": np.arange(rows),
            "few": random.integers(0, 5, rows).astype(str),
            "id": ids,
            "categorical": ids.dictionary_encode(),
            "list": [[1]] * rows,
        }
    )
    pq.write_table(table, path := tmp_path / "log.parquet")
    columns = FlatSchema(table.schema).columns
    plans = decoder_plans(columns, pq.read_metadata(path).row_group(0), {}, 1)
    assert [(plan.leaves, plan.decoding, plan.dictionary_leaves) for plan in plans] == [
        ([0, 1], Decoding.FIXED, [1]),
        ([2], Decoding.RARE_TEXT, []),
        ([3], Decoding.LARGE_DICTIONARY, []),
        ([4], Decoding.VARIABLE, []),
    ]


@pytest.mark.parametrize("most", [1, 3, 100])
def test_each_column_has_one_decoder(most):
    kinds = [pa.int8(), pa.string()] * 10
    columns = FlatSchema(pa.schema((f"c{at}", kind) for at, kind in enumerate(kinds))).columns
    plans = decoder_plans(columns, None, {}, most)
    assert sorted(leaf for plan in plans for leaf in plan.leaves) == list(range(20))
    assert len(plans) == 2 * min(most, 10)
