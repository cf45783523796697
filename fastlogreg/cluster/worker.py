"""What every task has in common on a worker: its checks, its messages and how objects reach it."""

import contextlib
import copyreg
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import fastlogreg
from fastlogreg.errors import DataError, FastlogregError
from fastlogreg.features.encoding import Encoding
from fastlogreg.jobs.walking import report_passed_over
from fastlogreg.learning.losses import LOSSES
from fastlogreg.learning.rules import RULES
from fastlogreg.system.memory import reuse_buffers
from fastlogreg.system.voice import Voice


def check_version(who: str, theirs: str | None, ours: str) -> None:
    if theirs != ours:
        installed = f"fastlogreg {theirs}" if theirs else "no fastlogreg"
        raise FastlogregError(
            f"{who} has {installed}, but this client has {ours}; "
            "install the same version everywhere"
        )


def perform(version: str, task: Callable[..., Any], given: dict[str, Any], *results: Any) -> Any:
    check_version("a worker", fastlogreg.__version__, version)  # it may have joined late
    reuse_buffers()  # Dask sets a trim threshold of 64 KB
    try:
        return task(*results, **given)
    except DataError as error:  # a row's error holds its chunk, which must not travel
        message = str(error)
    raise DataError(message)


def same(value: Any) -> Any:
    return value


def attribute(result: Any, name: str) -> Any:
    return getattr(result, name)


@dataclass
class Minutes(Voice):
    """A voice that writes down what a task says, for the client to pass on."""

    verbose: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    first_bad: str = ""
    has_read_all: bool = False

    def __post_init__(self) -> None:
        super().__init__()

    def note(self, text: str) -> None:
        self.notes.append(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    @contextlib.contextmanager
    def allowing_no_rows(self) -> Iterator[None]:
        """That is all that can be wrong once a share is read, and other shares may have rows."""
        try:
            yield
        except DataError:
            if not self.has_read_all:
                raise


@report_passed_over.register
def _write_down(voice: Minutes, passed_over: Counter[str], first_bad: str) -> None:
    voice.passed_over += passed_over
    voice.first_bad = voice.first_bad or first_bad
    voice.has_read_all = True


def pass_on(minutes: Sequence[Minutes], voice: Voice) -> Counter[str]:
    """Say what one machine would have: a warning about a column must hold for every share."""
    for note in dict.fromkeys(note for each in minutes for note in each.notes):
        voice.note(note)
    passed_over = sum((each.passed_over for each in minutes), Counter[str]())
    first_bad = next((each.first_bad for each in minutes if each.first_bad), "")
    report_passed_over(voice, passed_over, first_bad)
    for warning in minutes[0].warnings if minutes else ():
        if all(warning in each.warnings for each in minutes):
            voice.warn(warning)
    return passed_over


def _named(name: str) -> Any:
    return (LOSSES | RULES)[name]


# Losses and rules are compared by identity, and kernels are compiled for an encoding's own arrays.
for singleton in (LOSSES | RULES).values():
    copyreg.pickle(type(singleton), lambda own: (_named, (own.name,)))
copyreg.pickle(Encoding, lambda own: (Encoding, (own.columns, own.crosses, own.bits, own.dropped)))
