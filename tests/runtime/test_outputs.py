import os

import pytest

from fastlogreg.errors import DataError
from fastlogreg.runtime.outputs import check_output, remove, replacing


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    (path := tmp_path / "m").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == ["m"] and path.read_text() == "old"


def test_replacing_keeps_the_link_and_the_mode(tmp_path):
    (path := tmp_path / "m").touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    with replacing(link.as_uri()) as file:
        file.write(b"new")
    assert link.is_symlink() and path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_outputs_that_would_fail_are_refused_at_once(tmp_path):
    (path := tmp_path / "data").touch()
    for output, problem in [
        (tmp_path, "it is a folder"),
        (tmp_path / "absent" / "m", "No such file"),
        (path, "both an input and the output"),
    ]:
        with pytest.raises(DataError, match=problem):
            check_output(output, [path.as_uri()])


def test_removing_twice(tmp_path):
    (path := tmp_path / "m").touch()
    remove(path)
    remove(path)
    assert not path.exists()


def test_a_failed_write_keeps_the_old_object(bucket):
    bucket.put("m", "old")
    with pytest.raises(KeyboardInterrupt), replacing(f"{bucket.url}/m") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert bucket.files() == ["m"] and bucket.get("m") == b"old"
    with pytest.raises(DataError, match="both an input and the output"):
        check_output(f"{bucket.url}/m", [f"{bucket.url}/m"])
