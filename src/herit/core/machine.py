"""The cores and the memory that this process may use."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory() -> float:
    """The least of the machine's, the container's, the job's and the process's memory, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    texts = [path.read_text().strip() for path in _cgroup_limits() if path.exists()]
    limits += [int(text) for text in texts if text.isdigit()]
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(limits + [limit for limit in own if limit != resource.RLIM_INFINITY])


def _cgroup_limits() -> Iterator[Path]:
    """The files that may limit our control group, or one above it, as SLURM's for a job does."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for above in (group, *group.parents):
            if not controllers:
                yield CGROUP_ROOT / above / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / above / "memory.limit_in_bytes"
