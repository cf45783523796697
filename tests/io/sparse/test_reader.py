"""Random bytes, for the kernels that cut lines and for all that reads their cells."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest

from fastlogreg import DataError, LinearRegression

GOOD = {
    "vw": b"1 2 .5 'tag|a x y:2 |b:2 :3 z |a w\n0 | x k:red |c 7\n",
    "libffm": b"1 qid:2 0:1:1 1:2:0.5 0:3:1 # c\n0 2:4:1\n",
    "libsvm": b"1 qid:2 1:1 4:0.5 9:1e-3 # c\n0 3:1 2:1\n",
}
PIECES = [
    *(bytes([byte]) for byte in b"|||:::   \n\n\t\r#',.-+e019ax\0\xff"),
    *(b"qid:", b"\xef\xbb\xbf", b"nan", b"1e999", b"9" * 20, b"x" * 70, b":1", b" |z", b"7:7:7"),
]


def damaged(good, random):
    text = bytearray(good * random.integers(1, 12))
    for _ in range(random.integers(1, 12)):
        at = random.integers(len(text) + 1)
        text[at : at + random.integers(4) ** 2] = PIECES[random.integers(len(PIECES))]
    return bytes(text)


def fuzz(kind, folder, rounds):
    """A line's score is the same wherever it is, and whatever damage its neighbours have."""
    path, random = folder / kind, np.random.default_rng(0)
    path.write_bytes(GOOD[kind] * 20)
    model = LinearRegression(bits=10, epochs=1).fit(path)

    def scores(text):
        path.write_bytes(text)
        return model.predict(path, format=kind, on_bad_rows="skip")

    around = scores(GOOD[kind] * 2)
    for _ in range(rounds):
        text = damaged(GOOD[kind], random)
        inside = scores(GOOD[kind] * 2 + text + b"\n" + GOOD[kind] * 2)
        np.testing.assert_allclose([inside[:4], inside[-4:]], [around, around], rtol=1e-6)
        with contextlib.suppress(DataError):  # it may now start like a format that is refused
            np.testing.assert_allclose(scores(text + b"\n"), inside[4:-4], rtol=1e-6)
        for options in {}, {"on_bad_rows": "skip"}, {"format": kind}:
            with contextlib.suppress(DataError):
                model.evaluate(path, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", GOOD)
def test_damage_spoils_only_its_own_lines(kind, tmp_path):
    fuzz(kind, tmp_path, 60)


def test_no_job_on_a_table_imports_their_kernels(clicks, tmp_path):
    clicks(50).to_csv(tmp_path / "log.csv", index=False)
    command = "-X importtime -m fastlogreg train {0}/log.csv --label click -o {0}/m"
    arguments = [word.format(tmp_path) for word in command.split()]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    names = {line.split()[-1] for line in done.stderr.splitlines()}
    loaded = {name for name in names if "io.sparse." in name or "libsvm" in name}
    assert loaded == {"fastlogreg.io.sparse.layout", "fastlogreg.io.sparse.signatures"}
