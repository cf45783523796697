import json
import sys

import pyarrow as pa
import pytest

from fastlogreg.errors import DataError
from fastlogreg.io.paths import find_files

deltalake = pytest.importorskip("deltalake")


def append(folder, columns, **options):
    deltalake.write_deltalake(folder, pa.table(columns), mode="append", **options)


def commit(folder, *actions):
    """Add a version to the log by hand, as `deltalake` itself would not write it."""
    version = deltalake.DeltaTable(folder).version() + 1
    (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def protocol(feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}


def test_only_live_rows_are_read(columns_in, tmp_path):
    append(tmp_path, {"n": [1, 2]})
    append(tmp_path, {"n": [3, 4]})
    table = deltalake.DeltaTable(tmp_path)
    table.delete("n = 3")
    table.create_checkpoint()
    append(tmp_path, {"n": [5]})
    assert len(list(tmp_path.glob("*.parquet"))) > 3
    assert columns_in(f"{tmp_path}/") == {"n": [1, 2, 4, 5]}
    deltalake.DeltaTable(tmp_path).delete()
    with pytest.raises(DataError, match="table is empty"):
        find_files(tmp_path)


def test_partition_values_come_from_the_log(columns_in, tmp_path):
    sites = ["a b%20/=c", None, "é"]
    append(
        tmp_path / "x=1",
        {"n": [1, 2, 3], "day": [10, 9, 11], "site": sites},
        partition_by=["day", "site"],
    )
    expected = {"n": [2, 1, 3], "day": ["9", "10", "11"], "site": ["", sites[0], "é"]}
    assert columns_in(tmp_path / "x=1") == expected


def test_old_files_lack_new_columns_and_fields(columns_in, tmp_path):
    append(tmp_path, {"user": [{"age": 1}]})
    append(tmp_path, {"user": [{"age": 2, "city": "x"}], "tags": [["t"]]}, schema_mode="merge")
    assert columns_in(tmp_path) == {
        "user.age": [1, 2],
        "user.city": [None, "x"],
        "tags": [None, ["t"]],
    }
    assert columns_in(tmp_path, ["tags"]) == {"tags": [None, ["t"]]}


def test_a_table_in_a_store(columns_in, bucket, tmp_path):
    append(tmp_path, {"n": [1, 2], "day": ["a b", "a b"]}, partition_by=["day"])
    deltalake.DeltaTable(tmp_path).delete("n = 1")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        bucket.put(f"t/{path.relative_to(tmp_path).as_posix()}", path.read_bytes())
    assert columns_in(f"{bucket.url}/t") == {"n": [2], "day": ["a b"]}


def test_deletion_vectors_are_refused_once_there_is_one(columns_in, tmp_path):
    append(tmp_path, {"n": list(range(40))})
    commit(tmp_path, protocol("deletionVectors"))
    assert len(columns_in(tmp_path)["n"]) == 40
    first = (tmp_path / f"_delta_log/{0:020}.json").read_text().splitlines()
    [added] = [action["add"] for action in map(json.loads, first) if "add" in action]
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": 40, "cardinality": 6}
    removed = {"path": added["path"], "dataChange": True}
    commit(tmp_path, {"remove": removed}, {"add": added | {"deletionVector": vector}})
    with pytest.raises(DataError, match=r"deletion vectors.*REORG"):
        find_files(tmp_path)


def test_what_cannot_be_read_exactly_is_refused(tmp_path):
    append(mapped := tmp_path / "1", {"n": [1]}, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(DataError, match="column mapping"):
        find_files(mapped)
    append(newer := tmp_path / "2", {"n": [1]})
    commit(newer, protocol("somethingNew"))
    with pytest.raises(DataError, match="somethingNew"):
        find_files(newer)
    append(cut := tmp_path / "3", {"n": [1]})
    next(cut.glob("*.parquet")).unlink()
    with pytest.raises(DataError, match=r"cannot read .*parquet: No such file"):
        find_files(cut)


def test_the_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(DataError, match=r"fastlogreg\[delta\]"):
        find_files(tmp_path)
