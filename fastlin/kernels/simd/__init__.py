"""Vectors and raw memory, as LLVM instructions that kernels can call."""
