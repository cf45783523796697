import pytest

from fastlogreg.errors import DataError
from fastlogreg.sources.paths import find_file, find_files


@pytest.fixture
def log(tmp_path):
    for name in "day=10/a.csv", "day=9/a b.csv", "day=9/_SUCCESS", "day=9/.a.crc", "_tmp/a.csv":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "day=*", "**/*.csv"])
def test_days_come_in_order_and_markers_are_left_out(log, pattern):
    assert [file.partitions["day"] for file in find_files(log / pattern)] == ["9", "10"]


def test_a_file_url_is_a_path(log):
    path = log / "day=9" / "a b.csv"
    assert find_file(path.as_uri()) == find_file(path)


def test_wrong_paths(log):
    for pattern, problem in [
        ("*.tsv", "no data files match"),
        ("absent", "No such file"),
        ("day=9", "is a folder"),
        ("day=*/*.csv", "matches several files"),
    ]:
        with pytest.raises(DataError, match=problem):
            find_file(log / pattern)


def test_a_fingerprint_follows_the_bytes_and_not_the_name(tmp_path):
    for name, text in zip("abc", ["same", "same", "else"], strict=True):
        (tmp_path / name).write_text(text)
    first, second, third = (file.fingerprint(4) for file in find_files(tmp_path))
    assert first == second != third
