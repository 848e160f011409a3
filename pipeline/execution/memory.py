"""How much memory a run may take, and the refusal of work that needs more."""

import math
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError

_CGROUPS, _PROCESS_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in versions 2 and 1
_UNUSED_ADDRESSES = 750_000_000  # libraries and threads reserve these, and `ulimit -v` counts them


def memory_limit() -> int:
    """In bytes: the machine's, unless `ulimit -v`, a container or a batch system allows less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    if psutil.LINUX and (addresses := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(max(addresses - _UNUSED_ADDRESSES, 0))
    for line in _PROCESS_CGROUPS.read_text().splitlines() if _PROCESS_CGROUPS.exists() else ():
        _, controller, cgroup = line.split(":", 2)
        for group in (Path(cgroup), *Path(cgroup).parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # it says "max"
                limits.append(int(Path(f"{_CGROUPS}/{controller}/{group}", _LIMIT_FILES[controller]).read_text()))
    return min(limits)


def check_memory(needed: float, work: str, fix: str) -> None:
    if needed > (limit := memory_limit()):
        rounded_up, rounded_down = math.ceil(needed / 1e8) / 10, limit // 1e8 / 10
        raise PipelineError(
            f"{work} needs about {rounded_up:,} GB of memory, and this run may use {rounded_down:,} GB; "
            f"{fix}, or run it with more memory"
        )
