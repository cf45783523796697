import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastlogreg.io.sparse.marks import find_marks

RUNS = st.sampled_from([b"a", b"x" * 61, b"\xff" * 64, b":", b" ", b"|", b"\n", b"\t", b"|" * 70])


@given(st.lists(RUNS, max_size=40).map(b"".join), st.booleans())
def test_the_marks_are_those_that_patterns_find(text, odd_colons):
    expected = [match.start() for match in re.finditer(rb"[\0-\x1f|]", text)]
    for word in re.finditer(rb"[^\0- |]+", text) if odd_colons else ():
        colons = [at for at in range(*word.span()) if text[at] == ord(":")]
        expected += colons if word[0].startswith(b":") else colons[1:]
    marks, lines = find_marks(np.frombuffer(text, np.uint8), b"||", odd_colons)
    assert (marks.tolist(), lines) == (sorted(expected), text.count(b"\n"))
