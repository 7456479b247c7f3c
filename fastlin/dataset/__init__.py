"""Labelled CSR blocks, in memory or on disk, and the one way to split them."""
