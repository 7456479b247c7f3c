"""What this process may use of its machine.

Linux's control groups limit containers, services and Slurm jobs. They are read here because psutil
doesn't know them, and joblib, which is slow to import, sees only the outermost.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, or as many as its CPU quota can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_cpu_quotas()])


@cache
def usable_memory() -> int:
    """The least of the machine's memory, its control groups' limits and `ulimit`'s, in bytes."""
    if sys.platform == "win32":
        import psutil  # Only here, since importing it adds to every short run.

        return int(psutil.virtual_memory().total)
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups("memory"):
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            limits += _numbers(group / name)
    for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
        soft_limit, _ = resource.getrlimit(kind)
        limits.append(soft_limit)
    return min(limit for limit in limits if limit > 0)  # No limit is written as -1.


@cache
def _cpu_quotas() -> list[int]:
    """Each control group's quota, in cores, rounded up."""
    quotas = []
    for group in _control_groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period] if quota > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, whose limits all apply.

    Some may not exist: a container can have its own group mounted as the root.
    """
    with suppress(OSError):
        for line in os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            is_version_2 = not controllers
            if is_version_2 or controller in controllers.split(","):
                mount = _CGROUPS if is_version_2 else _CGROUPS / controller
                group = PurePosixPath(name.lstrip("/"))
                yield from (mount / each for each in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a control group's file; none if it is absent or says "max"."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
