import subprocess
import sys

import pytest

from fastlogreg.cli.parser import parse
from fastlogreg.commands import warmup
from fastlogreg.commands.warmup import BYTES_PER_SLOT, MOST_WARMED, TINY_BYTES


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("train large --threads 2", [MOST_WARMED]),
        ("tune - --threads 2 --bits 28", [MOST_WARMED]),
        ("train large --threads 2 --bits 10", [BYTES_PER_SLOT << 10]),
        ("train large --threads 2 --resume old", []),
        ("train tiny --threads 2 --resume old", []),
        ("train tiny --threads 2", ["small pages"]),
        ("train large --threads 1", []),
        ("train large --threads 2 --scheduler address", []),
        ("evaluate model large --threads 2", []),
    ],
)
def test_memory_is_prepared_to_suit_the_job(tmp_path, monkeypatch, command, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "large").write_bytes(bytes(TINY_BYTES))
    (tmp_path / "tiny").write_bytes(bytes(TINY_BYTES - 1))
    done = []
    monkeypatch.setattr(warmup, "warming", done.append)
    monkeypatch.setattr(warmup, "avoid_huge_pages", lambda: done.append("small pages"))
    output = [] if command.startswith("evaluate") else ["-o", "out"]
    warmup.prepare_memory(parse([*command.split(), "--label", "y", *output]))
    assert done == expected


def test_it_is_imported_before_any_library():
    check = "import sys, fastlogreg.commands.warmup; assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
