import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlogreg.io.formats import FILE_FORMATS
from fastlogreg.options import RunOptions


def format_of(text, **options):
    run = RunOptions.of(options)
    return next(name for name, each in FILE_FORMATS.items() if each.recognizes(text.encode(), run))


SPARSE = {
    "libsvm": [
        "1 1:1\n",
        "+1 3:1 11:0.5 \r\n-1 5:1e-3\r\n",
        "# made by a program\n#\n0 qid:3 1:2 # why\n\n1 qid:3 0:1\n",
        "1\n0\n0\n1 4:1\n",
        "3:1 7:2\n1:1\n",
        "-1:0.5 3:1\n+1:2 4:1\n",
        "1\t3:1\t7:2\n0\t1:1\n",
        "1,3 4:1\n2 1:1\n",
        "1 1:25 2:30\n0 1:47 2:51\n",
        "1 3:x\n0 1:1\n1 2:1\n",
        "1 3:1\nrubbish\n1 2:1\n",
        "0.25 1:0.5 2:",
    ],
    "libffm": ["1 0:3:1 1:17:0.5\n0 0:4:1\n", "0:3:1 1:12:1\n", "1 qid:1 0:10:1 # c\n"],
    "vw": [
        "1 |f a b\n",
        "1 | a b\n-1 | c\n",
        "1 2.0 'x |a b |c d\n-1 'y |a c\n",
        "0.5 1 PFF/2009|T PFF |f t:-0.02\n",
        "1 id7|f a b\n-1 id8|f c\n",
        "1 id7| a b\n-1 id8| c\n",
        "|f a b\n|f c\n",
        " | a b\n | c\n",
        "'id7 |f a\n",
        "id7|f a b\nid8|f c\n",
        "id7| a b\nid8| c d\n",
        "1\t|u\ta\tb:2\n-1\t|u\tc\td:1\n",
        "1 |a x|b y\n-1 |a z|b y\n",
        "1 | a |u b\n0 | c |u d\n",
        "cat |f a\ndog |f b\n",
        "1 |a\n-1 |a\n",
        "1:0.5 2:1 | a\n",
        "1:2:0.4 | a\n",
        "shared |u a\n0:1:0.5 |a b\n|a c\n\n",
        "1,2 | a\n",
        "rubbish\n1 |f a\n-1 |f b\n",
        "1 |f 1:1 2:1\n",
    ],
}
TABLES = [
    "click|site|user\n1|a|b\n0|c|d\n",
    "1|a|b\n0|c|d\n",
    "1|New York|a b\n0|New York|c d\n",
    "id|first name\n1|John Smith\n2|John Doe\n",
    "click | site\n1 | a\n0 | b\n",
    "1 | a | b\n0 | c | d\n",
    " 1 | a  | b\n 0 | cc | d\n",
    "| click | site |\n|---|---|\n| 1 | a |\n",
    "|click|site name|\n|1|a b|\n",
    "click,tags\n1,a |b c\n0,d |e f\n",
    "1,a |b c\n0,d |e f\n",
    "click\ttags\n1\t|a b\n0\t|c d\n",
    "1\ta|b c\t7\n0\td|e f\t8\n",
    "click\ttags\n1\t3:1 7:0.5\n0\t2:1\n",
    "click score\n1 2:1\n0 0:3\n",
    "1,3:1 7:0.5\n0,2:1\n",
    "1 12:30 14:05\n0 09:15 10:00\n",
    "1\t12:30:00\n0\t09:15:10\n",
    "1 2024-01-01 12:30\n0 2024-01-02 13:30\n",
    "1,2,3\n4,5,6\n",
    "1 2 3\n4 5 6\n",
    "1\n0\n",
    "quantity 1:2\n",
    "# only a remark\n",
]


@pytest.mark.parametrize(("name", "text"), [(k, text) for k in SPARSE for text in SPARSE[k]])
def test_sparse_text_is_known_by_its_lines(name, text):
    assert format_of(text) == name
    assert format_of(text, sep=" ") == format_of(text, header=False) == "csv"


@pytest.mark.parametrize("text", TABLES)
def test_no_table_is_taken_for_sparse_text(text):
    assert format_of(text) == "csv"


CELLS = st.sampled_from(["1", "-1", "0.5", "a", "a b", "3:1", "3:1 7:2", "1:2:3", "a|b", "", "'x"])


@settings(max_examples=500)
@given(
    st.integers(2, 4).flatmap(lambda n: st.lists(st.tuples(*[CELLS] * n), min_size=1)), st.data()
)
def test_a_table_with_a_header_stays_one_whatever_its_cells(rows, data):
    text, separator = io.StringIO(), data.draw(st.sampled_from(",;\t| "))
    csv.writer(text, delimiter=separator).writerows(
        [["y", "x1", "x2", "x3"][: len(rows[0])], *rows]
    )
    assert format_of(text.getvalue()) == "csv"
