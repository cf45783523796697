"""Choose benchmarks by name, and print their figures as Markdown."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median


def add_only(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Add ``--only NAME,...``, which defaults to all the names."""
    known = list(names)

    def chosen(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"no {unknown[0]!r}; choose from {', '.join(known)}")
        return text.split(",")

    parser.add_argument(
        "--only", type=chosen, default=known, metavar="NAME,...", help=", ".join(known)
    )


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, padding short rows."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join([*row, *[""] * (len(header) - len(row))]) + " |")


def number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def spread(values: Sequence[float]) -> str:
    """The median, and in brackets the least and the greatest."""
    middle = median(values)
    spec = ".2f" if middle < 10 else ".1f"
    return f"{middle:{spec}}" + f" ({min(values):{spec}}-{max(values):{spec}})" * (len(values) > 1)


def duration(seconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if abs(seconds) >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def machine(*packages: str) -> str:
    """The processor and the versions that the figures belong to."""
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    processor = models[0] if models else platform.machine()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}."
