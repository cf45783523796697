import contextlib
import os
import re
import select
import sys
import termios
from types import SimpleNamespace

import pytest

from fastlogreg.runtime import reporter
from fastlogreg.runtime.reporter import Reporter


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(reporter, "time", clock)
    return clock


def test_a_log_gets_plain_lines_that_grow_further_apart(clock, capsys):
    speaker = Reporter(None, command=True)
    for clock.now in range(1, 200):
        speaker.progress(1000 * clock.now, clock.now / 200, 0.5)
    lines = capsys.readouterr().err.split("\n")
    assert lines[0] == "5,000 rows, 1,000 rows/s, loss 0.5000, 3:15 left"
    assert [line.split(",")[0] for line in lines] == ["5", "10", "20", "40", "80", "140", ""]


@pytest.mark.parametrize("size", [(24, 100), (0, 0)])
def test_a_terminal_gets_a_bar_that_is_cleared_before_a_message(clock, size):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, size)
    with open(terminal, "w", encoding="utf-8") as stream, contextlib.redirect_stderr(stream):
        speaker, clock.now = Reporter(None, command=True), 1
        speaker.progress(500, 0.25, 0.5)
        speaker.note("done")
        shown = b""
        while b"done" not in shown and select.select([screen], [], [], 5)[0]:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert re.search(r" 25%\|.*\| 500 rows, 500 rows/s, loss 0.5000, 0:03 left", shown.decode())
    assert re.search(rb"\r +\rdone", shown)


def test_quiet_still_warns(clock, capsys):
    speaker, clock.now = Reporter(False, command=True), 99
    speaker.note("note")
    speaker.progress(1, 0.5)
    speaker.warn("odd")
    assert capsys.readouterr() == ("", "warning: odd\n")
    with pytest.warns(UserWarning, match="odd"):
        Reporter().warn("odd")


def test_data_cannot_drive_a_terminal(capsys):
    Reporter().say("é\x1b[2J\n\udcff")
    assert capsys.readouterr().err == "é\\x1b[2J\\n\\udcff\n"


def test_without_standard_error_nothing_strays_into_the_results(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    Reporter(True).note("note")
    Reporter(True).progress(1, 0.5)
    assert capsys.readouterr().out == ""
