"""What tasks have to tell the user: kept on the workers, and said once by the client."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from fastlogreg.errors import DataError
from fastlogreg.runtime.reporter import Reporter


class BufferedReporter(Reporter):
    """A reporter that keeps its messages instead of printing them."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.first_bad = ""
        self.has_read_all = False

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
        """That is all that can be wrong once a shard is read, and other shards may have rows."""
        try:
            yield
        except DataError:
            if not self.has_read_all:
                raise


def replay(buffers: Sequence[BufferedReporter], reporter: Reporter) -> Counter[str]:
    """Say what one machine would have, and return the counts of the lines passed over.

    A warning about a column must hold for every shard.
    """
    for note in dict.fromkeys(note for each in buffers for note in each.notes):
        reporter.note(note)
    passed_over = sum((each.skipped for each in buffers), Counter[str]())
    reporter.passed_over(passed_over, next(filter(None, (each.first_bad for each in buffers)), ""))
    for warning in buffers[0].warnings if buffers else ():
        if all(warning in each.warnings for each in buffers):
            reporter.warn(warning)
    return passed_over
