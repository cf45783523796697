"""Many small files read as one large one would."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions

FORMS = [
    "a,b\n{0},x\n{0},\n",
    "a,b\n{0},x\n{0},",
    'a,b\r\n"{0}","x"\r\n"{0}",""\r\n',
    "b,a\nx,{0}\n\n,{0}\n",
    "a,b\n{0},x\na,b\n{0},\n",
]


def write(folder, texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_text(text.format(number), newline="")


@pytest.mark.parametrize("form", FORMS)
def test_files_that_are_alike_become_one_chunk(tmp_path, read, form):
    write(tmp_path, [form] * 20)
    assert len(list(Table(tmp_path, ReadRequest(RunOptions())).chunk_tasks(["a", "b"]))) == 1
    rows = [dict(zip(read(tmp_path)[0], row, strict=True)) for row in read(tmp_path)[1:]]
    assert rows == [{"a": str(n), "b": b} for n in range(20) for b in ("x", "")]


def test_files_of_mixed_forms_keep_their_order(tmp_path, read):
    write(tmp_path, [form for form in FORMS for _ in range(3)])
    assert read(tmp_path)[1:] == [[str(n), b] for n in range(15) for b in ("x", "")]


def test_a_row_is_placed_in_its_own_file(tmp_path):
    write(tmp_path, [FORMS[0]] * 4)
    [task] = Table(tmp_path, ReadRequest(RunOptions())).chunk_tasks(["a"])
    assert task().locate(5) == f"{tmp_path / '2.csv'}, line 3"


def test_bad_rows_keep_their_places(tmp_path):
    write(tmp_path, ["a,b\n1,x\n1,x\n1,x,y\n"] * 3)
    [task] = Table(tmp_path, ReadRequest(RunOptions(on_bad_rows="skip"))).chunk_tasks(["a"])
    assert task().rejected == [2, 5, 8]


def test_the_rows_before_an_error_come_first(tmp_path):
    write(tmp_path, [FORMS[0], FORMS[0], "a,b\n1,2,3\n"])
    chunk_tasks = Table(tmp_path, ReadRequest(RunOptions())).chunk_tasks(["a"])
    assert next(chunk_tasks)().rows == 4
    with pytest.raises(DataError, match=r"2\.csv, line 2"):
        next(chunk_tasks)


def test_parquet_files_with_their_own_dictionaries(tmp_path, read):
    values = [[f"{part}-{n % 100}" for n in range(2000)] for part in range(3)]
    for part, own in enumerate(values):
        (folder := tmp_path / "coded" / f"day={part}").mkdir(parents=True)
        pq.write_table(pa.table({"a": own}), folder / "rows.parquet")
        pd.DataFrame({"a": pd.Categorical(own)}).to_parquet(tmp_path / f"{part}.parquet")
    expected = [[value, str(part)] for part, own in enumerate(values) for value in own]
    assert read(tmp_path / "coded")[1:] == expected
    assert read(str(tmp_path / "*.parquet"))[1:] == [row[:1] for row in expected]


@pytest.mark.parametrize("in_lists", [False, True])
def test_categories_of_several_files_may_outgrow_their_codes(tmp_path, in_lists):
    (folder := tmp_path / "parts").mkdir()
    values = [[f"{part}-{n % 100}" for n in range(4000)] for part in range(2)]
    for part, own in enumerate(values):
        column = pa.array(pd.Categorical(own))
        column = pa.ListArray.from_arrays(range(4001), column) if in_lists else column
        pq.write_table(pa.table({"a": column, "y": [0, 1] * 2000}), folder / f"{part}.parquet")
    model = LogisticRegression(epochs=1).fit(folder, "y")
    model.predict_to(folder, tmp_path / "scores.parquet", keep="a")
    kept = pq.read_table(tmp_path / "scores.parquet")["a"].to_pylist()
    assert kept == [[value] if in_lists else value for own in values for value in own]
