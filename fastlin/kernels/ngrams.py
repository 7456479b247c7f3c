"""From token hashes to a row of bucket counts. No n-gram is ever built as a string."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.numbers import Array, f32, i64, u32, u64
from fastlin.kernels.sparse import Csr
from fastlin.kernels.tokens import find_tokens, fold, hash_token, mix
from fastlin.kernels.unicode import next_character, normalise
from fastlin.kernels.vectors import choose, copy, least

WORD_EDGE, CHARACTER_EDGE = 0x6A09E667, 0xBB67AE85  # The units that mark a start or an end.
MULTIPLIER = 0x9E3779B1


class Hashing(NamedTuple):
    """A hasher's options. A range from 1 to 0 is off."""

    buckets: int
    word_low: int
    word_high: int
    char_low: int
    char_high: int
    lowercase: int
    whitespace: int
    binary: int


class Scratch(NamedTuple):
    """One thread's working memory."""

    bytes: Array  # Three rows: the text, the folded text and its roles.
    words: Array  # Four rows: starts, ends, units and n-gram hashes.
    slots: Array  # uint32, for `merge_repeats`: a power of two, at least twice a row's buckets.


@inline
def _merge(table: Array, indices: Array, values: Array) -> int:
    """`table` is an open hash table of positions in `indices`; its largest number means none."""
    for k in range(len(table)):
        table[k] = -1
    for k in range(len(indices)):
        values[k] = 0
    mask, count = u64(len(table) - 1), u64(0)
    for k in range(len(indices)):
        # Whether a bucket is new is a coin toss, so only a real collision may branch.
        bucket = indices[count] = indices[k]
        slot = u64(bucket) & mask
        while True:
            at = u64(table[slot])
            new = at > count
            at = choose(new, count, at)
            if indices[at] == bucket:
                break
            slot = slot + u64(1) & mask
        table[slot] = at
        values[at] += f32(1)
        count += u64(new)
    return i64(count)


@inline
def merge_repeats(indices: Array, values: Array, slots: Array) -> int:
    """Keep the first of each index, with its count in `values`. Return how many are left."""
    size = 256
    while size < len(slots) and size < len(indices) * (12 if size < 16384 else 2):
        size *= 2
    if len(indices) < 0xFFFF:  # Two-byte positions stay in the nearest cache.
        return _merge(slots.view(np.uint16)[:size], indices, values)
    return _merge(slots[:size], indices, values)


@inline
def _list_ngrams(
    scratch: Scratch, size: int, low: int, high: int, spelled: bool, modulus: int, out: Array
) -> int:
    """List the buckets of the n-grams of `size` units. None crosses an edge, or is only one."""
    reach, units, grams = scratch.words[0], scratch.words[2], scratch.words[3]
    count = 0
    for n in range(1, least(high, size) + 1):
        last, buckets = units[n - 1 : size], out[count:]
        for k in range(len(last)):
            grams[k] = grams[k] * u32(MULTIPLIER if n > 1 else 0) + last[k]
        if n < low:
            continue
        chosen = grams[1 : size - 1] if n == 1 and not spelled else grams[: len(last)]
        for k in range(len(chosen)):
            buckets[k] = u64(chosen[k]) * u64(u32(modulus)) >> u64(32)
        if not spelled:
            count += len(chosen)
            continue
        for k in range(len(chosen)):
            out[u64(count)] = buckets[k]
            count += (reach[k] >= n) & ((n > 1) | (units[k] != CHARACTER_EDGE))
    return count


@routine
def _spell(scratch: Scratch, tokens: int) -> int:
    """Make units of the tokens' characters, with an edge around each token.

    The token starts give way to each unit's reach: the longest n-gram that may begin there.
    """
    folded, starts, ends, units = (
        scratch.bytes[1],
        scratch.words[0],
        scratch.words[1],
        scratch.words[2],
    )
    units[0] = CHARACTER_EDGE
    size = 1
    for token in range(tokens):
        at = i64(starts[token])
        while at < ends[token]:
            code, step = next_character(folded, at)
            units[u64(size)] = mix(code, 0, 0)
            size += 1
            at += step
        units[u64(size)] = CHARACTER_EDGE
        size += 1
    reach = 1
    for k in range(size - 1, -1, -1):
        starts[u64(k)] = reach
        reach = choose(units[u64(k)] == CHARACTER_EDGE, 2, reach + 1)
    return size


@inline
def tokenise(text: Array, hashing: Hashing, scratch: Scratch) -> int:
    """Leave the folded text and its tokens' spans in `scratch`, and return their number."""
    padded, folded, roles = scratch.bytes[0], scratch.bytes[1], scratch.bytes[2]
    lowercase, whitespace = hashing.lowercase > 0, hashing.whitespace > 0
    copy(padded, 0, text)
    size, normal = len(text), len(text) == 0
    while True:
        for k in range(4):  # A cut-off character must not read an earlier text's bytes.
            padded[size + k] = 0
        folded_size = fold(padded, size, folded, roles, lowercase, whitespace, normal)
        if folded_size >= 0:
            return find_tokens(roles, folded_size, scratch.words[0], scratch.words[1])
        size, normal = normalise(padded, size, lowercase, scratch.words[2]), True


@inline
def list_buckets(text: Array, hashing: Hashing, scratch: Scratch, out: Array) -> int:
    """List the bucket of every n-gram: words before characters, by length, then by position."""
    tokens = tokenise(text, hashing, scratch)
    if tokens == 0:
        return 0
    folded, starts, ends = scratch.bytes[1], scratch.words[0], scratch.words[1]
    units = scratch.words[2]
    units[0] = units[tokens + 1] = WORD_EDGE
    for k in range(tokens):
        units[k + 1] = hash_token(folded, starts[k], ends[k])
    low, high, size, count = hashing.word_low, hashing.word_high, tokens + 2, 0
    for spelled in range(2 if hashing.char_high else 1):
        if spelled:
            low, high, size = hashing.char_low, hashing.char_high, _spell(scratch, tokens)
        count += _list_ngrams(scratch, size, low, high, spelled > 0, hashing.buckets, out[count:])
    return count


@routine
def hash_row(text: Array, hashing: Hashing, scratch: Scratch, indices: Array, values: Array) -> int:
    """Write a text's distinct buckets and their counts, and return how many there are."""
    count = list_buckets(text, hashing, scratch, indices)
    count = merge_repeats(indices[:count], values, scratch.slots)
    if hashing.binary:
        for k in range(count):
            values[k] = 1
    return count


@kernel
def hash_rows(data: Array, offsets: Array, hashing: Hashing, scratch: Scratch, X: Csr) -> None:
    at = X.indptr[0] = 0
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        at += hash_row(text, hashing, scratch, X.indices[at:], X.values[at:])
        X.indptr[row + 1] = at


@kernel
def trace_text(text: Array, hashing: Hashing, scratch: Scratch, out: Array) -> tuple[int, int]:
    """`list_buckets`, leaving the tokens in `scratch`. Return the numbers of both."""
    return list_buckets(text, hashing, scratch, out), tokenise(text, hashing, scratch)
