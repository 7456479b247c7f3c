"""Sparse rows times a matrix that has a line for each word: to learn word vectors, and use them."""

from typing import NamedTuple

from fastlin.kernels.compile import kernel
from fastlin.kernels.numbers import Array, u32
from fastlin.kernels.simd.vectors import LANES, load, prefetch, store
from fastlin.kernels.sparse import Csr, dot_row, entries

_LINE = 16  # Floats in a cache line.


class WordTable(NamedTuple):
    line_of: Array  # Each feature's line in `matrix`; 0 if it has no vector.
    matrix: Array


@kernel
def add_gram_product(X: Csr, basis: Array, projected: Array, out: Array) -> None:
    """out += X' X basis. `projected` is room for one row of X basis."""
    width = basis.shape[1]
    for i in range(len(X.indptr) - 1):
        indices, values = entries(X, i)
        for j in range(len(indices)):
            for k in range(0, width, _LINE):
                prefetch(out, indices[j] * width + k)
        dot_row(indices, values, basis, projected)
        for j in range(len(indices)):
            for k in range(0, width, LANES):
                at = indices[j] * width + k
                store(out, at, load(out, at) + load(projected, k) * values[j])


@kernel
def append_projections(X: Csr, shares: Array, words: WordTable, out: Csr) -> None:
    """Copy each row, and fill the rest of its room with the sum of its words' vectors.

    Each entry of `X` has a share in that sum. The sum's features follow the last of `line_of`.
    """
    for i in range(len(X.indptr) - 1):
        indices, values = entries(X, i)
        out_indices, out_values = entries(out, i)
        size = len(indices)
        for j in range(size):
            out_indices[j] = indices[j]
            out_values[j] = values[j]
        features = out_indices[size:]
        total = out_values[size:]
        for k in range(len(total)):
            features[k] = u32(len(words.line_of) + k)
            total[k] = 0
        for j in range(size):
            line = words.line_of[indices[j]]
            if line:
                share = shares[X.indptr[i] + j]
                vector = words.matrix[line]
                for k in range(len(total)):
                    total[k] += share * vector[k]
