"""Whichever way a block is read, its cells are those that pyarrow finds in the whole file."""

import io
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv

from fastlogreg.errors import DataError
from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.io.csv.scanner import scan

PLAIN = st.text("abc019.-é", max_size=12) | st.text("xy", min_size=60, max_size=140)
AWKWARD = st.text('ab1 ,;|\t"\n\ré', max_size=8)


def with_pyarrow(data, separator, names):
    table = csv.read_csv(
        io.BytesIO(data),
        parse_options=csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [names, *(list(row.values()) for row in table.to_pylist())]


@st.composite
def files(draw):
    separator, ending = draw(st.sampled_from(",;|\t")), draw(st.sampled_from(["\n", "\r\n"]))
    names = [f"name{index}" for index in range(draw(st.integers(2, 20)))]
    plain, awkward = draw(st.lists(PLAIN, min_size=1)), draw(st.lists(AWKWARD, min_size=1))
    needless, rare = draw(st.sampled_from([0, 0.3, 1])), draw(st.sampled_from([0, 0.003, 0.3]))
    chance = random.Random(draw(st.integers()))

    def cell():
        text = chance.choice(awkward if (odd := chance.random() < rare) else plain)
        return '"' + text.replace('"', '""') + '"' if odd or chance.random() < needless else text

    rows = [[cell() for _ in names] for _ in range(chance.randrange(150))]
    lines = [separator.join(row) + ending * (chance.random() < rare) for row in rows]
    text = ending.join([separator.join(names), *lines]) + ending * (not rows or draw(st.booleans()))
    return text.encode(), separator, names


@settings(max_examples=150)
@given(files(), st.none() | st.integers(16, 2000), st.integers(1, 4))
def test_cells_match_pyarrow_for_any_block_size_and_thread_count(read, file, block, threads):
    data, separator, names = file
    assert read(data, block, names, n_jobs=threads) == with_pyarrow(data, separator, names)


def scanned(data):
    dialect = Dialect(",", False, False, ["a", "b"], header_line=b"a,b")
    return scan(np.frombuffer(data, np.uint8), dialect)[0]


@pytest.mark.parametrize("data", [b"1,2\n", b'"1",""\r\n', b",\n" * 100, "é,x\n".encode()])
def test_the_scanner_takes_plain_blocks(data):
    assert scanned(data) is not None


@pytest.mark.parametrize(
    "data",
    [b"1\n2,3,4\n", b'"1,2"\n', b'"1""",2\n', b"1,2\n\n", b"1\r,2\n", b"1,2\na,b\n", b'","\n'],
)
def test_the_scanner_declines_all_others(data):
    assert scanned(data) is None


def test_mutated_files_are_read_alike_in_any_block_size_or_refused(read, rounds=300, seed=0):
    chance = random.Random(seed)
    splices = [b'"', b'""', b",", b"\n", b"\r\n", b"\r", b" ", b"\0", b"\xff", b"\xef\xbb\xbf", b""]
    splices += [b"\\", b'\\"', b"\\\n", b"\\,", b',"', b'"\n']

    def outcome(data, block):
        try:
            return read(data, block, ["left"], header=True, sep=",", n_jobs=1)
        except DataError:
            return None

    for _ in range(rounds):
        data = bytearray(b"left,mid,right\n" + b"7,ab,c\n" * 60 + b'1,"x y",\n22,,z\n' * 10)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(440, len(data))
            data[at : at + chance.randrange(3)] = chance.choice(splices)
        assert outcome(bytes(data), 9999) == outcome(bytes(data), chance.randint(1, 60)), data[430:]
