"""What every task has in common on a worker: its checks, its messages and how objects reach it."""

import contextlib
import copyreg
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import fastlogreg
from fastlogreg.errors import DataError, FastlogregError
from fastlogreg.features.spec import FeatureSpec
from fastlogreg.models.losses import LOSSES
from fastlogreg.optim.optimizers import RULES
from fastlogreg.runtime.memory import reuse_buffers
from fastlogreg.runtime.reporter import Reporter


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
class BufferedReporter(Reporter):
    """A voice that writes down what a task says, for the client to pass on."""

    verbose: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    first_bad: str = ""
    has_read_all: bool = False

    def __post_init__(self) -> None:
        super().__init__()

    def note(self, text: str) -> None:
        self.notes.append(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def passed_over(self, counts: Counter[str], first_bad: str) -> None:
        self.skipped += counts
        self.first_bad = self.first_bad or first_bad
        self.has_read_all = True

    @contextlib.contextmanager
    def allowing_no_rows(self) -> Iterator[None]:
        """That is all that can be wrong once a share is read, and other shares may have rows."""
        try:
            yield
        except DataError:
            if not self.has_read_all:
                raise


def pass_on(minutes: Sequence[BufferedReporter], reporter: Reporter) -> Counter[str]:
    """Say what one machine would have: a warning about a column must hold for every share."""
    for note in dict.fromkeys(note for each in minutes for note in each.notes):
        reporter.note(note)
    passed_over = sum((each.skipped for each in minutes), Counter[str]())
    first_bad = next((each.first_bad for each in minutes if each.first_bad), "")
    reporter.passed_over(passed_over, first_bad)
    for warning in minutes[0].warnings if minutes else ():
        if all(warning in each.warnings for each in minutes):
            reporter.warn(warning)
    return passed_over


def _named(name: str) -> Any:
    return (LOSSES | RULES)[name]


# Losses and rules are compared by identity, and kernels are compiled for an encoding's own arrays.
for singleton in (LOSSES | RULES).values():
    copyreg.pickle(type(singleton), lambda own: (_named, (own.name,)))
copyreg.pickle(
    FeatureSpec, lambda own: (FeatureSpec, (own.columns, own.crosses, own.bits, own.dropped))
)
