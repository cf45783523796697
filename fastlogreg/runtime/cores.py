"""How many processor cores this process may use."""

import contextlib
import functools
import math
import os
from pathlib import Path, PurePosixPath

OWN_CGROUPS, CGROUP_MOUNTS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's CPU quota is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


@functools.cache
def _quotas() -> list[int]:
    """The CPU quotas, in whole cores, of the cgroups that the process is in or under."""
    try:
        lines = OWN_CGROUPS.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    quotas = []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        # Version 2 names no controllers, and has both numbers in one file.
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = PurePosixPath(path.lstrip("/"))
        # A container may see its own cgroup at the top of the mount, whatever its path.
        for group in own, *own.parents:
            with contextlib.suppress(OSError, ValueError):  # not there, or "max"
                texts = ((CGROUP_MOUNTS / controllers / group / file).read_text() for file in files)
                quota, period = map(int, " ".join(texts).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
