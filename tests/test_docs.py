"""Each page's `python` and `sh` blocks run in order, in an empty folder with a copy of data/.

A block is skipped if it has another language, or follows the line `<!-- not run -->`.

What a page says that a block prints is compared with its standard output: a `text` block right
after it is all of that, and a comment after `print(...)` is a part. In both, `...` is any text.
A decimal may be off by `TOLERANCE`, since where L-BFGS stops depends on the processor's rounding.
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
OUTPUT = re.compile(r"\s*```text\n(.*?)^ *```$", re.M | re.S)
PRINTED = re.compile(r"^ *print\(.*\) +# (.*)", re.M)
DECIMAL = r"-?\d+\.\d+(?:e[-+]\d+)?"
TOLERANCE = 5e-4


def runnable(text):
    """Each block's language, its code, and what the page says that it prints.

    Blank lines come before the code, so that errors give the page's line numbers.
    """
    for block in BLOCK.finditer(text):
        if block[2] in ("python", "sh") and not block[1]:
            code = "\n" * text.count("\n", 0, block.start(3)) + textwrap.dedent(block[3])
            stated = [f"...{part}..." for part in PRINTED.findall(code)]
            whole = OUTPUT.match(text, block.end())
            yield block[2], code, [*stated, whole[1]] if whole else stated


def agrees(stated, printed):
    stated, printed = (" ".join(text.split()) for text in (stated, printed))
    decimals = re.findall(DECIMAL, printed)

    def pattern(piece):
        if not re.fullmatch(DECIMAL, piece):
            return ".*" if piece == "..." else re.escape(piece)
        close = [decimal for decimal in decimals if abs(float(decimal) - float(piece)) < TOLERANCE]
        return f"(?:{'|'.join(map(re.escape, [piece, *close]))})"

    pieces = re.split(rf"({DECIMAL}|\.\.\.)", stated)
    return re.fullmatch("".join(map(pattern, pieces)), printed)


def run_examples(page, capfd):
    namespace = {"__name__": "__main__"}
    for language, code, outputs in runnable(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            shell = ["bash", "-e", "-o", "pipefail", "-c", code]
            subprocess.run(shell, stdin=subprocess.DEVNULL, check=True, timeout=600)
        printed = capfd.readouterr().out
        for stated in outputs:
            if not agrees(stated, printed):
                pytest.fail(f"{code.strip()}\n\n{page.name} says:\n{stated}\nIt prints:\n{printed}")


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
def test_the_examples_print_what_the_page_says(page, readers_folder, capfd):
    run_examples(page, capfd)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\necho a; echo b 12\n```\n\n```text\n...\nb   {}\n```",
        "```python\nprint('a', 3 * 4, 'b')  # {} b\n```",
        "```python\nprint('loss', 0.4121)  # loss 0.4{}\n```",
    ],
)
def test_an_output_that_is_wrongly_stated_fails(text, tmp_path, capfd):
    (page := tmp_path / "page.md").write_text(text.format(12))
    run_examples(page, capfd)
    page.write_text(text.format(13))
    with pytest.raises(pytest.fail.Exception, match="It prints"):
        run_examples(page, capfd)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_files_exist(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_which_blocks_run():
    text = (
        "```sh\na\n```\n<!-- not run -->\n```sh\nb\n```\n```text\nc\n```\n  ```python\n  d\n  ```"
    )
    assert list(runnable(text)) == [("sh", "\na\n", []), ("python", "\n" * 11 + "d\n", [])]
