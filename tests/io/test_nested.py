import json

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

from fastlogreg.io.nested import flattened

ROWS = [
    {
        "user": {"geo": {"city": "x"}, "age": 3},
        "ads": [{"id": 1, "tags": ["p"]}, {"id": 2, "tags": ["q"]}],
    },
    {"user": {"geo": None, "age": 4}, "ads": None},
    {"user": None, "ads": [{"id": 3, "tags": ["r", "s"]}]},
]
FLAT = {
    "user.geo.city": ["x", None, None],
    "user.age": [3, 4, None],
    "ads.id": [[1, 2], None, [3]],
    "ads.tags": [["p", "q"], None, ["r", "s"]],
}
WRITERS = {"parquet": parquet.write_table, "orc": orc.write_table, "arrow": feather.write_feather}


@pytest.fixture(params=[*WRITERS, "table", "polars", "arrow-backed"])
def typed(request, tmp_path):
    """Makes a source of each kind that has a schema."""

    def make(table):
        if request.param in WRITERS:
            WRITERS[request.param](table, str(tmp_path / "log"))
            return tmp_path / "log"
        if request.param == "polars":
            return pytest.importorskip("polars").from_arrow(table).lazy()
        return table if request.param == "table" else table.to_pandas(types_mapper=pd.ArrowDtype)

    return make


def test_structs_flatten_alike_from_every_schema(columns_in, typed):
    source = typed(pa.Table.from_pylist(ROWS))
    assert columns_in(source) == FLAT
    for names in ["ads.tags"], ["user.age", "user.geo.city"]:
        assert columns_in(source, names) == {name: FLAT[name] for name in names}
    whole = columns_in(source, ["user.age", "user.geo", "ads"])
    assert whole["user.geo"] == [{"city": "x"}, None, None]
    assert whole["ads"] == [row["ads"] for row in ROWS]


def test_dicts_flatten_as_structs_do(columns_in):
    text = "\n".join(map(json.dumps, ROWS)).encode()
    assert columns_in(ROWS) == columns_in(pd.DataFrame(ROWS)) == columns_in(text) == FLAT
    assert {name: [flattened(row).get(name) for row in ROWS] for name in FLAT} == FLAT


def test_keys_lose_their_spaces_in_one_row_as_in_many(columns_in):
    row = {"user": {" age ": 3}}
    assert columns_in([row]) == {"user.age": [3]}
    assert flattened(row)["user.age"] == 3


@pytest.mark.parametrize("inner", [[1, 2], ["sport", 0.5], ["é", None]])
def test_lists_inside_lists_read_alike_from_json_and_dicts(columns_in, inner):
    rows = [{"pairs": [inner, inner[:1]]}]
    from_json = columns_in(json.dumps(rows[0]).encode())["pairs"]
    for source in rows, pd.DataFrame(rows):
        assert columns_in(source)["pairs"] == [[item.encode() for item in from_json[0]]]


def test_a_field_under_a_null_struct_is_null_whatever_it_holds(columns_in):
    struct = pa.StructArray.from_arrays(
        [pa.array([1, 2, 3])], ["b"], mask=pa.array([False, True, False])
    )
    assert columns_in(pa.table({"a": struct})[1:]) == {"a.b": [None, 3]}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_field_named_like_a_column_gets_another_name(columns_in, write, tmp_path):
    write(pa.table({"a": [{"b": 1}], "a.b": [2]}), str(path := tmp_path / "log"))
    assert columns_in(path) == {"a.b (nested)": [1], "a.b": [2]}
    assert columns_in(path, ["a.b"]) == {"a.b": [2]}


def test_parquet_decodes_only_the_wanted_leaves(columns_in, tmp_path):
    parquet.write_table(pa.Table.from_pylist(ROWS), path := tmp_path / "log")
    leaf = parquet.read_metadata(path).row_group(0).column(0)
    data, start = bytearray(path.read_bytes()), leaf.data_page_offset
    data[start : start + 12] = bytes(12)
    path.write_bytes(data)
    assert columns_in(path, ["user.age"]) == {"user.age": FLAT["user.age"]}
    with pytest.raises(ValueError, match="damaged"):
        columns_in(path, ["user.geo.city"])
