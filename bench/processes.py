"""Time and peak memory of whole processes."""

import subprocess
import sys
from typing import NamedTuple

# A child's peak starts from its parent's size, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: int
    output: str


def python(*arguments, **options):
    command = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, kibibytes = map(float, last.split())
    return Cost(seconds, round(kibibytes * 1.024e-3), output)


def fastlin(*arguments, **options):
    return python("-m", "fastlin", *arguments, **options)
