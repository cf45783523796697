import math
import random

import numpy as np
import pyarrow as pa
import pytest

from docs import reference_scorer
from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import cells_of
from fastlogreg.features.cells.spelling import THOUSANDS_MARKS, Spelling

SEED = np.ones(1, np.uint64)


def read(texts, marks=None, kind=modes.NUMBER, **flags):
    cells = cells_of(pa.array(texts), SEED, Spelling(marks, **flags).mode(kind))
    return cells.keys[0, : len(texts)].tolist(), cells.numbers[0, : len(texts)].tolist()


@pytest.mark.parametrize("marks", [None, *THOUSANDS_MARKS])
@pytest.mark.parametrize(
    ("number", "spellings"),
    [
        (
            1234.5,
            "$1,234.50|1.234,50 €|1\xa0234,5|1'234.5|001234.50|1234,5%|USD 1,234.5|1,2345E+03",
        ),
        (-1234.5, "-$1,234.50|$-1234.5|($1,234.50)|1.234,50-|\u22121\u202f234,5 zł|R$ -1.234,50"),
        (1234567, "1,234,567|1.234.567|12,34,567|1 234 567,00|£1234567|01234567"),
        (0.25, "0,250|0.250|$.25|,25|0.25 %"),
        (None, "?|-|--|.|\u2014|#DIV/0!|#NAME?|NULL"),
    ],
)
def test_spellings_that_leave_no_doubt(number, spellings, marks):
    texts = spellings.split("|") * 20
    assert read(texts, marks)[0] == read([number] * len(texts))[0]


@pytest.mark.parametrize(
    "text", ["A12", "SKU 123", "1,2,3", "10.0.0.1", "26.03.2026", "$5%", "5+", "(5", "--5", "1 2"]
)
def test_other_text_is_no_number(text):
    assert math.isnan(read([text])[1][0])


@pytest.mark.parametrize(
    ("marks", "expected"),
    [("1,234.5", [1.25, 1250]), ("1.234,5", [1250, 1.25]), ("1234,5", [1.25, 1.25])],
)
def test_marks_settle_what_is_in_doubt(marks, expected):
    assert read(["1.250", "1,250"] * 80, marks)[1] == expected * 80


@pytest.mark.parametrize("marks", [None, *THOUSANDS_MARKS])
def test_random_text_reads_as_specified(marks):
    chance = random.Random(0)
    pieces = [*"0159..,,$%-+() '?", "00", "250", "123", "EUR", "\xa0", "\u2212", "e1"]
    texts = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(20_000)]
    keys, numbers = read(texts, marks)
    for text, key in zip(texts, keys, strict=True):
        assert key == reference_scorer.read_number(text, 1, "real", {"marks": marks})[0], text
    assert 0.1 < np.isfinite(numbers).mean() < 0.9


@pytest.mark.parametrize("flags", [(True, False), (False, True), (True, True)])
def test_text_reads_as_specified(flags):
    chance, spelling = (
        random.Random(0),
        dict(zip(("missing_words", "numerals"), flags, strict=True)),
    )
    pieces = [*"00017..- x", *sorted(reference_scorer.NULL_WORDS)]
    texts = ["".join(chance.choices(pieces, k=chance.randint(0, 5))) for _ in range(10_000)]
    expected = [
        reference_scorer.murmur(reference_scorer.text_of(t, spelling).encode(), 1) for t in texts
    ]
    assert read(texts, kind=modes.TEXT, **spelling)[0] == expected
