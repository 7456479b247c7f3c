"""Merges the repeated indices of a row, with no sort and few branches.

Whole vectors are read and written, so each array needs `LANES` spare items at its end.
"""

import numpy as np

from fastlin.kernels.compile import inline, routine
from fastlin.kernels.numbers import Array, f32, u32, u64
from fastlin.kernels.tokens import first_bits, list_bits, set_bits
from fastlin.kernels.vectors import LANES, choose, count_bits, least, load, nonzero, permute, store

_SLOTS = 16384  # So many that few indices of a usual row share one.
_ONES, _ONE_AS_BITS = np.ones(LANES, np.float32), 0x3F800000


@inline
def _mark_winners(indices: Array, size: int, table: Array, values: Array) -> None:
    """Let each index claim a slot, and give those that hold one a count of 1, the others 0.

    Claims go from last to first, so the earliest stands, and the table never needs clearing.
    """
    mask, bits = u32(len(table) - 1), values.view(np.uint32)
    for k in range(size - 1, -1, -1):
        table[indices[u64(k)] & mask] = k
    for k in range(size):  # A choice between floats would compile to a branch.
        bits[k] = choose(table[indices[k] & mask] == u32(k), u32(_ONE_AS_BITS), u32(0))


@inline
def _count_losers(indices: Array, losers: Array, table: Array, values: Array) -> int:
    """Count those whose slot went to an equal index. The rest claim again: return how many."""
    mask, left = u32(len(table) - 1), 0
    for position in losers:
        winner = table[indices[position] & mask]
        if indices[winner] == indices[position]:
            values[winner] += f32(1)
        else:
            losers[u64(left)] = position
            left += 1
    for k in range(left - 1, -1, -1):
        table[indices[losers[u64(k)]] & mask] = losers[u64(k)]
    return left


@inline
def _drop_zeros(indices: Array, size: int, values: Array) -> int:
    kept = 0
    for k in range(0, size, LANES):
        counts = load(values, k)
        wanted = nonzero(counts) & first_bits(size - k)
        store(values, kept, permute(counts, set_bits(wanted)))
        store(indices, kept, permute(load(indices, k), set_bits(wanted)))
        kept += count_bits(wanted)
    return kept


@routine
def merge_repeats(indices: Array, size: int, values: Array, slots: Array) -> int:
    """Keep the first of each of `size` indices, with its count. Return how many are left."""
    half, width = len(slots) // 2, _SLOTS
    while width < 2 * size:
        width *= 2
    table, losers = slots[: least(width, half)], slots[half:]
    _mark_winners(indices, size, table, values)
    store(values, size, load(_ONES, 0))
    left = 0
    for k in range(0, size, LANES):
        left = list_bits(~nonzero(load(values, k)), k, losers, left)
    while left:
        left = _count_losers(indices, losers[:left], table, values)
    return _drop_zeros(indices, size, values)
