"""What this process may use of its machine."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def usable_memory() -> int:
    sizes = [2**40]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))  # A container's limit.
    return min(sizes)
