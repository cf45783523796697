import errno
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastlogreg.errors import DataError
from fastlogreg.runtime import outputs, urls
from fastlogreg.runtime.outputs import as_loaded, check_outputs, remove, replacing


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
            check_outputs({"the output": output}, {"an input": [path.as_uri()]})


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
        check_outputs({"the output": f"{bucket.url}/m"}, {"an input": [f"{bucket.url}/m"]})


def save(path, text, loaded=None):
    with replacing(path, loaded) as file:
        file.write(text)


@pytest.mark.parametrize("spelling", ["./a", "sub/../a", "soft", "hard", "here/a", "~/a", "{url}"])
def test_an_input_is_known_under_any_name(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "sub").mkdir()
    os.symlink("a", "soft")
    os.symlink(".", "here")
    other = spelling.format(url=(tmp_path / "a").as_uri())
    if spelling != "hard":  # while it does not exist yet
        with pytest.raises(DataError, match="both the checkpoint and the output"):
            check_outputs({"the output": "a", "the checkpoint": other}, {})
    (tmp_path / "a").touch()
    os.link("a", "hard")
    writes, reads = {"the output": "a", "the checkpoint": None}, {"the model": [other, None]}
    with pytest.raises(DataError, match="both the model and the output"):
        check_outputs(writes, reads)
    check_outputs(writes, reads, allowed=[("the output", "the model")])
    with pytest.raises(DataError, match="both an input and the output"):
        check_outputs(writes, reads | {"an input": [other]}, [("the output", "the model")])


def test_redirected_standard_input_is_an_input(cli, clicks, tmp_path):
    clicks(100).to_csv(path := tmp_path / "a.csv", index=False)
    with open(path) as source:
        done = cli("train", "-", "--label", "click", "-o", "a.csv", stdin=source, status=1)
    assert "both an input and the output" in done.stderr


def test_a_descriptor_is_an_output_and_a_device_is_nobody_s(tmp_path):
    with open(path := tmp_path / "a", "ab") as file, pytest.raises(DataError, match="both"):
        check_outputs({"standard output": file.fileno()}, {"an input": [path]})
    check_outputs({"the output": os.devnull, "the report": os.devnull}, {"an input": [os.devnull]})


def test_a_url_is_known_under_any_spelling(bucket, tmp_path):
    for output, source in [
        (f"{bucket.url}/a/m", f"S3://{bucket.name}/a/./m"),
        ("memory://a/m", "memory:///a//m"),
        (tmp_path / "m", f"local://{tmp_path}/m"),
    ]:
        with pytest.raises(DataError, match="both an input and the output"):
            check_outputs({"the output": output}, {"an input": [source]})
    check_outputs({"the output": f"{bucket.url}/m"}, {"an input": [f"memory://{bucket.name}/m"]})


@pytest.mark.parametrize("where", ["disk", "s3", "memory"])
def test_a_file_that_changed_since_it_was_loaded_is_kept(tmp_path, bucket, where):
    folder = {"disk": tmp_path, "s3": bucket.url, "memory": f"memory://{bucket.name}"}[where]
    save(path := f"{folder}/m", b"mon")
    first, second = as_loaded(path), as_loaded(path)
    save(path, b"tue", first)
    after = as_loaded(path)
    with pytest.raises(DataError, match="m changed since it was loaded"):
        save(path, b"wed", second)
    assert as_loaded(path) == after
    save(f"{folder}/other", b"old")
    save(f"{folder}/other", b"wed", second)
    left = os.listdir(folder) if where == "disk" else urls.files_under(folder)
    assert sorted(left) == ["m", "other"]


def test_of_writers_that_finish_together_one_wins(tmp_path, monkeypatch):
    save(path := tmp_path / "m", b"old")
    loaded, rename, together = as_loaded(path), os.replace, threading.Barrier(4)

    def slow_rename(*names):
        threading.Event().wait(0.05)
        rename(*names)

    def finish():
        with replacing(path, loaded):
            together.wait()

    monkeypatch.setattr(os, "replace", slow_rename)
    with ThreadPoolExecutor(4) as pool:
        errors = [each.exception() for each in [pool.submit(finish) for _ in range(4)]]
    assert errors.count(None) == 1 and os.listdir(tmp_path) == ["m"]


def test_on_windows_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path, monkeypatch):
    save(path := tmp_path / "m", b"old")
    rename, is_open = os.replace, [True, True, False, True]

    def replace(*names):
        if is_open.pop(0):
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(*names)

    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(os, "replace", replace)
    save(path, b"new")
    monkeypatch.setattr(outputs, "IN_USE_SECONDS", -1)
    with pytest.raises(DataError, match="Access is denied"):
        save(path, b"newer")
    assert os.listdir(tmp_path) == ["m"] and path.read_text() == "new"


def test_files_without_inode_numbers_are_told_apart_by_path(tmp_path, monkeypatch):
    def unnumbered(*arguments, stat=os.stat, **keywords):
        mode, _, *rest = stat(*arguments, **keywords)
        return os.stat_result([mode, 0, *rest])

    for path in (first := tmp_path / "a" / "m"), (second := tmp_path / "b" / "m"):
        path.parent.mkdir()
        path.touch()
    monkeypatch.setattr(os, "stat", unnumbered)
    check_outputs({"the output": first}, {"an input": [second]})
    with pytest.raises(DataError, match="both an input and the output"):
        check_outputs({"the output": first}, {"an input": [tmp_path / "b/../a/m"]})
