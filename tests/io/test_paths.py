import pytest

from fastlogreg.errors import DataError
from fastlogreg.io.paths import File, find_file, find_files
from fastlogreg.runtime.outputs import check_outputs


@pytest.fixture
def log(tmp_path):
    passed_over = "day=9/_SUCCESS", "day=9/.a.crc", "_tmp/a.csv", "day=11/a.csv._COPYING_"
    for name in "day=10/a.csv", "day=9/a b.csv", *passed_over:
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


@pytest.mark.parametrize(
    "pattern", ["", "*.csv", "**/*.csv", "d*/", "d?/b.csv", "_*", "x[1].csv", "d[!1]*", "*/**/c*"]
)
def test_globs_match_as_on_disk(bucket, tmp_path, pattern):
    for key in "a.csv", "x[1].csv", "d9/b.csv", "d10/b.csv", "d9/e/c.txt", "d9/.crc", "_part":
        bucket.put(key, "x")
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_text("x")
    remote, local = (
        [file.path.removeprefix(root) for file in find_files(f"{root}/{pattern}")]
        for root in (bucket.url, str(tmp_path))
    )
    assert remote == local


def test_a_missing_bucket(store, monkeypatch):
    monkeypatch.setattr("fastlogreg.runtime.urls.EARLY_RETRY_SECONDS", 0)
    with pytest.raises(DataError, match=r"s3://absent/\*.csv: there is no such file or bucket"):
        find_files("s3://absent/*.csv")
    with pytest.raises(DataError, match=r"cannot write s3://absent/m: .*NO_SUCH_BUCKET"):
        check_outputs({"the output": "s3://absent/m"}, {})


def test_an_unfinished_copy_that_a_shell_names_is_passed_over(log):
    assert len(find_files([log / "day=10/a.csv", log / "day=11/a.csv._COPYING_"])) == 1
    with pytest.raises(DataError, match="no data files match"):
        find_files(log / "day=11")


def test_a_url_is_split_on_slashes_on_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.sep", "\\")
        found = [File(path, 1).partitions for path in ("s3://b/day=7/a", "c:\\day=7\\a", "day=7/a")]
    assert found == [{"day": "7"}] * 3
