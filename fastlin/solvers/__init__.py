"""Thin drivers for the kernels. Each reads `Rows`, wherever they are, and fills `Weights`."""
