"""The number parser against Python's own."""

import math
import random
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlogreg.features.cells import modes
from fastlogreg.features.cells.cell_reader import cells_of

SEED = np.ones(1, np.uint64)
GRAMMAR = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def parse(values, mode=modes.NUMBER, point=modes.POINT):
    """Keys and numbers. Each value is read both in a vector and alone, which must agree."""
    array = pa.array(values)
    many = cells_of(pa.concat_arrays([array] * (1 + 40 // len(array))), SEED, mode, point)
    keys, found = many.keys[0, : len(array)], many.numbers[0, : len(array)]
    assert keys[0] == cells_of(array[:1], SEED, mode, point).keys[0, 0]
    return keys.tolist(), found.tolist()


def counted(number):
    """Exact if whole, else to 24 bits."""
    if number.is_integer() and abs(number) < 2**53:
        return number
    mantissa, exponent = math.frexp(number)
    return math.ldexp(float(np.float32(mantissa)), exponent)


@given(st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=1))
def test_floats_read_as_python_reads_them(values):
    for form in "{!r}", "{:.17e}", "{:+.20E}":
        texts = [form.format(value) for value in values]
        # `9007199254740994.0` is an integer, and so stays exact.
        texts = [f"{text}e0" if text.endswith(".0") else text for text in texts]
        assert parse(texts)[1] == [counted(float(text)) for text in texts]
        assert parse(texts)[0] == parse([float(text) for text in texts])[0]


@given(st.lists(st.integers(-(2**53) + 1, 2**53 - 1), min_size=1))
def test_every_spelling_of_a_whole_number_agrees(values):
    for form in "{}", "{:+}", "{}.0", "{}.000", "{}e0", " {} ", "{}.", "{:.18e}", "{:.25E}":
        assert parse([form.format(value) for value in values]) == parse(values)
    assert parse(values)[1] == values


@given(st.integers(2**53, 10**40))
def test_long_whole_numbers_are_exact(value):
    keys, found = parse([str(value), f"+{value}.00", str(value + 1), str(value * 10)])
    assert keys[0] == keys[1] and len(set(keys)) == 3
    assert found[0] == pytest.approx(value, rel=1e-14)
    assert parse([Decimal(value)])[0] == keys[:1]


@given(st.lists(st.decimals(-(10**6), 10**6, places=4), min_size=1))
def test_decimals_with_a_point_or_a_comma(values):
    commas = [str(value).replace(".", ",") for value in values]
    assert parse(commas, point=ord(",")) == parse(values)
    assert parse(values)[1] == [counted(float(value)) for value in values]


def test_missing_tokens_are_one_value_in_number_columns_only():
    tokens = ["", " ", "NA", "NaN", "nan", "NULL", "null", "\\N", "N/A", None]
    assert len(set(parse(tokens)[0])) == 1
    assert len(set(parse(tokens, modes.TEXT)[0])) == 8


def test_zero_padding_makes_text_unless_the_column_is_declared_numeric():
    assert math.isnan(parse(["007"])[1][0])
    assert parse(["007"], modes.PADDED_NUMBER)[1] == [7]


def test_random_text_is_a_number_exactly_when_it_is_spelled_as_one(rounds=20_000, seed=0):
    chance = random.Random(seed)
    pieces = [*"0123456789..eE+-x/: ", "00", "12345678", "999999999999", "é"]
    texts = ["".join(chance.choices(pieces, k=chance.randint(1, 7))) for _ in range(rounds)]
    for text, found in zip(texts, parse(texts)[1], strict=True):
        if not GRAMMAR.fullmatch(text.strip()) or math.isinf(float(text)):
            assert math.isnan(found), text
        elif abs(float(text)) > 1e-300:
            assert found == pytest.approx(float(text), rel=2**-24), text


@pytest.mark.parametrize("point", ".,")
def test_long_numbers_read_alike_together_and_one_by_one(point):
    chance = random.Random(0)

    def digits(most):
        return "".join(chance.choices("00123456789", k=chance.randint(0, most)))

    texts = [
        chance.choice(["", "", "-"])
        + chance.choice(["0", digits(3), digits(9), digits(21)])
        + chance.choice(["", ".", point, point + "0" * chance.randint(1, 6)])
        + chance.choice(["", "000", digits(8), digits(20), digits(20), digits(4) + "x"])
        for _ in range(20_000)
    ]
    together = parse(texts, point=ord(point))
    one_by_one = parse([f" {text}" for text in texts], point=ord(point))  # spaces force it
    assert together[0] == one_by_one[0]
    assert np.array(together[1]).tobytes() == np.array(one_by_one[1]).tobytes()
    assert 0.5 < np.isfinite(together[1]).mean() < 0.95
