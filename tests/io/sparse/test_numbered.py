import gzip

import pytest

from fastlogreg import DataError


def test_a_libsvm_line_is_a_label_a_qid_and_features(read_every_way):
    text = b"\xef\xbb\xbf# top\n+1 3:1 7:.5 \r\n\n -1\tqid:4 1:2# 9:9\n"
    text += b"qid:3 2:1\n0\nqid:5\n\xef\xbb\xbf1 1:1"
    assert read_every_way(text) == [
        ["label", "qid", "features"],
        ["+1", "", "3:1 7:.5"],
        ["-1", "4", "1:2"],
        ["", "3", "2:1"],
        ["0", "", ""],
        ["", "5", ""],
        ["1", "", "1:1"],
    ]


def test_each_libffm_field_is_a_column(read_every_way):
    text = b"1 10:5:1 2:7:0.5 10:6:2 # 3:3:3\n0 qid:9\t2:8:1.0\r\n2:1:1\n"
    assert read_every_way(text) == [
        ["label", "qid", "2", "10", "(other)"],
        ["1", "", "7:0.5", "5 6:2", ""],
        ["0", "9", "8:1.0", "", ""],
        ["", "", "1", "", ""],
    ]


def test_a_late_field_keeps_its_number(read, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.sparse.reader.SAMPLED_BYTES", 100)
    found = read(gzip.compress(b"1 0:1:1\n" * 99 + b"0 7:3:1 0:2:1 8:3:2\n"), block=64)
    assert [found[0], found[-1]] == [
        ["label", "qid", "0", "(other)"],
        ["0", "", "2", "7:3:1 8:3:2"],
    ]


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [
        (b"1 1:1", b"1,2 1:1", "'1,2' is a multi-label"),
        (b"1 1:1", b"0:2.5 3:1", "'0:2.5' is no label, and label:weight is not read"),
        (b"1 1:1", b"1 1:1\r0 2:1", "carriage return"),
        (b"1 1:1", b"\0\0\0", "control character"),
        (b"1 0:1:1", b"1,2 0:1:1", "multi-label"),
        *(
            (b"1 0:1:1", b"1 0:1:1 " + word, f"'{word.decode()}' is not field:index:value")
            for word in (b"3:1 0:1: 0::1 :1:1 a:1:1 0:x:1 0:1:nan 0:1:2:3 7 0:1x:1".split())
        ),
    ],
)
def test_a_bad_line_is_named_or_skipped(read, good, bad, problem):
    text = (good + b"\n\n") * 40 + bad + b"\n" + good
    with pytest.raises(DataError, match=rf"log.csv, line 81: .*{problem}"):
        read(text, block=64)
    with pytest.warns(UserWarning, match="1 bad row, the first at .*line 81"):
        found = read(text, block=64, on_bad_rows="skip")
    assert found[-1] == found[1] and not any(found[-2]) and len(found) == 43
