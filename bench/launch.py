"""Run a command, and write its seconds and peak memory to a file: ``launch.py FILE COMMAND...``.

A process starts with its parent's peak memory as its own, so it needs a parent as small as this.
"""

import os
import sys
import time


def main(report: str, *command: str) -> int:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    with open(report, "w") as file:
        print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
