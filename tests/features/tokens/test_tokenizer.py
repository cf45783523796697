"""The tokeniser against plain Python, on seeded random cells."""

import json
import os
import random
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from docs.reference_scorer import hash_word, murmur, text_of
from fastlogreg import DataError
from fastlogreg.features.cells.columns import VALUE, WORD_PAIR, Column
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.tokens.members import Members, indexed_values
from fastlogreg.features.tokens.sources import TokenSource, TokenSyntax
from fastlogreg.io.chunk import POINT, Chunk, numbered

SEED = 2**63 + 12345
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "12"))
SPELLING = Spelling(missing_words=True)
TAGS = Column("", "list", format="|", spelling=SPELLING)
WEIGHTED = Column("", "weighted", format="|", mark=":", limit=1e18, spelling=SPELLING)
NAMESPACE = Column(
    "", "weighted", format=" ", mark=":", limit=1e18, spelling=Spelling(namespace=True)
)
WORDS = Column("", "words", spelling=SPELLING)
LITERALS = Column("", "list", spelling=SPELLING)
VECTOR = Column("", "vector", spelling=SPELLING)


def read(column, cells, kind=VALUE):
    """For each cell its keys, values and names; None for a bad one."""
    array = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())
    source = TokenSource.of_array(TokenSyntax.of(column, SEED, kind), array, POINT)
    found, plain = (Members.read([source], np.arange(len(array)), 0, has) for has in (True, False))
    assert (found.cells == plain.cells).all()
    assert (found.keys[found.places(0)] == plain.keys[plain.places(0)]).all()
    rows = []
    for row, (first, count) in enumerate(found.cells[:, 0].tolist()):
        own = np.arange(first, first + count)
        names = [name.decode().strip() for name in found.texts(0, own, 1000)]
        members = found.keys[own].tolist(), plain.values[own].tolist(), names
        rows.append(None if row in found.bad_rows else members)
    return rows


def key(text):
    return murmur(text.encode(), SEED)


def random_name(rng, letters="abcXYZ019._-é東 "):
    return "".join(rng.choices(letters, k=rng.choice([1, 1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 70])))


def numeral(rng):
    value = rng.choice([1, -1]) * rng.random() * 10 ** rng.randint(-6, 9)
    return rng.choice(["%.1f", "%.6f", "%r", "%.3e", "%d", "%+g", "%08.2f"]) % value


def some(rng, make):
    return [make(rng) for _ in range(rng.choice([0, 1, 2, 3, 8, 9, 40]))]


def rounds(make):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        yield [make(rng) for _ in range(rng.choice([1, 2, 63, 65, 130]))]


def test_a_list_is_a_set_in_the_order_of_its_keys():
    for lists in rounds(
        lambda rng: some(rng, lambda r: r.choice([random_name(r), "5.0", "5", ""]))
    ):
        expected = [sorted(map(key, set(map(text_of, own)) - {""} or {""})) for own in lists]
        forms = (
            (TAGS, ["|".join(own) for own in lists]),
            (TAGS, pa.array([["spare"], *lists], pa.list_(pa.string()))[1:]),
            (LITERALS, list(map(json.dumps, lists))),
            (LITERALS, list(map(repr, lists))),
        )
        for column, cells in forms:
            found = read(column, cells)
            assert [keys for keys, _, _ in found] == expected
            assert [[key(text_of(name)) for name in names] for _, _, names in found] == expected


def test_weighted_members_keep_their_order_and_their_values():
    def member(rng):
        return random_name(rng, "abc019.:é").strip(":") or "a", rng.choice([numeral(rng), "0", "1"])

    def members(rng):
        own = some(rng, member)
        return own if rng.random() < 0.5 else [(name, rng.choice("11170")) for name, _ in own]

    for lists in rounds(members):
        pairs = [[(name, float(value)) for name, value in own] for own in lists]
        texts = [[f"{name}:{value}" for name, value in own] for own in lists]
        forms = (
            (WEIGHTED, ["|".join(own) for own in texts], text_of),
            (WEIGHTED, pa.array(texts, pa.list_(pa.string())), text_of),
            (WEIGHTED, pa.array(pairs, pa.map_(pa.string(), pa.float64())), text_of),
            (
                Column("", "weighted", mark=":", limit=1e18, spelling=SPELLING),
                list(map(repr, pairs)),
                text_of,
            ),
            (NAMESPACE, [" \t ".join(own) for own in texts], str),
        )
        for column, cells, spell in forms:
            for own, (keys, values, names) in zip(pairs, read(column, cells), strict=True):
                kept = [pair for pair in own if pair[1]]
                assert names == [name for name, _ in kept]
                assert keys == [key(spell(name)) for name in names]
                assert values == pytest.approx([value for _, value in kept], rel=1e-15)


def test_words_are_folded_and_paired():
    def text(rng):
        return "".join(some(rng, lambda r: random_name(r, r.choice(["abcXYZ09 ,-\n", "aBéÉß …"]))))

    for texts in rounds(text):
        singles, pairs = read(WORDS, texts), read(WORDS, texts, WORD_PAIR)
        assert singles == read(WORDS, [unicodedata.normalize("NFD", own) for own in texts])
        for own, (keys, values, _), (pair_keys, _, _) in zip(texts, singles, pairs, strict=True):
            words = list(map(key, re.findall(r"\w+", own.casefold())))
            assert keys == sorted(set(words) or [key("")])
            assert values == pytest.approx([len(keys) ** -0.5] * len(keys))
            assert pair_keys == sorted(set(map(hash_word, words[1:], words)))


def chunk_of(cells, skips=False):
    return Chunk(len(cells), [pa.array(cells)], numbered("a", 0), skips=skips)


def test_indexed_values_are_read_as_written():
    def token(rng):
        return rng.randrange(10 ** rng.randint(1, 18)), rng.choice([numeral(rng), "0", "1"])

    def tokens(rng):
        own = some(rng, token)
        return own if rng.random() < 0.5 else [(index, rng.choice("1110")) for index, _ in own]

    for lists in rounds(tokens):
        cells = [" ".join(f"{index}:{value}" for index, value in own) for own in lists]
        found = indexed_values(chunk_of(cells), 0)
        assert np.diff(found.starts).tolist() == list(map(len, lists))
        assert found.indices.tolist() == [index for own in lists for index, _ in own]
        values = [float(value) for own in lists for _, value in own]
        assert found.values.tolist() == pytest.approx(values, rel=1e-15)


@pytest.mark.parametrize(
    "token", ["7", "a:1", ":1", "7:", "7:x", "7:nan", "7:1e999", "-7:1", "7:1:1"]
)
def test_a_bad_indexed_value_costs_only_its_row(token):
    cells = ["1:2 3:4", f"5:6 {token} 8:9", "10:11"]
    with pytest.raises(DataError, match=f"row 2: '{token}' is not index:value"):
        indexed_values(chunk_of(cells), 0)
    found = indexed_values(chunk := chunk_of(cells, skips=True), 0)
    assert [part.tolist() for part in found] == [[0, 2, 2, 3], [1, 3, 10], [2, 4, 11]]
    assert chunk.rejected == [1]


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        (WEIGHTED, " a : .5 |b|c:|d:NaN|:3|e:true", {"a": 0.5, "b": 1, "e": 1}),
        (WEIGHTED, "NULL", {}),
        (WEIGHTED, "a:high", None),
        (WEIGHTED, "a:inf", None),
        (WEIGHTED, "a:1,5", None),
        (
            NAMESPACE,
            ":2 a b:3 :1 c color:red NULL",
            {"a": 2, "b": 6, "c": 1, "color:red": 1, "NULL": 1},
        ),
        (NAMESPACE, "a:1.2.3", None),
        (NAMESPACE, "a:NaN", None),
    ],
)
def test_odd_values(column, cell, expected):
    [found] = read(column, [cell])
    assert (found and dict(zip(found[2], found[1], strict=True))) == expected


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("[new york, men's shoes, NA]", ["new york", "men's shoes", "NA"]),
        ('{a,"b, c",NULL}', ["a", "b, c"]),
        ("['a' 'b c'\n 'd']", ["a", "b c", "d"]),
        ("[ 1 22 -3]", ["1", "22", "-3"]),
        ("('a',)", ["a"]),
        ("[np.str_('a'), None]", ["a"]),
        (r'["say \"hi\"", "\ud83d\ude00", "a\\"]', ['say "hi"', "😀", "a\\"]),
        ("no list", ["no list"]),
        ("[]", [""]),
    ],
)
def test_lists_as_programs_write_them(cell, items):
    assert sorted(read(LITERALS, [cell])[0][2]) == sorted(items)


def test_any_bytes_stay_within_their_buffers():
    """Each cell reads the same among others as alone, at both ends of a buffer."""
    letters = [bytes([byte]) for byte in b"a1.0-e:|, \t\0'\"[](){}\\=\xff\xc3"]
    columns = TAGS, WEIGHTED, NAMESPACE, WORDS, LITERALS, VECTOR
    columns += (Column("", "weighted", mark=":", spelling=SPELLING),)

    def members(column, cells):
        source = TokenSource.of_array(TokenSyntax.of(column), pa.array(cells, pa.binary()), POINT)
        found = Members.read([source], np.arange(len(cells)), 0, True, most=20)
        part = found.values if column is VECTOR else found.keys
        return [part[first : first + count].tobytes() for first, count in found.cells[:, 0]]

    def cell(rng):
        inner = b"".join(rng.choices(letters, k=rng.choice([0, 1, 2, 5, 9, 62, 64, 200])))
        return rng.choice([b"%s", b"[%s]"]) % inner

    for cells in rounds(cell):
        for column in columns:
            assert members(column, cells)[:20] == [members(column, [own])[0] for own in cells[:20]]
