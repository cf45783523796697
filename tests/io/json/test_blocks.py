import json
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fastlogreg.errors import DataError
from fastlogreg.io.json import blocks
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.table import Table
from fastlogreg.options import RunOptions

GOOD = b'{"a": 1, "b": "x"}\n' * 1000
BAD_LINES = {
    b'{"a": 1, "new": "x': "ends before its JSON object does",
    b'{"a": 1,': "ends before its JSON object does",
    b'{"a": 1}{"a": 2}': r"not valid JSON \(Extra data at character 9\)",
    b'{"b": tru}': "not valid JSON",
    b'{"a": 1, "b": "\\x"}': "not valid JSON",
    b"{'a': 1}": "not valid JSON",
    b"[1]": "no JSON object",
    b"null": "no JSON object",
    b"\0\0\0": "not valid JSON",
    b'{"a": ' + b"[" * 5000 + b"]" * 5000 + b"}": "nested over 64 deep",
    b'{"a": 1, "b": "\xff"}': "--encoding",
}


def as_lines(*rows):
    return "\n".join(map(json.dumps, rows)).encode()


@pytest.mark.parametrize("wanted", [None, ["a", "b"]])
@pytest.mark.parametrize(("line", "message"), BAD_LINES.items(), ids=range(len(BAD_LINES)))
def test_a_bad_line_is_named_or_skipped(columns_in, tmp_path, line, message, wanted):
    (path := tmp_path / "log").write_bytes(GOOD + b"\n" + line + b"\n" + GOOD)
    with pytest.raises(DataError, match=f"log, line 1002: .*{message}"):
        columns_in(path, wanted, block=4000)
    found = columns_in(path, wanted, block=4000, on_bad_rows="skip")
    assert found == {
        "a": [1] * 1000 + [None] + [1] * 1000,
        "b": ["x"] * 1000 + [None] + ["x"] * 1000,
    }
    [task] = Table(path, ReadRequest(RunOptions(on_bad_rows="skip"))).chunk_tasks(["a"])
    assert (chunk := task()).rejected == [1000] and chunk.locate(1000).endswith("line 1002")
    assert chunk.passed_over == {"blank line": 1}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1, 2.5], [None, 1.0, 2.5]),
        ([1, "1", True, 2.5], ["1", "1", "true", "2.5"]),
        ([2**63 - 10**17, -5], [2**63 - 10**17, -5]),
        ([2**64 + 1, 1], ["18446744073709551617", "1"]),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        (["2026-03-02T10:00:00Z", "2026-03-02"], ["2026-03-02T10:00:00Z", "2026-03-02"]),
        ([[0, 0.5], None, []], [[0.0, 0.5], None, []]),
        ([["a", 1], ""], [["a", "1"], []]),
        ([["a"], "b"], ['["a"]', "b"]),
        ([[[1, 2]], ["c"]], [["[1, 2]"], ["c"]]),
        (["cut \ud83d", "é"], ["cut ?", "é"]),
    ],
)
def test_no_value_is_changed_whatever_else_its_key_holds(columns_in, values, expected):
    [found] = columns_in(as_lines(*({"a": value} for value in values))).values()
    assert repr(found) == repr(expected)


def test_of_a_repeated_key_the_last_counts(columns_in):
    text = b'{"a": 1, "b": {"c": 1}, "a": 2, "b": {"c": 3}}'
    assert columns_in(text) == {"a": [2], "b.c": [3]}


def test_a_dotted_key_and_a_nested_one_are_one_column_unless_they_clash(columns_in):
    rows = [{"a.b": 1}, {"a": {"b": 2}}, {"a.b": 3, "a": {"b": 3}}]
    assert columns_in(as_lines(*rows)) == columns_in(rows) == {"a.b": [1, 2, 3]}
    rows.append({"a.b": 4, "a": {"b": 5}})
    with pytest.raises(DataError, match=r"line 4: two keys give the column 'a\.b' different"):
        columns_in(as_lines(*rows))
    with pytest.raises(DataError, match="two keys give the column"):
        columns_in(rows)


def test_a_stray_word_among_objects_is_a_column_beside_their_fields(columns_in):
    rows = [{"user": {"age": 3}}, {"user": "anon"}, {"user": []}]
    expected = {"user": [None, "anon", None], "user.age": [3, None, None]}
    for source in rows, as_lines(*rows):
        assert columns_in(source) == columns_in(source, list(expected), block=5) == expected


scalars = st.sampled_from([None, True, 0, -7, 2**60, 2**70, 0.5, "", "x", 'é"\\\n', "1"])
keys = st.sampled_from(["a", "b", "c"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6
)


@settings(max_examples=100)
@example([{"a": [True, {"a": None}]}, {"a": None, "b": None}])
@example([{"a": [0, 0]}, {"a": {"b": 1}}])
@given(st.lists(st.dictionaries(keys, values, min_size=1), min_size=1, max_size=6))
def test_pyarrow_and_python_read_alike_in_any_blocks(columns_in, rows):
    def plain(columns):
        """Null items and empty lists count for nothing."""
        return {
            name: [[i for i in v if i is not None] or None if type(v) is list else v for v in own]
            for name, own in columns.items()
        }

    found = plain(columns_in(text := as_lines(*rows)))
    assert plain(columns_in(text, block=9)) == found
    with mock.patch.object(blocks, "_with_pyarrow", side_effect=ValueError):
        assert plain(columns_in(text)) == found
    longest = max(map(len, text.splitlines()))
    with mock.patch.object(blocks, "PARSED_BYTES", longest + 1):
        assert plain(columns_in(text)) == found
