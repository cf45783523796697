"""Ordinary files read as their clean form does; ambiguous ones are refused, with the option."""

import random
import re

import numpy as np
import pytest

from fastlogreg import LogisticRegression
from fastlogreg.errors import DataError

CLEAN = "site,visits,price,click\n" + "".join(
    f"s{n % 7},{n % 5 + 1},{n % 23}.25,{int(n % 7 + n % 4 > 5)}\n" for n in range(200)
)
HEADER, BODY = CLEAN.split("\n", 1)


def each_cell(form):
    return re.sub(r"[^,\n]+", lambda cell: form.format(cell[0]), CLEAN)


def visits(form):
    return re.sub(r"(?m)^(s\d),(\d)", lambda row: f"{row[1]},{form.format(row[2])}", CLEAN)


def labels(no, yes):
    return CLEAN.replace(",0\n", f",{no}\n").replace(",1\n", f",{yes}\n")


def with_row_names(text, form):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(f"{form.format(n + 1)},{row}" for n, row in enumerate(rows))


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "hive": CLEAN.replace(",", "\x01"),
    "r": with_row_names(each_cell('"{}"'), '"{}"').replace(",", " "),
    "r with commas": with_row_names(each_cell('"{}"'), '"row {}"'),
    "r without quotes": with_row_names(CLEAN, "r{}").replace(",", "\t"),
    "comma and space": CLEAN.replace(",", ", "),
    "comma, space and quotes": each_cell('"{}"').replace(",", ", "),
    "aligned": each_cell("{:>9}").replace(",", ""),
    "aligned with commas": each_cell("{:<9}"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas in labels": labels("0.0", "1.0").replace(",", ";").replace(".", ","),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": "\ufeff" + each_cell('"{}"'),
    "no last newline": CLEAN[:-1],
    "blank lines": "\n" + CLEAN.replace("1\n", "1\n\n") + "  \n\n",
    "title": "Clicks, March\n\n" + CLEAN,
    "title from a spreadsheet": "Clicks,,,\n,,,\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": f"{HEADER},\n{BODY}",
    "joined": CLEAN.replace("\ns6,2,20", f"\n{HEADER}\ns6,2,20"),
    "joined with marks": "\ufeff" + CLEAN.replace("\ns6,2,20", f"\n\ufeff{HEADER}\ns6,2,20"),
    "all quoted": each_cell('"{}"'),
    "first quote far down": CLEAN[:-60] + re.sub(r"(s\d)", r'"\1"', CLEAN[-60:]),
    "header case and spaces": " Site ,VISITS, Price,Click \n" + BODY,
    "pandas index": f",{HEADER}\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "label words": labels(" No", "YES "),
    "label truths": labels("False", "true"),
    "label signs": labels("-1", "+1"),
    "plus": visits("+{}"),
    "point": visits("{}.00"),
    "exponent": visits("{}e0"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def fit(source, label="click", **options):
    return LogisticRegression(bits=14, epochs=1, **options).fit(source, label)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("block", [None, 300])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_trains_and_scores_as_the_clean_file(saved, blocks_of, form, block):
    clean, other = saved(CLEAN, "clean.csv"), saved(FORMS[form])
    assert FORMS[form] != CLEAN
    model = fit(clean)
    with blocks_of(block):
        assert np.array_equal(fit(other).coef_, model.coef_)
        assert np.array_equal(model.predict_proba(other), model.predict_proba(clean))
    assert np.count_nonzero(model.coef_) > 20


@pytest.mark.parametrize("token", ["NaN", "NULL", "NA", "\\N", '""', " "])
def test_missing_tokens_in_a_number_column(saved, token):
    empty = fit(saved(CLEAN.replace(",3,", ",,"))).coef_
    assert np.array_equal(fit(saved(CLEAN.replace(",3,", f",{token},"))).coef_, empty)


@pytest.mark.parametrize(
    "pair", [("NA", ""), ("007", "7"), ("0x1F", "31"), ("12e45678", "13e45678"),
             (str(2**64 + 1), str(2**64 + 2))],
)  # fmt: skip
def test_ids_that_type_inference_would_merge_stay_apart(saved, pair):
    path = saved("id,click\n" + f"{pair[0]},1\n{pair[1]},0\nGB,1\n" * 50)
    scores = fit(path).predict_proba(path)[:2, 1]
    assert scores[0] > 0.7 > 0.3 > scores[1]


@pytest.mark.parametrize("early", ["", "5"])
@pytest.mark.parametrize("late", [("a", "b"), ("0.5", "700.25")])
def test_a_column_may_change_after_the_sample(saved, early, late):
    rows = f"{early},1\n{early},0\n" * 6000 + f"{late[0]},1\n{late[1]},0\n" * 500
    model = fit(saved("x,click\n" + rows), learning_rate=0.5)
    assert model.predict([{"x": late[0]}, {"x": late[1]}]).tolist() == [1, 0]


def test_every_line_passed_over_is_counted_and_empty_rows_are_scored(saved):
    path = saved(f"Clicks\n\n{CLEAN}\n,,,\n{CLEAN},,,\n")
    model = fit(path)
    counts = {"title or blank line": 2, "blank line": 1, "empty row": 2, "repeated header": 1}
    assert (model.info()["rows"], model.info()["passed_over"]) == (400, counts)
    assert len(model.predict(path)) == 402


@pytest.mark.parametrize("top", ["", "\ufeff", "Clicks\n", "sep=,\n", "\n\n"])
def test_without_a_header_titles_are_passed_over_but_empty_rows_are_scored(saved, top):
    model = fit(saved(BODY, "clean.csv"), "3", header=False)
    assert np.array_equal(fit(saved(top + BODY), "3", header=False).coef_, model.coef_)
    assert len(model.predict(saved(top + ",,,\n" + BODY))) == 201


def test_a_row_that_spells_the_column_numbers_is_data(saved):
    path = saved("0,1\n1,0\n" * 20)
    assert fit(path, "1", header=False).predict(path).tolist() == [1, 0] * 20


@pytest.mark.parametrize("text", [BODY, "0,1,2\n1,0,5\n", "a,yes\nb,no\nc,yes\n"])
def test_a_first_row_that_may_be_data_is_refused(read, text):
    with pytest.raises(DataError, match=r"log\.csv: the first row may be data.*--no-header"):
        read(text.encode())
    assert len(read(text.encode(), header=False)) == len(read(text.encode(), header=True)) + 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["café,n\nx,1\n", "name,n\n" + "x,1\n" * 500 + "café,2\n"], ids=len
)
def test_another_encoding_is_refused_until_it_is_named(read, encoding, text):
    with pytest.raises(DataError, match=r"log\.csv.*--encoding"):
        read(text.encode(encoding))
    assert read(text.encode(encoding), 100, encoding=encoding) == read(text.encode())


@pytest.mark.parametrize("start", [b"", b"\0\0", b"MODEL 1\n", CLEAN.encode()], ids=len)
def test_binary_data_is_not_blamed_on_the_encoding(read, start):
    with pytest.raises(DataError, match="binary") as error:
        read(start + random.Random(0).randbytes(5000), 500)
    assert "--encoding" not in str(error.value)


@pytest.mark.parametrize("row", ["{},a,1,x", "{},a"])
def test_skipping_is_not_advised_when_every_row_would_go(read, row):
    data = ("id,site,click\n" + "".join(row.format(n) + "\n" for n in range(9))).encode()
    with pytest.raises(DataError, match=r"line 2: expected 3 .*--header --columns") as error:
        read(data, expected=["click"])
    assert "skip" not in str(error.value)
    names = list("abcd")[: row.count(",") + 1]
    assert read(data, header=True, columns=names)[:2] == [names, row.format(0).split(",")]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("\\t", "\t"), ("TAB", "\t"), ("\\001", "\x01"), ("\\x01", "\x01"), ("\\u0001", "\x01"),
     ("^A", "\x01"), ("\\037", "\x1f"), ("^", "^")],
)  # fmt: skip
def test_a_separator_is_taken_as_typed(read, typed, meant):
    assert read(f"a,b{meant}c\n1,2{meant}3\n".encode(), sep=typed) == [["a,b", "c"], ["1,2", "3"]]


def test_columns_that_differ_only_in_case_are_refused(saved):
    path = saved(CLEAN.replace("visits", "Site"))
    with pytest.raises(DataError, match=r"differ only in case.*--ignore"):
        fit(path)
    assert list(fit(path, ignore=["Site"]).info()["columns"]) == ["price", "site"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["00{}", "10.0.0.{}", "{}.100.200.100", "1.2.{}", "{}e9a"])
def test_ids_draw_no_warning(saved, form):
    model = fit(saved("x,click\n" + "".join(f"{form.format(n)},{n % 2}\n" for n in range(40))))
    assert model.info()["columns"] == {"x": "text"}


@pytest.mark.parametrize(
    ("pattern", "replacement", "warning"),
    [
        (r"s\d", "", "'site' is missing in every row"),
        (r"s(\d)", r"new\1", "'site' is all but wholly unseen"),
        (r"\.25", ".25 kg", "'price' is mostly text"),
    ],
)
def test_scoring_says_when_a_column_has_changed(saved, pattern, replacement, warning):
    model = fit(saved(CLEAN))
    with pytest.warns(UserWarning, match=warning) as caught:
        model.predict(saved(re.sub(pattern, replacement, CLEAN)))
    assert len(caught) == 1
