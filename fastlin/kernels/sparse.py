"""Sparse rows against a table of weights.

A table has a line for each feature, with its classes side by side: one column for two classes,
else a multiple of `LANES`. Line 0 belongs to no feature, and holds the intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel, with_methods
from fastlin.kernels.numbers import Array, f64, i32, i64, u64
from fastlin.kernels.simd.lanes import nonzero
from fastlin.kernels.simd.vectors import (
    WIDE,
    choose,
    convert,
    copy,
    greatest,
    least,
    like,
    load,
    load_like,
    load_wide,
    ordered,
    prefetch,
    store,
)

_AHEAD = 2048  # Weights that have been asked for, and not yet used.
_LINE = 16  # Four-byte items in a cache line.
_FORESEEN = 1024  # Entries of coming rows to ask for.


@with_methods
class Csr(NamedTuple):
    indptr: Array  # int64
    indices: Array  # uint32
    values: Array  # float32

    def postings(self, feature: int) -> tuple[Array, Array]:
        """Its classes and their weights, if this is an inverted index."""
        return entries(self, feature)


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
def _plus_four(total: Array, table: Array, lines: Any, x: Any, k: int) -> Array:
    """A vector of sums for the columns from `k`, plus four lines times their values."""
    a, b, c, d = lines
    left = load_like(total, table, a + k) * x[0] + load_like(total, table, b + k) * x[1]
    right = load_like(total, table, c + k) * x[2] + load_like(total, table, d + k) * x[3]
    return total + (left + right)


@inline
def _prefetch_four(table: Array, lines: Any, k: int) -> None:
    prefetch(table, lines[0] + k)
    prefetch(table, lines[1] + k)
    prefetch(table, lines[2] + k)
    prefetch(table, lines[3] + k)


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
    whole = width & -WIDE  # The columns that fill wide vectors. One narrow vector may follow.
    for k in range(width):
        out[k] = 0
    ahead = 4 + _AHEAD // greatest(width, 2 * _LINE)  # In entries.
    for j in range(least(size, ahead)):
        for k in range(0, width, _LINE):
            prefetch(table, indices[j] * width + k)
    # Four entries at a time, so that the sum seldom waits for its own last store.
    for j in range(0, size - 3, 4):
        lines = _four_lines(indices, j, width)
        coming = _four_lines(indices, least(j + ahead, size - 4), width)
        x = values[u64(j)], values[u64(j + 1)], values[u64(j + 2)], values[u64(j + 3)]
        for k in range(0, whole, WIDE):
            _prefetch_four(table, coming, k)
            store(out, k, _plus_four(load_wide(out, k), table, lines, x, k))
        if whole < width:
            _prefetch_four(table, coming, whole)
            store(out, whole, _plus_four(load(out, whole), table, lines, x, whole))
    for j in range(size & ~3, size):
        line, value = indices[j] * width, values[j]
        for k in range(0, whole, WIDE):
            store(out, k, load_wide(out, k) + load_wide(table, line + k) * value)
        if whole < width:
            store(out, whole, load(out, whole) + load(table, line + whole) * value)


@inline
def score_row(indices: Array, values: Array, table: Array, scale: float, out: Array) -> None:
    """out = scale * (x · table) + intercept."""
    dot_row(indices, values, table, out)
    for k in range(table.shape[1]):
        out[k] = like(out, scale) * out[k] + table[0, k]


@inline
def _add_to_columns(
    indices: Array, values: Array, changes: Array, table: Array, k: int, coming: Array | None
) -> None:
    """Add a vector of changes, times each value, to the columns from `k`."""
    width = table.shape[1]
    if nonzero(changes):
        for j in range(len(indices)):
            if coming is not None:
                prefetch(table, coming[j] * width + k)
            at = indices[j] * width + k
            store(table, at, load_like(changes, table, at) + changes * values[j])
    elif coming is not None:
        for j in range(len(indices)):
            prefetch(table, coming[j] * width + k)


@inline
def _add_to_lone_column(
    indices: Array, values: Array, change: float, table: Array, coming: Array | None
) -> None:
    """Add a change, times each value, to a table of one column."""
    if change != 0:
        for j in range(len(indices)):
            if coming is not None:
                prefetch(table, coming[j])
            table[indices[j], 0] += change * values[j]
    elif coming is not None:
        for j in range(len(indices)):
            prefetch(table, coming[j])


@inline
def add_row(
    indices: Array,
    values: Array,
    step: Array,
    factor: float,
    table: Array,
    coming: Array | None = None,
) -> None:
    """table += factor * outer(x, step), skipping the classes that don't move.

    Meanwhile fetch the lines of as many `coming` indices, since those of `x` are in cache.
    """
    width = table.shape[1]
    if width == 1:
        return _add_to_lone_column(indices, values, like(table, factor * step[0]), table, coming)
    whole = width & -WIDE
    for k in range(0, whole, WIDE):
        changes = convert(load_wide(step, k), table) * factor
        _add_to_columns(indices, values, changes, table, k, coming)
    if whole < width:
        last_changes = convert(load(step, whole), table) * factor
        _add_to_columns(indices, values, last_changes, table, whole, coming)


@inline
def add_intercept(step: Array, factor: float, table: Array) -> None:
    for k in range(table.shape[1]):
        table[0, k] += like(table, factor) * step[k]


@inline
def argmax(scores: Array) -> int:
    """The first of the largest."""
    top = ordered(scores[0])
    for k in range(len(scores)):
        top = greatest(top, ordered(scores[k]))
    first = i32(len(scores))
    for k in range(len(scores)):
        first = least(first, choose(ordered(scores[k]) == top, i32(k), len(scores)))
    return i64(first)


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
