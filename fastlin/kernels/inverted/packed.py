"""An inverted index laid out for scoring, so that a rare feature costs one cache line.

Each feature has a *record* of four-byte items, and goes by the place where that starts:

    its scale, the number of its classes, those classes, their weights

A feature with many classes has a line of a dense table instead, which is added by whole vectors.
In place of a number of classes, its record has `_DENSE` plus the number of that line.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel, routine, with_methods
from fastlin.kernels.numbers import Array, f32, i64, u32, u64
from fastlin.kernels.simd.vectors import choose, prefetch
from fastlin.kernels.sparse import Csr, dot_row, entries

HEADER = 2  # The items of a record that come before its classes.
_DENSE = 2**31


@with_methods
class PackedIndex(NamedTuple):
    records: Array  # uint32
    table: Array

    def postings(self, place: int) -> tuple[Array, Array]:
        """The classes and weights of a feature that has no dense line."""
        start, size = i64(place) + HEADER, i64(self.records[place + u32(1)])
        weights = self.records.view(np.float32)[u64(start + size) : u64(start + 2 * size)]
        return self.records[u64(start) : u64(start + size)], weights


class Room(NamedTuple):
    """One thread's room for the row in hand. Each array can hold all its entries."""

    values: Array  # Weighted.
    lines: Array  # Of the table, for the entries that have one,
    line_values: Array  # and their values.
    others: Array  # The positions of the entries whose records list some classes.


@kernel
def pack(index: Csr, scale: Array, places: Array, out: PackedIndex) -> None:
    """A feature that has classes and no room for them gets the table's next line, of zeros."""
    records, floats = out.records, out.records.view(np.float32)
    line = 0
    for feature in range(len(places) - 1):
        classes, weights = entries(index, feature)
        place, size = places[feature], len(classes)
        floats[place] = scale[feature] if len(scale) else f32(1)
        if size and places[feature + 1] == place + HEADER:
            records[place + 1] = _DENSE + line
            for k in range(size):
                out.table[line, classes[k]] = weights[k]
            line += 1
        else:
            records[place + 1] = size
            for k in range(size):
                records[place + HEADER + k] = classes[k]
                floats[place + HEADER + size + k] = weights[k]


@inline
def _sort_entries(records: Array, places: Array, room: Room) -> tuple[int, int]:
    """List and count the entries of each kind, and start to fetch the rest of their records.

    The kinds come in no order, so nothing here branches.
    """
    dense = others = 0
    for j in range(len(places)):
        header = i64(records[places[j] + u32(1)])
        size = choose(header >= _DENSE, i64(0), header)
        prefetch(records, places[j] + 1 + size)
        prefetch(records, places[j] + 1 + 2 * size)
        room.lines[u64(dense)] = header - _DENSE
        room.line_values[u64(dense)] = room.values[j]
        room.others[u64(others)] = j
        dense += header >= _DENSE
        others += size > 0
    return dense, others


@routine
def add_records(index: PackedIndex, places: Array, room: Room, by_class: Array) -> int:
    """by_class = room.values · index, from zeros. Return the number of postings that this took.

    A dense line counts as all of `by_class`, so that `collect` scans that and asks for no postings.
    """
    dense, others = _sort_entries(index.records, places, room)
    if dense:
        dot_row(room.lines[:dense], room.line_values[:dense], index.table, by_class)
    count = dense * len(by_class)
    for j in room.others[:others]:
        classes, weights = index.postings(places[j])
        value = room.values[j]
        for k in range(len(classes)):
            by_class[classes[k]] += value * weights[k]
        count += len(classes)
    return count
