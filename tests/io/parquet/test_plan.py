import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg.io.parquet.plan import DecoderPlan, Decoding, ParquetColumn, decoder_plans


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
    columns = [ParquetColumn(field, [leaf]) for leaf, field in enumerate(table.schema)]
    plans = decoder_plans(columns, pq.read_metadata(path).row_group(0), {}, 1)
    assert plans == [
        DecoderPlan([0, 1], Decoding.FIXED, [1]),
        DecoderPlan([2], Decoding.RARE_TEXT, []),
        DecoderPlan([3], Decoding.LARGE_DICTIONARY, []),
        DecoderPlan([4], Decoding.VARIABLE, []),
    ]


@pytest.mark.parametrize("most", [1, 3, 100])
def test_each_column_has_one_decoder(most):
    kinds = [pa.int8(), pa.string()] * 10
    columns = [ParquetColumn(pa.field(f"c{at}", kind), [at]) for at, kind in enumerate(kinds)]
    plans = decoder_plans(columns, None, {}, most)
    assert sorted(leaf for plan in plans for leaf in plan.leaves) == list(range(20))
    assert len(plans) == 2 * min(most, 10)
