"""All Numba code. A kernel never validates, allocates or prints: its caller sees to that."""

from fastlin.kernels import sources as sources  # Its digest comes before any kernel is read.
