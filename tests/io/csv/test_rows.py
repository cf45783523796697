"""Rows keep their cells whatever tool quoted them, wherever blocks and splits end."""

import csv
import gzip
import io
import os
import random
import threading

import pytest

from fastlogreg.errors import DataError

NAMES = ["id", "query", "site", "click"]
AWKWARD = [
    '24"',
    'tv 24", black',
    'say "hi" now',
    '"red',
    "a,b",
    "a\tb",
    "two\nlines",
    '{"a":1,"b":2}',
]


def table(odd, count=120, column=1):
    rows = [[str(n), f"q{n % 7}", f"s{n % 3}", str(n % 2)] for n in range(count)]
    for place, text in odd.items():
        rows[place][column] = text
    return [NAMES, *rows]


def joined(rows, separator, cell=str):
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows).encode()


def escaped(text, special):
    return "".join("\\" * (each in special) + each for each in text)


def spark(rows):
    def cell(text):
        return '"' + escaped(text, '"\\') + '"' if set(text) & set('",\n') else text

    return joined(rows, ",", cell)


def python(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue().encode()


WRITERS = {
    "spark": spark,
    "mysql": lambda rows: joined(rows, "\t", lambda text: escaped(text, "\t\n\\")),
    "mysql enclosed": lambda rows: joined(rows, ",", lambda t: '"' + escaped(t, '"\n\\') + '"'),
    "python": lambda rows: python(rows, escapechar="\\", doublequote=False),
    "python unquoted": lambda rows: python(
        rows, escapechar="\\", quoting=csv.QUOTE_NONE, lineterminator="\n"
    ),
    "doubled": python,
}


@pytest.mark.parametrize("separator", "\t,|\x01")
@pytest.mark.parametrize(
    "odd",
    [
        {80: '"red shoes', 110: 'monitor 24"'},
        {0: '"red shoes', 110: 'monitor 24"'},
        {80: '"red shoes', 81: '24"'},
        {80: '"red shoes', 83: '"blue shoes', 90: '"'},
        {119: '"'},
        dict.fromkeys(range(0, 120, 2), '"a') | dict.fromkeys(range(1, 120, 2), 'b"'),
    ],
    ids=lambda odd: str(list(odd)[:3]),
)
def test_stray_quotes_are_text(read_every_way, separator, odd):
    rows = table(odd)
    assert read_every_way(joined(rows, separator), ["click"]) == rows


@pytest.mark.parametrize("column", [0, 3])
def test_stray_quotes_at_either_end_of_a_row(read_every_way, column):
    rows = table({70: '"red', 99: '24"'}, column=column)
    assert read_every_way(joined(rows, "\t").replace(b"\n", b"\r\n"), ["site"]) == rows


def test_stray_quotes_where_rows_have_lost_their_numbers(read):
    rows = table({})
    rows += [["", text, "s", ""] for text in ['"red', *["x"] * 40, '24"']]
    assert read(joined(rows, ","), 500) == rows


def test_stray_quotes_in_a_narrow_table_of_words(read_every_way):
    rows = [["query", "click"], *([f"q{n}", ["no", "yes"][n % 2]] for n in range(99))]
    rows[70][0], rows[72][0] = '"red', '24"'
    assert read_every_way(joined(rows, ","), ["click"]) == rows


def test_a_few_rows_quoted_within_a_field_stay_there(read_every_way):
    rows = table(dict.fromkeys([0, 90], "see\n" + "1,2,3,4\n" * 4), column=3)
    assert read_every_way(python(rows), ["site"]) == rows


@pytest.mark.parametrize("skip", ["error", "skip"])
def test_in_a_file_that_quotes_a_stray_quote_is_damage(read, skip):
    data = joined(table({0: '"a,b"', 80: '"red shoes', 110: '24"'}), ",")
    with pytest.raises(DataError, match=r"line 82: a quote opens .*--quote \('none'"):
        read(data, 500, on_bad_rows=skip)
    assert len(read(data, quote='"')) == 91


@pytest.mark.parametrize("first", [0, 90])
@pytest.mark.parametrize("prose", ["Hello\nBob, hi", "Dear Al,\nwell, yes\nno, never", "a\n\nb"])
@pytest.mark.parametrize("order", [1, -1])
def test_prose_with_commas_and_line_breaks_is_one_field(read_every_way, first, prose, order):
    rows = [["click", "text"], *([str(n % 2), prose if n >= first else "x"] for n in range(99))]
    rows = [row[::order] for row in rows]
    assert read_every_way(python(rows), ["click"]) == rows


@pytest.mark.parametrize("width", [2, 3, 6])
@pytest.mark.parametrize("labels", [("0", "1"), ("no", "yes")])
def test_random_prose_is_never_taken_for_rows(read, width, labels):
    chance = random.Random(width)
    words = ["the", "of", "it's", "well,", "1,000", "5", '24"', "\n", "\n\n", "\\", "and", "to"]
    rows = [["click", "text", "a", "b", "c", "d"][:width]]
    for _ in range(2000):
        text = "x " + " ".join(chance.choices(words, k=chance.randrange(1, 25)))
        rows.append([chance.choice(labels), text, *"wxyz"][:width])
    assert read(python(rows), expected=["click"]) == rows


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("first", [0, 70])
def test_escapes_are_inferred_even_far_below_the_sample(read_every_way, writer, first):
    # Between quotes a backslash may end a line in any file, so only the sample can tell.
    texts = [each for each in AWKWARD if not (first and "enclosed" in writer and "\n" in each)]
    rows = table({first + 5 * n: text for n, text in enumerate(texts)})
    assert read_every_way(WRITERS[writer](rows), ["click"]) == rows


@pytest.mark.parametrize("header", [True, False])
def test_escapes_in_every_row(read, header):
    rows = table(dict.fromkeys(range(120), '{"a":"x\\y","b":2}'))
    assert read(spark(rows[not header :]), header=header)[1:] == rows[1:]


def test_an_escaped_line_break_in_the_last_column(read_every_way):
    rows = table(dict.fromkeys(range(60, 120), "two\nlines"), column=3)
    assert read_every_way(WRITERS["mysql"](rows), ["site"]) == rows


@pytest.mark.parametrize("given", [{}, {"escape": "\\"}])
def test_mysqls_null_keeps_its_backslash(read_every_way, given):
    rows = table({1: "NULL", 2: "C:\\dir", 90: "a\tb", 91: "NULL"})
    data = WRITERS["mysql"](rows).replace(b"NULL", b"\\N")
    rows[2][1] = rows[92][1] = "\\N"
    assert read_every_way(data, ["click"], **given) == rows


def test_backslashes_of_an_ordinary_file_stay(read_every_way):
    texts = ["C:\\new\\", "\\\\host\\a", 'a\\"b', "a,b\\", "\\N"]
    for column in 1, 3:
        rows = table({n: texts[n % 5] for n in range(0, 120, 3)}, column=column)
        assert read_every_way(python(rows, lineterminator="\n"), ["site"]) == rows


@pytest.mark.parametrize(
    ("options", "row", "cells"),
    [
        ({"quote": "none"}, b'"x","y"', ['"x"', '"y"']),
        ({"quote": "'"}, b"'x,''y',\"z", ["x,'y", '"z']),
        ({"quote": "'"}, b"'x','y'", ["x", "y"]),
        ({}, b"'x,y',it's", ["x,y", "it's"]),
        ({}, b"'x','y'", ["'x'", "'y'"]),
        ({"escape": "\\"}, rb"x\ty,\\t", ["x\ty", "\\t"]),
        ({"escape": "~"}, b'"x~"",y~,', ['x"', "y,"]),
        ({"escape": "none"}, rb"x\",y", ['x\\"', "y"]),
    ],
)
def test_quote_and_escape_as_given(read, options, row, cells):
    assert read(b"a,b\n" + (row + b"\n") * 50, 64, ["a"], **options)[1:] == [cells] * 50


def test_one_character_cannot_have_two_jobs(read):
    with pytest.raises(DataError, match="must be different characters"):
        read(b"a|b\n1|2\n", sep="|", quote="|")


def test_a_short_row_with_a_quoted_comma_is_a_bad_row(read):
    with pytest.raises(DataError, match="line 122: expected 4 fields but found 3"):
        read(joined(table({}), ",") + b'1,"a,b",0\n', 100)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_from_a_pipe_and_compressed(read, tmp_path):
    rows = table({70: '"red', 110: '24"'})
    data = b"Title\n" + joined(rows, "\t") + b"\n(120 rows)\n"
    assert read(gzip.compress(data), 90) == rows
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[data], daemon=True)
    writer.start()
    assert read(pipe, 90) == rows


@pytest.mark.filterwarnings("ignore:skipped")
def test_damaged_files_are_read_alike_every_way_or_refused(read_every_way, rounds=25, seed=0):
    chance, read_count = random.Random(seed), 0
    splices = [b'"', b',"', b'",', b'"\n', b"\\", b'\\"', b"\\\n", b"\\,", b"\n", b'""', b"\r"]
    for _ in range(rounds):
        data = bytearray(joined(table({chance.choice([1, 99]): '"a,b"'}), ","))
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(600, len(data))
            data[at : at + chance.randrange(2)] = chance.choice(splices)
        try:
            read_every_way(bytes(data), ["click"], whole=False, on_bad_rows="skip")
            read_count += 1
        except DataError as error:
            assert "a quote opens" in str(error)
    assert read_count > rounds / 2
