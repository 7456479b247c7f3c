"""From token hashes to a row of bucket counts. No n-gram is ever built as a string."""

from typing import NamedTuple

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.numbers import Array, f32, i32, i64, u32, u64
from fastlin.kernels.sparse import Csr
from fastlin.kernels.tokens import find_tokens, fold, hash_token, mix
from fastlin.kernels.unicode import next_character, normalise
from fastlin.kernels.vectors import choose, copy

WORD_EDGE, CHARACTER_EDGE = 0x6A09E667, 0xBB67AE85  # The units that mark a start or an end.
MULTIPLIER = 0x9E3779B1
_HALF = u64(32)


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
    """One thread's working memory. `slots` is all zeros between rows."""

    bytes: Array  # Three rows: the text, the folded text and its roles.
    words: Array  # Five rows: starts, ends, units, n-gram hashes and buckets.
    slots: Array  # An open hash table of `bucket << 32 | count`.


@inline
def slot_mask(entries: int, slots: Array) -> int:
    """Size the table for a row: sparse enough that probes seldom collide, yet in a near cache."""
    size = 64
    while size < len(slots) and size < entries * (8 if size < 4096 else 4):
        size *= 2
    return u64(size - 1)


@routine
def tally(buckets: Array, slots: Array, mask: int, used: Array, count: int) -> int:
    """Count buckets in the table, listing each newly used slot after the first `count`."""
    for k in range(len(buckets)):
        key = u64(buckets[k]) << _HALF
        slot = u64(buckets[k]) & mask
        entry = slots[slot]
        # Whether a slot is empty is a coin toss, so only a real collision may branch.
        while (entry ^ key) >> _HALF & u64(-i64(entry) >> 63):
            slot = slot + u64(1) & mask
            entry = slots[slot]
        slots[slot] = (entry | key) + u64(1)
        used[u64(count)] = slot
        count += entry == 0
    return count


@inline
def drain(slots: Array, indices: Array, values: Array, binary: bool) -> None:
    """Turn the slots listed in `indices` into buckets and counts, and empty them."""
    for k in range(len(indices)):
        slot = indices[k]
        entry = slots[slot]
        slots[slot] = 0
        indices[k] = entry >> _HALF
        values[k] = f32(1) if binary else f32(i32(entry))


@routine
def _count_ngrams(
    scratch: Scratch, size: int, low: int, high: int, edge: int, modulus: int, mask: int, used: Array, count: int
) -> int:
    """Tally the n-grams of `size` units. One may begin or end at an edge, but not cross it."""
    units, grams, buckets = scratch.words[2], scratch.words[3], scratch.words[4]
    copy(grams, 0, units[:size])
    for n in range(1, min(high, size) + 1):
        last = units[n - 1 : size]
        if n > 1:
            for k in range(len(last)):
                grams[k] = grams[k] * u32(MULTIPLIER) + last[k]
        if n < low:
            continue
        for k in range(len(last)):
            buckets[k] = u64(grams[k]) * u64(u32(modulus)) >> _HALF
        first, stop = (1, size - 1) if n == 1 else (0, len(last))
        if edge == CHARACTER_EDGE:
            first, stop, reach = 0, 0, scratch.words[0]
            for k in range(len(last)):
                buckets[u64(stop)] = buckets[k]
                stop += (reach[k] >= n) & ((n > 1) | (units[k] != edge))
        count = tally(buckets[first:stop], scratch.slots, mask, used, count)
    return count


@routine
def _spell(scratch: Scratch, tokens: int) -> int:
    """Make units of the tokens' characters, with an edge around each token.

    The token starts give way to each unit's reach: the longest n-gram that may begin there.
    """
    folded, starts, ends, units = scratch.bytes[1], scratch.words[0], scratch.words[1], scratch.words[2]
    units[0] = CHARACTER_EDGE
    size = 1
    for token in range(tokens):
        at = i64(starts[token])
        while at < ends[token]:
            code, step = next_character(folded, at)
            units[u64(size)] = mix(code, 0)
            size += 1
            at += step
        units[u64(size)] = CHARACTER_EDGE
        size += 1
    reach = 1
    for k in range(size - 1, -1, -1):
        starts[u64(k)] = reach
        reach = choose(units[u64(k)] == CHARACTER_EDGE, 2, reach + 1)
    return size


@routine
def tokenise(text: Array, hashing: Hashing, scratch: Scratch) -> int:
    """Leave the folded text and its tokens' spans in `scratch`, and return their number."""
    padded, folded, roles = scratch.bytes[0], scratch.bytes[1], scratch.bytes[2]
    lowercase, whitespace = hashing.lowercase > 0, hashing.whitespace > 0
    copy(padded, 0, text)
    size, normal = len(text), len(text) == 0
    while True:
        padded[size : size + 4] = 0  # A cut-off character must not read an earlier text's bytes.
        folded_size = fold(padded, size, folded, roles, lowercase, whitespace, normal)
        if folded_size >= 0:
            return find_tokens(roles, folded_size, scratch.words[0], scratch.words[1])
        size, normal = normalise(padded, size, lowercase, scratch.words[2]), True


@routine
def hash_row(text: Array, hashing: Hashing, scratch: Scratch, indices: Array, values: Array) -> int:
    """Write a text's distinct buckets and their counts, and return how many there are."""
    tokens = tokenise(text, hashing, scratch)
    if tokens == 0:
        return 0
    folded, starts, ends, units = scratch.bytes[1], scratch.words[0], scratch.words[1], scratch.words[2]
    h = hashing
    most = (tokens + 2) * (h.word_high - h.word_low + 1) + len(text) * (h.char_high - h.char_low + 1)
    mask = slot_mask(most, scratch.slots)
    units[0] = units[tokens + 1] = WORD_EDGE
    for k in range(tokens):
        units[k + 1] = hash_token(folded, starts[k], ends[k])
    count = _count_ngrams(scratch, tokens + 2, h.word_low, h.word_high, i64(WORD_EDGE), h.buckets, mask, indices, i64(0))
    if h.char_high:
        size = _spell(scratch, tokens)
        count = _count_ngrams(scratch, size, h.char_low, h.char_high, i64(CHARACTER_EDGE), h.buckets, mask, indices, count)
    drain(scratch.slots, indices[:count], values, h.binary > 0)
    return count


@kernel
def hash_rows(data: Array, offsets: Array, hashing: Hashing, scratch: Scratch, X: Csr) -> None:
    at = X.indptr[0] = 0
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        at += hash_row(text, hashing, scratch, X.indices[at:], X.values[at:])
        X.indptr[row + 1] = at


@kernel
def tokenise_text(text: Array, hashing: Hashing, scratch: Scratch) -> int:
    return tokenise(text, hashing, scratch)
