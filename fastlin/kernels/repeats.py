"""Merges the repeated indices of a row, with no sort and few branches.

Whole vectors are read and written, so each array needs `LANES` spare items at its end.
"""

import numpy as np

from fastlin.kernels.compile import inline, routine
from fastlin.kernels.numbers import Array, f32, u32, u64
from fastlin.kernels.tokens import first_bits, list_bits, set_bits
from fastlin.kernels.vectors import LANES, count_bits, least, load, nonzero, permute, store, unequal

_SLOTS = 16384  # So many that few indices of a usual row share one.
_ONES, _POSITIONS = np.ones(LANES, np.float32), np.arange(LANES, dtype=np.uint32)


@inline
def _find_losers(indices: Array, size: int, table: Array, losers: Array, values: Array) -> int:
    """Let each index claim a slot, list the positions that hold none, and set all counts to 1.

    Claims go from last to first, so the earliest stands, and the table never needs clearing.
    """
    mask, left = u32(len(table) - 1), 0
    for k in range(size - 1, -1, -1):
        table[indices[u64(k)] & mask] = k
    for k in range(size):
        losers[k] = table[indices[k] & mask]
    for k in range(0, size, LANES):
        lost = unequal(load(losers, k), load(_POSITIONS, 0) | k) & first_bits(size - k)
        left = list_bits(lost, k, losers, left)
        store(values, k, load(_ONES, 0))
    return left


@inline
def _count_losers(indices: Array, losers: Array, table: Array, values: Array) -> int:
    """Count those whose slot went to an equal index. The rest claim again: return how many."""
    mask, left = u32(len(table) - 1), 0
    for position in losers:
        winner = table[indices[position] & mask]
        values[position] = 0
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
    left = _find_losers(indices, size, table, losers, values)
    while left:
        left = _count_losers(indices, losers[:left], table, values)
    return _drop_zeros(indices, size, values)
