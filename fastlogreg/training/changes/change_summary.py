"""The record of a model's changes, in words."""

import itertools
from collections.abc import Iterator, Sequence

from fastlogreg.errors import listed
from fastlogreg.runtime.reporter import Reporter
from fastlogreg.state.change import SET, Change
from fastlogreg.state.log import TrainingLog

MOST_NAMES = 10  # on one line


def change_lines(changes: Sequence[Change]) -> Iterator[tuple[Change, str]]:
    """What one run did by one action, as a line of text, with the first of those changes."""
    for _, group in itertools.groupby(changes, lambda each: (each.time, each.rows, each.action)):
        own = list(group)
        yield own[0], f"{own[0].action} {listed(list(map(_described, own)), MOST_NAMES)}"


def report_changes(before: TrainingLog, after: TrainingLog, reporter: Reporter) -> None:
    """Say what a run has changed."""
    for _, line in change_lines(after.changes[len(before.changes) :]):
        reporter.note(f"change: {line}")


def _described(change: Change) -> str:
    if change.action == SET:
        old, new = ("none" if each is None else f"{each:g}" for each in (change.old, change.new))
        return f"{change.name} from {old} to {new}"
    role = change.new or change.old
    return f"{change.name} ({role})" if role else change.name
