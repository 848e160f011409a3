"""How much memory a run may take, and the refusal of work that needs more."""

import os
import resource
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_limit() -> int:
    """In bytes: the machine's, unless `ulimit -v`, a container or a batch system allows less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError):  # only Linux has them
        own = Path(_OWN_CGROUP.read_text().rpartition("::/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # it says "max"
                limits.append(int((_CGROUPS / group / "memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def check_memory(needed: float, work: str, fix: str) -> None:
    if needed > (limit := memory_limit()):
        raise PipelineError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, and this run may use {limit / 1e9:,.1f} GB; "
            f"{fix}, or run it with more memory"
        )
