"""All Numba code. A kernel never validates, allocates or prints: its caller sees to that."""
