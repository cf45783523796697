"""The entry point: from arguments to an exit status.

Imports are late, so that Ctrl-C finds its handler in place, and `--help` loads no library.
"""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import FrameType
from typing import NoReturn

from fastlogreg.cli.requirement import UnmetRequirement
from fastlogreg.errors import FastlogregError, OptionError

DONE, FAILED, WRONG_USAGE, UNMET, INTERRUPTED = 0, 1, 2, 3, 130


def main(argv: Sequence[str] | None = None, on_start: Callable[[], None] = lambda: None) -> int:
    """Run one command, and return its exit status. `on_start` comes between imports and work."""
    from fastlogreg.cli.parser import parse
    from fastlogreg.runtime.reporter import Reporter

    arguments = parse(argv)
    reporter = Reporter(arguments.get("verbose"), command=True)
    try:
        from fastlogreg.commands.ignored_flags import warn_of_ignored

        warn_of_ignored(arguments["command"], arguments, reporter)
        from fastlogreg.cli import commands

        if arguments["command"] in ("train", "tune"):  # which the others do without
            import_module("fastlogreg.commands.training")
        on_start()
        commands.BY_NAME[arguments["command"]](arguments, reporter)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        return DONE
    except (KeyboardInterrupt, Exception) as error:
        status, line = _status_and_message(error)
        reporter.say(line)
        return status
    return DONE


def _status_and_message(error: BaseException) -> tuple[int, str]:
    """The exit status and the last line for an error. One that is a bug is raised again."""
    causes = [error]
    while cause := causes[-1].__context__:
        causes.append(cause)
    # A library that is being imported may wrap Ctrl-C in an error of its own.
    if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
        return INTERRUPTED, "interrupted"
    if isinstance(error, UnmetRequirement):
        return UNMET, str(error)
    if isinstance(error, MemoryError):
        return FAILED, "error: out of memory; lower --bits or --threads"
    if isinstance(error, FastlogregError | OSError):
        return WRONG_USAGE if isinstance(error, OptionError) else FAILED, f"error: {error}"
    if isinstance(error, ImportError):  # as when a limit on memory leaves no room for a library
        return FAILED, f"error: cannot load a library: {causes[-1]}"
    raise error


def run() -> NoReturn:
    """`main` as a whole process, which may then skip what a short job would spend most time on."""
    _on_interrupt(_exit_at_once)
    from fastlogreg.runtime.memory import choose_arrow_allocator, reuse_buffers
    from fastlogreg.runtime.stdout import prepare_stdout

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    choose_arrow_allocator()
    reuse_buffers(one_heap=True)
    gc.disable()  # until the libraries are imported
    prepare_stdout()
    status = main(on_start=_start_work)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # no teardown, and no wait for a thread that is stuck on a silent pipe


def _start_work() -> None:
    gc.freeze()
    gc.enable()
    sys.unraisablehook = _interrupt_again
    _on_interrupt(signal.default_int_handler)  # which unwinds, so that temporary files are removed


def _on_interrupt(handler: Callable[[int, FrameType | None], object]) -> None:
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a background job
        signal.signal(signal.SIGINT, handler)


def _exit_at_once(number: int, frame: FrameType | None) -> None:
    """Nothing is written yet, and a library's import could print an exception or swallow it."""
    with contextlib.suppress(OSError):
        os.write(2, b"interrupted\n")
    os._exit(INTERRUPTED)


def _interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finaliser or a callback, as imports and LLVM run."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt) and sys.platform != "win32":
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(unraisable)
