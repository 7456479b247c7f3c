"""scikit-learn's hashing trick: from spans of bytes to sorted rows of signed counts.

A span's *key* is twice its bucket, plus one if its MurmurHash3 is negative.
"""

import numpy as np

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.numbers import Array, i32, i64, u32, u64
from fastlin.kernels.simd.vectors import choose, copy, greatest, least, load_word
from fastlin.kernels.sparse import Csr

ROOM = 256  # Words of working memory.
_DIGIT = 7  # Bits in a pass of the radix sort.


@inline
def _rotate(word: int, bits: int) -> int:
    return u32(u32(word) << u32(bits) | u32(word) >> u32(32 - bits))


@inline
def _scramble(word: int) -> int:
    return u32(_rotate(u32(word) * u32(0xCC9E2D51), 15) * u32(0x1B873593))


@inline
def _absorb(state: int, word: int) -> int:
    return u32(_rotate(state ^ _scramble(word), 13) * u32(5) + u32(0xE6546B64))


@inline
def _finish(state: int, word: int, size: int) -> int:
    """`word` starts with the bytes that are left over from whole words."""
    rest = u32(word) & u32(u32(1) << u32(u32(size) << u32(3) & u32(24))) - u32(1)
    state = u32(state ^ _scramble(rest) ^ u32(size))
    state = u32((state ^ state >> u32(16)) * u32(0x85EBCA6B))
    state = u32((state ^ state >> u32(13)) * u32(0xC2B2AE35))
    return u32(state ^ state >> u32(16))


@inline
def murmur(data: Array, start: int, stop: int) -> int:
    """MurmurHash3_x86_32 with seed 0. It reads up to eight bytes past `stop`."""
    state, at = u32(0), u64(start)
    while at + u64(4) <= u64(stop):
        state = _absorb(state, load_word(data, at))
        at += u64(4)
    return _finish(state, load_word(data, at), stop - start)


@inline
def _murmur_short(data: Array, starts: Array, stops: Array, room: Array, hashes: Array) -> None:
    """`murmur` for spans of under 16 bytes, copied side by side so that the loop vectorises."""
    pairs = room.view(np.uint64)
    for k in range(len(hashes)):
        pairs[2 * k] = load_word(data, starts[k])
        pairs[2 * k + 1] = load_word(data, starts[k] + 8)
    for k in range(len(hashes)):
        size = u32(stops[k] - starts[k])
        state, word = u32(0), room[4 * k]
        for j in range(1, 4):
            state = choose(size >= u32(4 * j), _absorb(state, word), state)
            word = choose(size >= u32(4 * j), room[4 * k + j], word)
        hashes[k] = _finish(state, word, size)


@inline
def _key(value: int, buckets: int) -> int:
    """Division doesn't vectorise, so a product that may be one too small stands in for it."""
    size = u32(choose(i32(value) < 0, u32(-i32(value)), value))
    rest = u32(
        size - u32(u32(u64(size) * u64(u32(0xFFFFFFFF // buckets)) >> u64(32)) * u32(buckets))
    )
    rest = choose(rest >= u32(buckets), u32(rest - u32(buckets)), rest)
    return u32(rest << u32(1) | value >> u32(31))


@kernel
def hash_spans(
    data: Array, starts: Array, stops: Array, buckets: int, room: Array, keys: Array
) -> None:
    """Write each span's key. `data` has 16 spare bytes at its end, and `room` `ROOM` words."""
    for first in range(0, len(starts), ROOM // 4):
        last = least(first + ROOM // 4, len(starts))
        begin, end, hashes = starts[first:last], stops[first:last], keys[first:last]
        _murmur_short(data, begin, end, room, hashes)
        for k in range(len(hashes)):
            if end[k] - begin[k] >= 16:
                hashes[k] = murmur(data, begin[k], end[k])
        for k in range(len(hashes)):
            hashes[k] = _key(hashes[k], buckets)


@inline
def _sort_by_insertion(keys: Array) -> None:
    for k in range(1, len(keys)):
        key, place = keys[u64(k)], u64(k)
        while place > u64(0) and keys[place - u64(1)] > key | u32(1):
            keys[place] = keys[place - u64(1)]
            place -= u64(1)
        keys[place] = key


@inline
def _sort_by_digit(keys: Array, shift: int, places: Array, out: Array) -> None:
    for digit in range(1 << _DIGIT):
        places[digit] = 0
    for key in keys:
        places[u64(key >> shift & (1 << _DIGIT) - 1)] += 1
    total = 0
    for digit in range(1 << _DIGIT):
        total, places[digit] = total + places[digit], total
    for key in keys:
        digit = u64(key >> shift & (1 << _DIGIT) - 1)
        out[places[digit]] = key
        places[digit] += 1


@routine
def count_keys(
    keys: Array, buckets: int, signed: bool, spare: Array, places: Array, sums: Array
) -> int:
    """Replace `keys` with their sorted, distinct buckets, and return how many there are.

    `sums` gets their counts. A count that cancels to zero stays, as in scikit-learn.
    """
    ordered, other, bits = keys, spare[: len(keys)], 1
    while 1 << bits < 2 * buckets:
        bits += 1
    # Buckets are random, so their top bits leave few keys out of order in a row that isn't long.
    digits = 0 if len(keys) <= 16 else 1 if len(keys) <= 64 else 2 if len(keys) <= 1024 else 5
    for shift in range(greatest(1, bits - digits * _DIGIT), bits, _DIGIT):
        _sort_by_digit(ordered, shift, places, other)
        ordered, other = other, ordered
    _sort_by_insertion(ordered)
    last, previous, total = -1, -1, 0
    for key in ordered:
        bucket = i64(key >> 1)
        total = choose(bucket == previous, total, 0) + 1 - 2 * (key & signed)
        last += bucket != previous
        keys[u64(last)], sums[u64(last)], previous = bucket, total, bucket
    return last + 1


@kernel
def count_rows(buckets: int, signed: bool, spare: Array, places: Array, X: Csr) -> None:
    """`count_keys` for each row of `X`, whose indices start as keys."""
    start = at = 0
    for row in range(len(X.indptr) - 1):
        keys = X.indices[start : X.indptr[row + 1]]
        count = count_keys(keys, buckets, signed, spare, places, X.values[at:])
        copy(spare, 0, keys[:count])  # The two places may overlap.
        copy(X.indices, at, spare[:count])
        start, at = start + len(keys), at + count
        X.indptr[row + 1] = at
