"""The entry point: from arguments to an exit status."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from fastlogreg.cli.parser import parse
from fastlogreg.errors import FastlogregError, OptionError
from fastlogreg.runtime.memory import reuse_buffers
from fastlogreg.runtime.reporter import Reporter

DONE, FAILED, WRONG_USAGE, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    reporter = Reporter(arguments.get("verbose"), command=True)
    try:
        from fastlogreg.cli.warmup import prepare_memory  # late, as --help needs neither

        with prepare_memory(arguments):
            from fastlogreg.cli import commands
        gc.freeze()
        gc.enable()
        commands.BY_NAME[arguments["command"]](arguments, reporter)
        sys.stdout.flush()
    except KeyboardInterrupt:
        reporter.say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        return DONE
    except (FastlogregError, OSError) as error:
        reporter.say(f"error: {error}")
        return WRONG_USAGE if isinstance(error, OptionError) else FAILED
    except MemoryError:
        reporter.say("error: out of memory; lower --bits or --threads")
        return FAILED
    return DONE


def run() -> NoReturn:
    """`main` as a whole process, which may then skip what a short job would spend most time on."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    if sys.platform == "linux":  # pyarrow's default there holds twice what it uses
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "narenas:1")
    reuse_buffers(one_heap=True)
    gc.disable()  # until the libraries are imported
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # no teardown, and no wait for a thread that is stuck on a silent pipe
