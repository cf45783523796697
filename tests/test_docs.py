"""Each page's `python` and `sh` blocks run in order, in an empty folder with a copy of data/.

A block is skipped if it has another language, or follows the line `<!-- not run -->`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *<!-- not run -->\n+)? *```(\w*)[^\n]*\n(.*?)^ *```$", re.M | re.S)


def runnable(text):
    """Blank lines come before each block's code, so that errors give the page's line numbers."""
    return [
        (block[2], "\n" * text.count("\n", 0, block.start(3)) + textwrap.dedent(block[3]))
        for block in BLOCK.finditer(text)
        if block[2] in ("python", "sh") and not block[1]
    ]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The commands `python` and `fastlogreg` are this interpreter's."""
    shutil.copytree(ROOT / "data", tmp_path / "work" / "data")
    for name, arguments in ("python", ""), ("fastlogreg", "-m fastlogreg"):
        script = tmp_path / name
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path / "work")
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, readers_folder):
    namespace = {"__name__": "__main__"}
    for language, code in runnable(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            shell = ["bash", "-e", "-o", "pipefail", "-c", code]
            subprocess.run(shell, stdin=subprocess.DEVNULL, check=True, timeout=600)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_files_exist(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_which_blocks_run():
    text = (
        "```sh\na\n```\n<!-- not run -->\n```sh\nb\n```\n```text\nc\n```\n  ```python\n  d\n  ```"
    )
    assert runnable(text) == [("sh", "\na\n"), ("python", "\n" * 11 + "d\n")]
