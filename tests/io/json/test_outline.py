import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlogreg.io import keys
from fastlogreg.io.json.outline import BROKEN, EMPTY, GOOD, Outline

texts = st.text('ab"\\é{}[],: \n', max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(texts, values, max_size=4)
SEEDED = settings(max_examples=150)


def outline(text):
    return Outline.of(np.frombuffer(text + b"\n", np.uint8), with_members=True)


def paths_in(value, above=()):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (*above, key)
            yield from paths_in(inner, (*above, key))
    elif isinstance(value, list):
        yield from (p for item in value if isinstance(item, dict) for p in paths_in(item, above))


def paths_of(tree, above=()):
    for key, child in tree.children.items():
        yield from [(*above, key)] * child.count
        yield from paths_of(child, (*above, key))


@SEEDED
@given(st.lists(objects, min_size=1, max_size=3), st.booleans(), st.sampled_from(["", " \t"]))
def test_it_finds_the_keys_and_the_values_that_python_does(rows, as_ascii, space):
    separators = f"{space},{space}", f"{space}:{space}"
    lines = (json.dumps(row, ensure_ascii=as_ascii, separators=separators) for row in rows)
    found = outline(text := "\n".join(lines).encode())
    assert list(found.grades) == [GOOD] * len(rows)
    assert sorted(paths_of(found.keys)) == sorted(paths_in(rows))
    members = [json.loads(text[start:end]) for _, start, end in found.members]
    assert repr(members) == repr([value for row in rows for value in row.values()])


@SEEDED
@given(objects, st.data())
def test_damage_stays_in_its_line_and_a_cut_is_always_seen(row, data):
    line = json.dumps(row).encode()
    cut = data.draw(st.integers(1, len(line) - 1))
    damaged = line[:cut] + data.draw(st.sampled_from([b'"', b"\\", b"{", b"]", b","])) + line[cut:]
    grades = outline(b"\n".join([line[:cut], line, damaged, b" \r", line])).grades
    assert list(grades[[0, 1, 3, 4]]) == [BROKEN, GOOD, EMPTY, GOOD]


def test_integers_are_told_apart_by_what_holds_them():
    cases = {10**15 - 1: keys.INTEGER, -(2**53): keys.LONG, 9 * 10**18: keys.LONG, 2**63: keys.HUGE}
    found = outline(json.dumps({str(each): each for each in cases}).encode()).keys
    assert [child.kinds for child in found.children.values()] == list(cases.values())


def test_the_keys_of_a_large_map_are_not_kept():
    row = {"map": {str(at): {"a": 1} for at in range(5000)}, **dict.fromkeys(map(str, range(5000)))}
    found = outline(json.dumps(row).encode()).keys.children
    assert len(found) == 5001
    assert (found["map"].children, found["map"].other_kinds) == ({}, keys.OBJECT)
