import errno
import io
import os
import sys

import pytest

from fastlogreg.runtime.stdout import WindowsOutput, prepare_stdout


def test_redirected_text_is_utf_8_on_windows(tmp_path, monkeypatch):
    with open(tmp_path / "out", "w", encoding="cp1252") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        patch.setattr(sys, "platform", "win32")
        prepare_stdout()
        print("é東\udcff", end="", flush=True)
    assert (tmp_path / "out").read_bytes() == "é東\\udcff".encode()


class Refusing(io.FileIO):
    def write(self, data):
        raise OSError(errno.EINVAL, "Invalid argument")


class RefusingOutput(WindowsOutput, Refusing):
    pass


def test_only_a_pipe_s_invalid_argument_is_a_broken_pipe(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for place, expected in (writer, BrokenPipeError), (tmp_path / "out", OSError):
        with RefusingOutput(place, "w") as output, pytest.raises(OSError) as caught:
            output.write(b"a")
        assert caught.type is expected
