"""Making an inverted index, and the room to walk one."""

from collections.abc import Sequence

import numpy as np

from fastlin.dataset.blocks import aligned, pointers
from fastlin.kernels.inverted.index import (
    Sums,
    count_indices,
    scatter_lines,
    trim_lines,
)
from fastlin.kernels.inverted.packed import HEADER, PackedIndex, Room, pack
from fastlin.kernels.numbers import Array
from fastlin.kernels.simd.vectors import BLOCK, WIDE
from fastlin.kernels.sparse import Csr

_CLASSES_PER_ENTRY = 8  # So many are added in the time that one entry takes to look up and add.
_LEAST_DENSE = 4  # Entries. Fewer lie in the cache line of their feature's scale.


def new_sums(classes: int) -> Sums:
    size = (classes // BLOCK + 1) * BLOCK
    return Sums(
        by_class=aligned(np.zeros, (size,)),
        classes=aligned(np.empty, (size,), np.uint32),
        values=aligned(np.empty, (size,)),
    )


def empty(lines: int, entries: int) -> Csr:
    indptr = np.zeros(lines + 1, np.int64)
    return Csr(indptr, np.empty(entries, np.uint32), np.empty(entries, np.float32))


def no_lines(count: int) -> Csr:
    """So many lines, with no entries."""
    return empty(count, 0)


def lines(X: Csr, start: int, stop: int) -> Csr:
    """A view, whose `indptr` needn't start at 0."""
    return X._replace(indptr=X.indptr[start : stop + 1])


def transposed(pieces: Sequence[Csr], columns: int, names: Array | None = None) -> Csr:
    """The transpose of the pieces, one under another. Their lines go by number, or by `names`."""
    counts = np.zeros(columns, np.int64)
    for piece in pieces:
        count_indices(piece.indices, counts)
    indptr = pointers(counts)
    result = Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32))
    cursors = result._replace(indptr=indptr.copy())
    start = 0
    for piece in pieces:
        stop = start + len(piece.indptr) - 1
        own = np.arange(start, stop) if names is None else names[start:stop]
        scatter_lines(piece, own.astype(np.uint32), cursors)
        start = stop
    return result


def inverted(by_class: Sequence[Csr], features: int, most: int) -> Csr:
    """For each feature, the `most` classes in which it is strongest, in rising order."""
    index = transposed(by_class, features)
    trim(index, most)
    return index


def trim(index: Csr, most: int) -> None:
    """Keep each line's `most` strongest entries, and free the rest. There must be no view of it."""
    trim_lines(index, most)
    for array in index.indices, index.values:
        array.resize(index.indptr[-1], refcheck=False)


def line_numbers(X: Csr) -> Array:
    """The line that each entry lies in."""
    return np.repeat(np.arange(len(X.indptr) - 1, dtype=np.uint32), np.diff(X.indptr))


def packed(index: Csr, scale: Array, classes: int) -> tuple[PackedIndex, Array]:
    """The index and the features' scales as records, and the place of each feature's."""
    sizes = np.diff(index.indptr)
    is_dense = sizes >= max(classes // _CLASSES_PER_ENTRY, _LEAST_DENSE)
    sizes[is_dense] = 0
    places = pointers(HEADER + 2 * sizes)
    if places[-1] >= 2**32:
        raise ValueError("the model has too many weights to score with; compress it")
    width = -(-classes // WIDE) * WIDE
    result = PackedIndex(
        records=np.empty(places[-1], np.uint32),
        table=aligned(np.zeros, (int(is_dense.sum()), width)),
    )
    pack(index, scale, places, result)
    return result, places[:-1]


def room_for(X: Csr) -> Room:
    longest = np.diff(X.indptr).max(initial=0)
    values, line_values = np.empty((2, longest), np.float32)
    lines, others = np.empty((2, longest), np.uint32)
    return Room(values, lines, line_values, others)
