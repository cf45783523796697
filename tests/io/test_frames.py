"""The same rows give the same weights, bit for bit, whatever carries them."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlogreg import DataError, LogisticRegression
from fastlogreg.io import chunk
from tests.helpers import fitted_weights

VALUES = [
    st.integers(-(10**6), 10**6),
    st.floats(-1e6, 1e6),
    st.floats(-1e30, 1e30).filter(lambda number: abs(number) < 2**53),
    st.booleans(),
    st.text('abé1 ,"\n', max_size=12),
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)),
    st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
]
POOLS = st.one_of(st.lists(kind | st.none(), min_size=1, max_size=20) for kind in VALUES)


@pytest.mark.filterwarnings("ignore:column")
@settings(max_examples=40)
@given(st.lists(POOLS, min_size=1, max_size=4), st.integers(200, 5000), st.integers(1, 4))
def test_csv_parquet_and_frames_agree(tmp_path_factory, blocks_of, pools, size, threads):
    folder, random = tmp_path_factory.mktemp("carriers"), np.random.default_rng(size)
    records = [
        {f"x{index}": pool[random.integers(len(pool))] for index, pool in enumerate(pools)}
        | {"id": 2**62 + int(random.integers(9)), "click": int(random.integers(2))}
        for _ in range(150)
    ]
    frame, table = pd.DataFrame(records), pa.Table.from_pylist(records)
    frame.to_csv(folder / "log.csv", index=False)
    pq.write_table(table, folder / "log.parquet", row_group_size=size // 50)
    expected = fitted_weights(frame, n_jobs=1)
    with blocks_of(size), pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunk, "CHUNK_CELLS", size // 10)
        for source in records, frame, table, folder / "log.csv", folder / "log.parquet":
            assert fitted_weights(source, n_jobs=threads) == expected, type(source)


def test_every_pandas_and_polars_spelling_of_a_table_agrees(clicks):
    frame = clicks()
    spellings = [
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype(object),
        frame.astype("category"),
        frame.astype({"visits": "Sparse[float]", "price": "float32", "user": "uint32"}),
        frame.iloc[:, ::-1].set_axis(frame.index[::-1]),
        pa.Table.from_batches(pa.table(frame).to_batches(7)),
        pytest.importorskip("polars").from_pandas(frame),
    ]
    assert [fitted_weights(spelling) == fitted_weights(frame) for spelling in spellings] == [
        True
    ] * 8


def test_polars_lists_and_categories(clicks):
    polars = pytest.importorskip("polars")
    frame = clicks().assign(tags=lambda rows: [[site, "all"] for site in rows["site"]])
    other = polars.from_pandas(frame).cast({"site": polars.Categorical})
    assert fitted_weights(other) == fitted_weights(frame)


NUMBERS = pa.array([1, 20, None, 3] * 10)
WORDS = pa.array(["a", "bb", None, "c"] * 10)


@pytest.mark.parametrize(
    ("plain", "typed"),
    [
        *((NUMBERS, NUMBERS.cast(kind)) for kind in ("int8", "uint64", "float16", "float32")),
        (NUMBERS, NUMBERS.cast(pa.decimal128(30, 2))),
        (NUMBERS, NUMBERS.cast("duration[s]")),
        (NUMBERS, NUMBERS.dictionary_encode()),
        (NUMBERS, pa.array([n and decimal.Decimal(n) for n in NUMBERS.to_pylist()])),
        *((WORDS, WORDS.cast(kind)) for kind in ("large_string", "binary", "string_view")),
        (WORDS, WORDS.cast("string_view").dictionary_encode()),
        (WORDS, pa.concat_arrays([WORDS[:3], WORDS])[3:]),
    ],
    ids=lambda array: str(array.type),
)
def test_arrow_types_agree(plain, typed):
    click = [0, 1, 1, 0] * 10
    assert fitted_weights(pa.table({"x": typed, "click": click})) == fitted_weights(
        pa.table({"x": plain, "click": click})
    )


def test_a_list_that_is_not_all_dicts_is_refused():
    with pytest.raises(DataError, match="row 2: expected a dict"):
        fitted_weights([{"x": 1, "click": 0}, None])


def test_intervals_and_periods_are_text(clicks):
    frame = clicks(200)
    frame = frame.assign(
        band=pd.qcut(frame.price, 4),
        month=pd.period_range("2026-01", periods=2, freq="M").repeat(100),
    )
    model = LogisticRegression().fit(frame, "click")
    assert (model.predict_proba(frame) == model.predict_proba(frame.to_dict("records"))).all()
