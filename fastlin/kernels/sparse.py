"""Sparse rows against a table of weights.

A table has a line for each feature, with its classes side by side: one column for two classes,
else a multiple of `LANES`. Line 0 belongs to no feature, and holds the intercept.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.numbers import Array, f64, i64, u64
from fastlin.kernels.simd.lanes import nonzero
from fastlin.kernels.simd.vectors import (
    LANES,
    convert,
    copy,
    least,
    like,
    load,
    prefetch,
    store,
)

_AHEAD = 32  # Entries between asking for a line of weights and using it.
_LINE = 16  # Four-byte items in a cache line.
_FORESEEN = 1024  # Entries of coming rows to ask for.


class Csr(NamedTuple):
    indptr: Array  # int64
    indices: Array  # uint32
    values: Array  # float32


class Block(NamedTuple):
    """Labelled rows. Row `i` is of the classes `labels[label_ptr[i]:label_ptr[i + 1]]`."""

    X: Csr
    label_ptr: Array  # int64
    labels: Array  # uint32
    weights: Array  # float32
    fingerprints: Array  # uint32: a hash of each row's counts, which its copies share.
    numbers: Array  # int64: each row's place in the input, from 0.
    targets: Array = np.zeros(0, np.float32)  # Only for regression.


@inline
def entries(X: Csr, row: int) -> tuple[Array, Array]:
    start, stop = X.indptr[row], X.indptr[row + 1]
    return X.indices[start:stop], X.values[start:stop]


@inline
def prefetch_onward(indices: Array, values: Array) -> None:
    """Keep well ahead of rows that come in order. The CPU's own foresight ends with each page."""
    for at in range(_FORESEEN, _FORESEEN + len(indices), _LINE):
        prefetch(indices, at)
        prefetch(values, at)


@inline
def prefetch_rows(block: Block, order: Array, position: int) -> None:
    """Ask for the rows that come next in a shuffled order, which the CPU can't foresee."""
    X = block.X
    far = order[least(position + 4, len(order) - 1)]
    prefetch(X.indptr, far)
    prefetch(block.label_ptr, far)
    prefetch(block.weights, far)
    near = order[least(position + 1, len(order) - 1)]
    prefetch(block.labels, block.label_ptr[near])
    for at in range(X.indptr[near], least(X.indptr[near + 1], X.indptr[near] + _FORESEEN), _LINE):
        prefetch(X.indices, at)
        prefetch(X.values, at)


@inline
def coming_start(X: Csr, order: Array, position: int, count: int) -> int:
    """Where the next row in the order starts; or earlier, so that `count` entries follow."""
    start = X.indptr[order[least(position + 1, len(order) - 1)]]
    return least(start, len(X.indices) - count)


@inline
def _four_lines(indices: Array, j: int, width: int) -> tuple[int, int, int, int]:
    a, b, c, d = indices[u64(j)], indices[u64(j + 1)], indices[u64(j + 2)], indices[u64(j + 3)]
    return a * width, b * width, c * width, d * width


@inline
def dot_row(indices: Array, values: Array, table: Array, out: Array) -> None:
    """out = x · table, without the intercept."""
    size, width = len(indices), table.shape[1]
    if width == 1:
        total = like(table, 0)
        for j in range(size):
            total += values[j] * table[indices[j], 0]
        out[0] = total
        return
    for k in range(width):
        out[k] = 0
    for j in range(least(size, _AHEAD)):
        for k in range(0, width, _LINE):
            prefetch(table, indices[j] * width + k)
    # Four entries at a time, so that the sum seldom waits for its own last store.
    for j in range(0, size - 3, 4):
        a, b, c, d = _four_lines(indices, j, width)
        coming = _four_lines(indices, least(j + _AHEAD, size - 4), width)
        x = values[u64(j)], values[u64(j + 1)], values[u64(j + 2)], values[u64(j + 3)]
        for k in range(0, width, LANES):
            prefetch(table, coming[0] + k)
            prefetch(table, coming[1] + k)
            prefetch(table, coming[2] + k)
            prefetch(table, coming[3] + k)
            left = load(table, a + k) * x[0] + load(table, b + k) * x[1]
            right = load(table, c + k) * x[2] + load(table, d + k) * x[3]
            store(out, k, load(out, k) + (left + right))
    for j in range(size & ~3, size):
        for k in range(0, width, LANES):
            store(out, k, load(out, k) + load(table, indices[j] * width + k) * values[j])


@inline
def score_row(indices: Array, values: Array, table: Array, scale: float, out: Array) -> None:
    """out = scale * (x · table) + intercept."""
    dot_row(indices, values, table, out)
    for k in range(table.shape[1]):
        out[k] = like(out, scale) * out[k] + table[0, k]


@inline
def add_row(indices: Array, values: Array, step: Array, factor: float, table: Array) -> None:
    """table += factor * outer(x, step), skipping the classes that don't move."""
    width = table.shape[1]
    if width == 1:
        change = like(table, factor * step[0])
        if change != 0:
            for j in range(len(indices)):
                table[indices[j], 0] += change * values[j]
        return
    for k in range(0, width, LANES):
        changes = convert(load(step, k), table) * factor
        if nonzero(changes):
            for j in range(len(indices)):
                at = indices[j] * width + k
                store(table, at, load(table, at) + changes * values[j])


@inline
def add_row_and_prefetch(
    indices: Array, values: Array, step: Array, factor: float, table: Array, coming: Array
) -> None:
    """`add_row`, whose weights are in cache. Meanwhile fetch those of as many `coming` indices.

    Only one column gains by this: `dot_row` has time to fetch wider lines itself.
    """
    if table.shape[1] > 1:
        add_row(indices, values, step, factor, table)
        return
    change = like(table, factor * step[0])
    if change == 0:
        for j in range(len(indices)):
            prefetch(table, coming[j])
        return
    for j in range(len(indices)):
        prefetch(table, coming[j])
        table[indices[j], 0] += change * values[j]


@inline
def add_intercept(step: Array, factor: float, table: Array) -> None:
    for k in range(table.shape[1]):
        table[0, k] += like(table, factor) * step[k]


@inline
def argmax(scores: Array) -> int:
    """The first of the largest."""
    best = 0
    top = scores[0]
    for k in range(1, len(scores)):
        if scores[k] > top:
            best, top = k, scores[k]
    return best


@kernel
def take_ranges(pointers: Array, rows: Array, source: Array, out: Array) -> None:
    """Join the parts of `source` that belong to `rows`."""
    at = i64(0)
    for row in rows:
        piece = source[pointers[row] : pointers[row + 1]]
        copy(out, at, piece)
        at += len(piece)


@kernel
def dot(left: Array, right: Array) -> float:
    """BLAS's result can depend on its thread count. This one can't."""
    total = 0.0
    for k in range(len(left)):
        total += f64(left[k]) * f64(right[k])
    return total


@kernel
def blend(target: Array, keep: float, source: Array, factor: float) -> None:
    """target = keep * target + factor * source, with no temporary."""
    for k in range(len(target)):
        target[k] = keep * target[k] + factor * source[k]
