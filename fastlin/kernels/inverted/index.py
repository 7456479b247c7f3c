"""An inverted index is a CSR matrix whose line for each feature lists classes and their weights."""

from typing import Any, NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.numbers import Array, f32, i32, i64, u32, u64
from fastlin.kernels.simd.lanes import above, below, lowest_bit
from fastlin.kernels.simd.vectors import BLOCK, WIDE, greatest, least, load, prefetch, reinterpret
from fastlin.kernels.sparse import Csr, entries

_LINE = 16  # Four-byte items in a cache line.
_AHEAD = 16  # Entries between prefetching a place and writing to it.
_CLASSES_PER_POSTING = 12  # So many are scanned in the time that one posting takes to revisit.
_SIGN = 0x80000000
_INFINITY = 0x7F800000  # The bits of float32's infinity.


class Sums(NamedTuple):
    """One thread's room for a row's sums. Each array has whole blocks, with an item to spare."""

    by_class: Array  # All zero between rows.
    classes: Array  # Those that the row reached, in no set order,
    values: Array  # and their sums.


class Query(NamedTuple):
    """A row to multiply by an index."""

    features: Array
    values: Array
    negligible: float  # Values that are no larger than this are passed over.


@routine
def add_postings(index: Csr, row: Query, by_class: Array) -> int:
    """by_class += x · index. Return the number of postings that this took."""
    features, values, negligible = row
    for feature in features:
        prefetch(index.indptr, feature)
    for j in range(len(features)):
        if abs(values[j]) > negligible:
            for at in range(index.indptr[features[j]], index.indptr[features[j] + 1], _LINE):
                prefetch(index.indices, at)
                prefetch(index.values, at)
    postings = 0
    for j in range(len(features)):
        if abs(values[j]) > negligible:
            classes, weights = entries(index, features[j])
            value = values[j]
            for at in range(len(classes)):
                by_class[classes[at]] += value * weights[at]
            postings += len(classes)
    return postings


@routine
def collect(index: Any, row: Query, postings: int, sums: Sums, cutoff: float) -> int:
    """List the sums above a `cutoff`, clear `by_class`, and return the length of the list.

    A negative cutoff lists all that aren't zero. The `index` is a `Csr` or a `PackedIndex`.
    """
    # Positive floats sort as their bits do, and below all negative ones.
    low = u32(reinterpret(f32(greatest(cutoff, 0))))
    high = u32(0xFFFFFFFF if cutoff < 0 else _SIGN)
    bits = sums.by_class.view(np.uint32)
    count = 0
    if len(bits) <= _CLASSES_PER_POSTING * postings:
        for start in range(0, len(bits), BLOCK):
            wanted = u64(0)
            for lane in range(0, BLOCK, WIDE):
                found = load(bits, start + lane)
                wanted |= (above(found, low) & below(found, high)) << u64(lane)
            while wanted:
                sums.classes[u64(count)] = start + lowest_bit(wanted)
                count += 1
                wanted &= wanted - u64(1)
        for j in range(count):
            prefetch(sums.values, j)  # It keeps the loop from turning into slow gathers.
            sums.values[j] = sums.by_class[sums.classes[j]]
        for k in range(len(bits)):
            bits[k] = 0
        return count
    for j in range(len(row.features)):
        if abs(row.values[j]) > row.negligible:
            for k in index.postings(row.features[j])[0]:
                sums.classes[u64(count)] = k
                sums.values[u64(count)] = sums.by_class[k]
                count += (bits[k] > low) & (bits[k] < high)
                bits[k] = 0
    return count


@inline
def _count_above(values: Array, cutoff: float) -> int:
    count = i32(0)
    for j in range(len(values)):
        count = i32(count + i32(abs(values[j]) > cutoff))
    return i64(count)


@routine
def keep_strongest(indices: Array, values: Array, most: int) -> int:
    """Move the `most` entries of greatest magnitude to the front, in order. Return their number.

    It finds the cutoff by bisection on its bits, since counting vectorises and a heap does not.
    """
    if len(values) <= most:
        return len(values)
    low, high = -1, _INFINITY
    passing = 0  # Those above `high`. Too many are above `low`.
    while high - low > 1 and passing < most:
        middle = (low + high) >> 1
        count = _count_above(values, reinterpret(i32(middle)))
        if count > most:
            low = middle
        else:
            high = middle
            passing = count
    cutoff = reinterpret(i32(high))
    ties = most - passing
    kept = 0
    for j in range(len(values)):
        size = abs(values[j])
        tied = (size == cutoff) & (ties > 0)
        indices[u64(kept)] = indices[j]
        values[u64(kept)] = values[j]
        kept += (size > cutoff) | tied
        ties -= tied
    return kept


@kernel
def trim_lines(X: Csr, most: int) -> None:
    """Cut each line to its strongest entries, in place, and close the gaps."""
    start = end = 0
    for line in range(len(X.indptr) - 1):
        stop = X.indptr[line + 1]
        kept = keep_strongest(X.indices[start:stop], X.values[start:stop], most)
        for j in range(kept):
            X.indices[u64(end + j)] = X.indices[u64(start + j)]
            X.values[u64(end + j)] = X.values[u64(start + j)]
        start = stop
        end += kept
        X.indptr[line + 1] = end


@kernel
def count_indices(indices: Array, counts: Array) -> None:
    """Count each index, as `np.bincount` does, but without its 64-bit copy of them."""
    for j in range(len(indices)):
        prefetch(counts, indices[least(j + _AHEAD, len(indices) - 1)])
        counts[indices[j]] += 1


@kernel
def scatter_lines(X: Csr, names: Array, out: Csr) -> None:
    """Append each entry to its column's line of `out`, under the name of its own line.

    `out.indptr` holds each line's next free place.
    """
    last = len(X.indices) - 1
    for line in range(len(names)):
        for j in range(X.indptr[line], X.indptr[line + 1]):
            prefetch(out.indptr, X.indices[u64(least(j + 2 * _AHEAD, last))])
            coming = out.indptr[X.indices[u64(least(j + _AHEAD, last))]]
            prefetch(out.indices, coming)
            prefetch(out.values, coming)
            column = X.indices[u64(j)]
            at = u64(out.indptr[column])
            out.indices[at] = names[line]
            out.values[at] = X.values[u64(j)]
            out.indptr[column] += 1


@kernel
def squared_lengths(X: Csr, out: Array) -> None:
    for line in range(len(out)):
        values = entries(X, line)[1]
        total = f32(0)
        for j in range(len(values)):
            total += values[j] * values[j]
        out[line] = total


@kernel
def drop_zeros(X: Csr) -> None:
    """Remove the entries that are zero, in place."""
    start = end = 0
    for line in range(len(X.indptr) - 1):
        stop = X.indptr[line + 1]
        for j in range(start, stop):
            value = X.values[u64(j)]
            X.indices[u64(end)] = X.indices[u64(j)]
            X.values[u64(end)] = value
            end += value != 0
        start = stop
        X.indptr[line + 1] = end
