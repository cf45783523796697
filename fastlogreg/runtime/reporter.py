"""What a run tells its user: notes, warnings and progress, all on standard error."""

import contextlib
import os
import sys
import time
import warnings
from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

BAD_ROW = "bad row"
FIRST_LINE_SECONDS = 5.0
LONGEST_SILENCE_SECONDS = 60.0


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """The text with control characters spelled out, so that data cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Reporter:
    """Writes a run's notes, warnings and progress to standard error.

    Notes and progress need `verbose`. Warnings are Python's own, or plain lines for a `command`.
    """

    def __init__(self, verbose: bool | None = False, command: bool = False) -> None:
        self.verbose = command if verbose is None else verbose
        self.command = command
        self.warnings: list[str] = []  # so far
        self.bar: tqdm | None = None
        self.restart()

    def note(self, text: str) -> None:
        """Write a line, if verbose."""
        if self.verbose:
            self.say(text)

    def warn(self, text: str) -> None:
        """Warn, verbose or not, unless it has been said already."""
        if text in self.warnings:
            return
        self.warnings.append(text)
        if self.command:
            self.say(f"warning: {text}")
        else:
            warnings.warn(text, stacklevel=2)

    def passed_over(self, counts: Counter[str], first_bad: str) -> None:
        """Report the lines that a read left out, by kind, and the place of the first bad row."""
        counts = +counts
        if bad := counts.pop(BAD_ROW, 0):
            self.warn(f"skipped {counted(bad, BAD_ROW)}, the first at {first_bad}")
        if counts:
            self.note("passed over " + ", ".join(counted(n, what) for what, n in counts.items()))

    def say(self, text: str) -> None:
        """Write a line, verbose or not."""
        self.clear()
        if sys.stderr:
            with contextlib.suppress(OSError):  # a run goes on when nobody is listening any more
                print(printable(text), file=sys.stderr, flush=True)

    def restart(self) -> None:
        """Time the progress of a new pass from now."""
        self.clear()
        self.started = time.monotonic()
        self.due = FIRST_LINE_SECONDS

    def clear(self) -> None:
        """Take the progress bar off the terminal."""
        if self.bar is not None:
            self.bar.close()
            self.bar = None

    def progress(self, rows: int, progress: float | None, loss: float | None = None) -> None:
        """A bar on a terminal; in a log, plain lines that grow further apart."""
        if not (self.verbose and sys.stderr):
            return
        seconds = max(time.monotonic() - self.started, 1e-3)
        on_terminal = sys.stderr.isatty()
        if not on_terminal and seconds < self.due:
            return
        facts = [f"{rows:,} rows", f"{rows / seconds:,.0f} rows/s"]
        if loss is not None:
            facts.append(f"loss {loss:.4f}")
        if progress:
            minutes, rest = divmod(round(seconds * max(1 - progress, 0) / progress), 60)
            facts.append(f"{minutes}:{rest:02} left")
        if on_terminal:
            self._draw(", ".join(facts), progress)
        else:
            self.say(", ".join(facts))
            self.due = seconds + min(seconds, LONGEST_SILENCE_SECONDS)

    def _draw(self, facts: str, progress: float | None) -> None:
        if self.bar is None:
            from tqdm import tqdm

            shape = "{percentage:3.0f}%|{bar}| {desc}" if progress else "{desc}"
            # tqdm draws nothing on a terminal that gives its size as 0, as containers' may.
            width = 79
            with contextlib.suppress(OSError):
                width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
            # Its monitor, which only a `miniters` needs, is a thread that could fail to start.
            self.bar = type("Bar", (tqdm,), {"monitor_interval": 0})(
                desc=facts,
                total=1,
                initial=min(progress or 0, 1),
                bar_format=shape,
                leave=False,
                miniters=0,
                ncols=width,
                nrows=24,
            )
        self.bar.set_description_str(facts, refresh=False)
        self.bar.update(min(progress or 0, 1) - self.bar.n)


class SilentReporter(Reporter):
    """A reporter for work whose findings do not concern the user."""

    def warn(self, text: str) -> None:
        pass
