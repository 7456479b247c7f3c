"""From token hashes to a row of bucket counts. No n-gram is ever built as a string."""

from typing import NamedTuple

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.numbers import Array, i64, u64
from fastlin.kernels.repeats import merge_repeats
from fastlin.kernels.sparse import Csr
from fastlin.kernels.strings import prefetch_next
from fastlin.kernels.tokens import find_tokens, first_bits, fold, hash_token, mix, set_bits
from fastlin.kernels.unicode import next_character, normalise
from fastlin.kernels.vectors import (
    LANES,
    bytes_at,
    copy,
    count_bits,
    high_product,
    least,
    load,
    permute,
    store,
    unequal,
)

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
    words: Array  # Three rows: starts, ends and units.
    slots: Array  # uint32, for `merge_repeats`: three times a power of two above a row's n-grams.


@inline
def _list_word_ngrams(units: Array, tokens: int, hashing: Hashing, out: Array) -> int:
    """List the buckets of the n-grams of the units of `tokens` tokens, between two edges."""
    count = 0
    for n in range(hashing.word_low, least(hashing.word_high, tokens + 2) + 1):
        first, number = (1, tokens) if n == 1 else (0, tokens + 3 - n)
        for k in range(0, number, LANES):
            hashes = load(units, first + k)
            for j in range(1, n):
                hashes = hashes * MULTIPLIER + load(units, k + j)
            store(out, count + k, high_product(hashes, hashing.buckets))
        count += number
    return count


@inline
def _list_character_ngrams(units: Array, size: int, hashing: Hashing, out: Array) -> int:
    """List the buckets of the n-grams of `size` units. None crosses an edge, or is only one."""
    count = 0
    for n in range(hashing.char_low, hashing.char_high + 1):
        for k in range(0, size + 1 - n, LANES):
            hashes, wanted = load(units, k), first_bits(size + 1 - n - k)
            if n == 1:
                wanted &= unequal(hashes, CHARACTER_EDGE)
            for j in range(1, n):
                hashes = hashes * MULTIPLIER + load(units, k + j)
            for j in range(1, n - 1):
                wanted &= unequal(load(units, k + j), CHARACTER_EDGE)
            store(out, count, permute(high_product(hashes, hashing.buckets), set_bits(wanted)))
            count += count_bits(wanted)
    return count


@inline
def _spell(folded: Array, starts: Array, ends: Array, units: Array) -> int:
    """Make units of the tokens' characters, with an edge around each run of tokens that touch."""
    units[0] = CHARACTER_EDGE
    size = 1
    for token in range(len(starts)):
        at = i64(starts[token])
        while at < ends[token]:
            code, step = next_character(folded, at)
            units[u64(size)] = mix(code, 0, 0)
            size += 1
            at += step
        units[u64(size)] = CHARACTER_EDGE
        size += token + 1 == len(starts) or starts[token + 1] > ends[token]
    return size


@routine
def _hash_tokens(folded: Array, starts: Array, ends: Array, units: Array) -> None:
    units[0] = units[len(starts) + 1] = WORD_EDGE
    for k in range(len(starts)):
        units[k + 1] = hash_token(folded, starts[k], ends[k])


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
    folded, starts, ends = scratch.bytes[1], scratch.words[0][:tokens], scratch.words[1]
    units, count = scratch.words[2], 0
    if hashing.word_high:
        _hash_tokens(folded, starts, ends, units)
        count = _list_word_ngrams(units, tokens, hashing, out)
    if hashing.char_high:
        size = _spell(folded, starts, ends, units)
        count += _list_character_ngrams(units, size, hashing, out[count:])
    return count


@routine
def hash_row(
    text: Array,
    hashing: Hashing,
    scratch: Scratch,
    indices: Array,
    values: Array,
    wanted: Array | None,
) -> int:
    """Write a text's distinct buckets and their counts, and return how many there are.

    Meanwhile fetch their lines of any table that is `wanted` next.
    """
    count = list_buckets(text, hashing, scratch, indices)
    count = merge_repeats(indices, count, values, scratch.slots, wanted)
    if hashing.binary:
        for k in range(count):
            values[k] = 1
    return count


@kernel
def hash_rows(addresses: Array, sizes: Array, hashing: Hashing, scratch: Scratch, X: Csr) -> None:
    at = X.indptr[0] = 0
    for row in range(len(sizes)):
        prefetch_next(addresses, sizes, row)
        text = bytes_at(addresses[row], sizes[row])
        at += hash_row(text, hashing, scratch, X.indices[at:], X.values[at:], None)
        X.indptr[row + 1] = at


@kernel
def trace_text(text: Array, hashing: Hashing, scratch: Scratch, out: Array) -> tuple[int, int]:
    """`list_buckets`, leaving the tokens in `scratch`. Return the numbers of both."""
    return list_buckets(text, hashing, scratch, out), tokenise(text, hashing, scratch)
