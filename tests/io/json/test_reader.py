import codecs
import gzip
import json
import os
import threading

import pytest

from fastlogreg.errors import DataError
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions

EARLY = b'{"a": 1, "b": {"c": "x"}}\n' * 3000
LATE = b'{"b": {"late": 2.5}, "z": true}\n'


def opened(source, expected=(), **options):
    return Table(source, ReadRequest(RunOptions(**options), expected))


@pytest.fixture
def piped(tmp_path):
    """Makes a named pipe that gives some bytes."""
    threads = []

    def make(data):
        os.mkfifo(path := tmp_path / f"pipe{len(threads)}")
        threads.append(threading.Thread(target=path.write_bytes, args=[data], daemon=True))
        threads[-1].start()
        return path

    return make


@pytest.mark.parametrize(
    "save",
    [
        bytes,
        gzip.compress,
        bytes.rstrip,
        codecs.BOM_UTF8.__add__,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\n" + text.replace(b"\n", b"\n \n\n"),
        lambda text: text.replace(b"\n{", b"\n" + codecs.BOM_UTF8 + b"{"),
        lambda text: text.replace(b'"a"', rb'"\u0061" ', 30),
    ],
)
def test_a_log_is_the_same_however_it_was_saved_and_is_cut(read_every_way, save):
    rows = read_every_way(save(EARLY[: 26 * 60] + LATE))
    assert rows == [
        ["a", "b.c", "b.late", "z"],
        *[["1", "x", "", ""]] * 60,
        ["", "", "2.5", "true"],
    ]


def test_text_in_another_encoding_needs_its_option(read):
    assert read('{"é": "ü"}'.encode("utf-16"), encoding="utf-16") == [["é"], ["ü"]]
    with pytest.raises(DataError, match=r"line 2: .*--encoding"):
        read('{"a": 1}\n{"a": "ü"}'.encode("latin-1"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_late_keys_are_found_in_pipes(read, piped, pack, tmp_path):
    (tmp_path / "file").write_bytes(EARLY)
    rows = read([piped(b""), piped(pack(EARLY)), tmp_path / "file", piped(EARLY + LATE)], 5000)
    assert rows[0] == ["a", "b.c", "b.late", "z"] and len(rows) == 9002
    assert rows[-2:] == [["1", "x", "", ""], ["", "", "2.5", "true"]]
    with pytest.raises(DataError, match=r"cannot keep the piped JSON in .*absent.*--temp-dir"):
        read(piped(LATE), temp_dir=str(tmp_path / "absent"))


def test_scoring_finds_a_late_key_without_reading_ahead(columns_in, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.json.reader.JsonReader.find_keys", None)
    found = columns_in(EARLY + LATE, ["a", "B.Late", "never"], block=5000)
    assert found["B.Late"] == [None] * 3000 + [2.5] and found["never"] == [None] * 3001


def test_a_name_is_denied_only_once_no_line_has_it(tmp_path):
    (path := tmp_path / "log").write_bytes(EARLY + LATE)
    assert opened(path, ["a"]).header.spelling("Z") == "z"
    with pytest.raises(DataError, match=r"no column 'b\.lat'; did you mean 'b\.late'"):
        opened(path, ["a"]).header.position("b.lat")
    with pytest.raises(DataError, match="no column 'x'"):  # it is some other log
        opened(path, ["x", "y"]).header.position("x")


def test_a_file_of_empty_objects_has_rows_and_a_blank_one_has_none(read, tmp_path):
    for name, text in enumerate([b'{"a": 1}', b"{}\n{}", b"", b"\n\n"]):
        (tmp_path / str(name)).write_bytes(text)
    assert read(tmp_path, format="jsonl") == [["a"], ["1"], [""], [""]]


def test_an_empty_key_is_named_as_in_csv(read):
    assert read(b'{"a": 1, "": 2}') == [["a", "Unnamed: 1"], ["1", "2"]]


def test_a_partition_key_is_no_absent_key(columns_in, tmp_path):
    (tmp_path / "day=7").mkdir()
    (tmp_path / "day=7/log").write_bytes(b'{"a": 1}')
    assert columns_in(tmp_path, ["a", "day"]) == {"a": [1], "day": ["7"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([{"a": 1}] * 3), "one JSON array.*jq -c"),
        (json.dumps([{"a": 1}] * 3, indent=2), "one JSON array"),
        ("[]", "one JSON array"),
        (json.dumps({"a": 1}, indent=2), "JSON over several lines"),
        ("\n".join(f'{{"k{at}": 1}}' for at in range(10_001)), "limit of 10,000 columns"),
    ],
    ids=range(5),
)
def test_other_json_is_named(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text.encode())


def test_delimited_text_that_holds_json_is_no_json(read):
    assert read(b'tags\tclick\n{"a": 1}\t1\n')[0] == ["tags", "click"]
    assert read(b'{"a": 1}\t1\n', columns=["tags", "click"])[1] == ['{"a": 1}', "1"]


def test_short_lines_with_many_columns_make_small_chunks(tmp_path):
    wide = json.dumps({f"k{at}": 1 for at in range(2000)}).encode()
    (path := tmp_path / "log").write_bytes(wide + b"\n" + b'{"k1": 1}\n' * 2000 + b"oops\n")
    table = opened(path, on_bad_rows="skip")
    chunks = [task() for task in table.chunk_tasks(table.header.names)]
    assert [chunk.rows for chunk in chunks] == [900, 900, 202]
    assert chunks[-1].locate(*chunks[-1].rejected).endswith("line 2002")


def test_rows_with_none_of_the_known_keys_are_refused(columns_in):
    wrapped = b'{"event": {"a": 1}}\n' * 3000
    with pytest.raises(DataError, match="there is no column 'a'"):
        columns_in(wrapped, ["a", "b"])
    assert columns_in(wrapped + b'{"b": 2}\n', ["a", "b"])["b"][-1] == 2
    assert columns_in(b"{}\n", ["a"]) == {"a": [None]}
