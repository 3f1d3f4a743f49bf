"""How much memory this process may grow to, and handing back what it no longer uses."""

import gc
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ml4t_resources.errors import UnusableError

OVERRIDE = "ML4T_MEMORY_GB"
# A smaller process would gain less than the tenths of a second are worth.
LARGE_BYTES = 2.5e9
# By version: the folder under the mount, the files of the limit and the usage, and the counts of cached files.
_CGROUP_V1 = (
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "total_active_file total_inactive_file",
)
_CGROUP_V2 = "", "memory.max", "memory.current", "active_file inactive_file"


def usable_bytes() -> int:
    """What the process holds now, plus what the machine and its control groups can still give it."""
    if given := os.environ.get(OVERRIDE):
        with suppress(ValueError):
            if 0 < float(given) < math.inf:
                return int(float(given) * 1e9)
        raise UnusableError(f"${OVERRIDE} must be a positive number of gigabytes, such as 16, not '{given}'.")
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    return psutil.Process().memory_info().rss + min([free, *cgroup_headrooms()])


def hand_back_unused() -> None:
    """Free the arrays that only cycles hold, and the pages that the C library keeps for each thread."""
    if psutil.Process().memory_info().rss > LARGE_BYTES:
        gc.collect()
        if hasattr(psutil, "heap_trim"):  # musl has none.
            psutil.heap_trim()


def cgroup_headrooms(
    membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """What is left under each limit on this process. Cached files count as free, since they give way."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, limit, usage, cached = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(group.lstrip("/"))
        # A container sees only its own part of the tree, and a group without a limit says "max".
        for folder in (mount / top / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):
                counts = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                held = int((folder / usage).read_text()) - sum(int(counts[name]) for name in cached.split())
                yield max(int((folder / limit).read_text()) - held, 0)
