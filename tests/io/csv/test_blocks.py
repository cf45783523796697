"""Damaged input is refused with its file and place."""

import contextlib
from unittest import mock

import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.errors import DataError
from fastlogreg.io.csv.blocks import CsvBlock

ROWS = b"a,1,0\nb,2,1\n" * 100
START = b'Title\nsite,n,click\n"two\nlines",1,0\n\n' + ROWS  # 205 lines
FAULTS = {
    b'"open,1,0\n': "a quote opens here and is never closed",
    b'a,1,"0\n': "a quote opens here and is never closed",
    b'"open,1,0\n"b",2,1\n': "a quote opens here and is never closed",
    b"a,1\n": "expected 3 fields but found 2.*--on-bad-rows skip",
    b"a,1,0,9\n": "expected 3 fields but found 4",
    b"a,1\nb,2,1,1\n": "expected 3 fields but found 2",
    b"a,many,0\n": "'many' is not a finite number, but 'n' is declared --numeric",
    b"a,1,maybe\n": "'maybe' in 'click' is not one of",
    b"a,1,\n": "an empty cell in 'click' leaves the label missing",
    b"caf\xe9,1,0\n": "this is not UTF-8",
}


def fit(source, **options):
    return LogisticRegression(bits=10, epochs=1, numeric=["n"], **options).fit(source, "click")


@pytest.mark.parametrize(("block", "threads"), [(None, 1), (50, 1), (50, 4), (333, 2)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_row_is_named_by_its_line(tmp_path, blocks_of, fault, block, threads):
    (path := tmp_path / "log.csv").write_bytes(START + fault + ROWS)
    with blocks_of(block), pytest.raises(DataError, match=rf"log\.csv, line 206: {FAULTS[fault]}"):
        fit(path, n_jobs=threads)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b'site,"n,click\n' + ROWS, "line 1: a quote opens here"),
        (b"n,n,click\n" + ROWS, "duplicate column name 'n'"),
        (b"site,n,clicks\n" + ROWS, "no column 'click'; did you mean 'clicks'"),
        (b"site,n,click\n", "no rows"),
        (b"\n\n", "no rows"),
        (b"", "no rows"),
        (b"log.csv" + bytes(505) + b"site,n,click\n" + ROWS, "binary data"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_start_names_the_file(tmp_path, data, problem):
    (path := tmp_path / "log.csv").write_bytes(data)
    with pytest.raises(DataError, match=rf"log\.csv.*{problem}"):
        fit(path)


def test_a_label_alone_is_refused():
    with pytest.raises(DataError, match="no column is left to learn from"):
        LogisticRegression().fit([{"click": 0}, {"click": 1}], "click")


def test_a_file_of_a_folder_that_lacks_a_column_is_named(tmp_path):
    (tmp_path / "1.csv").write_bytes(START)
    (tmp_path / "2.csv").write_bytes(b"n,click\n1,0\n")
    with pytest.raises(DataError, match=r"2\.csv: there is no column 'site'"):
        fit(tmp_path)


def test_a_glob_that_matches_nothing_is_named(tmp_path):
    with pytest.raises(DataError, match=r"\*\.csv: no data files match"):
        fit(str(tmp_path / "*.csv"))


@pytest.mark.parametrize("block", [None, 50])
def test_skipped_rows_are_counted_and_keep_their_places_in_scores(tmp_path, blocks_of, block):
    (clean := tmp_path / "clean.csv").write_bytes(START + ROWS)
    (path := tmp_path / "log.csv").write_bytes(START + b"a,1\na,many,0\n" + ROWS)
    with blocks_of(block), pytest.warns(UserWarning, match="skipped 2 bad rows.*line 206"):
        model = fit(path, on_bad_rows="skip")
        scores = model.predict_proba(path)[:, 1]
    assert np.flatnonzero(np.isnan(scores)).tolist() == [201, 202]
    assert np.array_equal(model.coef_, fit(clean).coef_)


def test_skipping_never_hides_an_unclosed_quote(tmp_path):
    (path := tmp_path / "log.csv").write_bytes(START + b'a,1,"0\n' + ROWS)
    with pytest.raises(DataError, match="line 206: a quote opens"):
        fit(path, on_bad_rows="skip")


def test_a_quoted_line_break_first_seen_deep_into_a_large_file(read):
    filler = b"x" * 1000 + b",1\n"
    rows = read(b"text,n\n" + filler * 4000 + b'"a,""b""\nc",2\n' + filler)
    assert (len(rows), rows[-2]) == (4003, ['a,"b"\nc', "2"])


@pytest.mark.parametrize("repeat", [b"SITE,N,CLICK", b"site,n,click", b"sItE,N,Click"])
@pytest.mark.parametrize(
    ("path", "row", "cells"),
    [
        ("_scanned", b"a,1,0\n", ["a", "1", "0"]),
        ("_with_pyarrow", b'"a,b",1,0\n', ["a,b", "1", "0"]),
        ("_row_by_row", b"a,1,0\n  \n", ["a", "1", "0"]),
    ],
)
def test_a_repeated_header_in_any_case_is_passed_over(read, repeat, path, row, cells):
    """Each row is one that takes a certain path, as long as no header is among them."""
    start, expected = b"Site,N,click\n" + row * 50, [["Site", "N", "click"], *[cells] * 100]
    with contextlib.ExitStack() as stack:
        spies = {
            name: stack.enter_context(
                mock.patch.object(
                    CsvBlock, name, autospec=True, side_effect=getattr(CsvBlock, name)
                )
            )
            for name in ("_scanned", "_with_pyarrow", "_row_by_row")
        }
        assert read(start + row * 50) == expected
    assert [name for name, spy in spies.items() if spy.called][-1] == path
    assert read(start + repeat + b"\n" + row * 50) == expected
