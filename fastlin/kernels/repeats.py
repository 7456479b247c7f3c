"""Merges the repeated indices of a row, with no sort and few branches.

Each index is linked to the last one before it that fell in its slot of a table. Most have no such
link, and the others nearly always lead straight to their twin. Whole vectors are read and written,
so each array needs `LANES` spare items at its end.
"""

import numpy as np

from fastlin.kernels.compile import inline, routine
from fastlin.kernels.numbers import Array, u32, u64
from fastlin.kernels.tokens import first_bits, list_bits, set_bits
from fastlin.kernels.vectors import (
    LANES,
    below,
    count_bits,
    least,
    load,
    nonzero,
    permute,
    prefetch,
    store,
)

_SLOTS = 16384  # So many that few indices of a usual row share one.
_ONES, _POSITIONS = np.ones(LANES, np.float32), np.arange(LANES, dtype=np.uint32)


@inline
def _link(
    indices: Array, size: int, table: Array, first: int, links: Array, wanted: Array | None
) -> None:
    """The table holds positions counted from `first`, so what earlier rows left is out of range.

    It never needs clearing: a stale position that happens to be in range only leads to no twin.
    """
    mask = u32(len(table) - 1)
    for base in range(0, size, LANES):
        for lane in range(LANES):
            k = u64(base + lane)
            if wanted is not None:  # This loop waits for no memory, so the fetch is free.
                prefetch(wanted, indices[k] * wanted.shape[1])
            slot = indices[k] & mask
            links[k], table[slot] = table[slot], first + k


@inline
def _list_linked(links: Array, size: int, first: int, linked: Array, values: Array) -> int:
    """Count the links from 0, list the positions that have one, and set all counts to 1."""
    count = 0
    for k in range(0, size, LANES):
        earlier = load(links, k) + (0 - first)
        store(links, k, earlier)
        store(values, k, load(_ONES, 0))
        found = below(earlier, load(_POSITIONS, 0) | k) & first_bits(size - k)
        count = list_bits(found, k, linked, count)
    return count


@inline
def _hand_back(indices: Array, links: Array, linked: Array, values: Array) -> None:
    """From last to first, each repeat gives its count to its twin."""
    for k in range(len(linked) - 1, -1, -1):
        position = linked[u64(k)]
        twin = links[position]
        while indices[twin] != indices[position]:
            if links[twin] >= twin:
                break
            twin = links[twin]
        else:
            values[twin] += values[position]
            values[position] = 0


@inline
def _drop_zeros(indices: Array, size: int, values: Array) -> int:
    kept = 0
    for k in range(0, size, LANES):
        counts = load(values, k)
        left = nonzero(counts) & first_bits(size - k)
        store(values, kept, permute(counts, set_bits(left)))
        store(indices, kept, permute(load(indices, k), set_bits(left)))
        kept += count_bits(left)
    return kept


@routine
def merge_repeats(
    indices: Array, size: int, values: Array, slots: Array, wanted: Array | None
) -> int:
    """Keep the first of each of `size` indices, with its count. Return how many are left."""
    third, width = len(slots) // 3, _SLOTS
    while width < 2 * size:
        width *= 2
    table, links, linked = slots[: least(width, third)], slots[third:], slots[2 * third :]
    first = slots[-1]
    slots[-1] += size + LANES
    _link(indices, size, table, first, links, wanted)
    count = _list_linked(links, size, first, linked, values)
    _hand_back(indices, links, linked[:count], values)
    return _drop_zeros(indices, size, values)
