"""The words that training saw, and the share of a text's words that are among them.

A word is known by all 32 bits of its hash, so a new word doesn't pass for a known one however full
the buckets are. The hashes lie in a table with linear probing, where 0 marks a free slot.
"""

from typing import NamedTuple

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.numbers import Array, f32, f64, u32, u64
from fastlin.kernels.simd.lanes import below, first_bits, unequal
from fastlin.kernels.simd.packing import store_some
from fastlin.kernels.simd.vectors import (
    WIDE,
    bytes_at,
    choose,
    greatest,
    least,
    load,
    prefetch,
    prefetch_far,
)
from fastlin.kernels.sparse import Csr, entries
from fastlin.kernels.text.ngrams import Hashing, Scratch, tokenise
from fastlin.kernels.text.repeats import merge_repeats, spare_room
from fastlin.kernels.text.units import hash_tokens

SAMPLE = 32  # Words of a text, evenly spaced, by which its familiarity is judged.
_AHEAD = 16  # Words between asking for a slot and using it.


class WordHashes(NamedTuple):
    slots: Array  # A power of two of them, some of which are free.
    limit: int  # Words with a higher hash are neither kept nor judged. It bounds the table.


class WordOwners(NamedTuple):
    """For each slot whose word lies in a single row, that row and the word's share of it."""

    fingerprints: Array
    shares: Array  # 0 once a second row has held the word.
    recurring: Array  # A cache of the hashes of such words, which need no more counting.


@inline
def _stored(word: int) -> int:
    """The hash 0 would look like a free slot."""
    return u32(u32(word) + u32(word == 0))


@inline
def _find(slots: Array, word: int) -> int:
    """The slot that holds a word, or the free one where it would go."""
    mask = u64(len(slots) - 1)
    at = u64(word) & mask
    while slots[at] != word and slots[at] != 0:
        at = (at + u64(1)) & mask
    return at


@inline
def _sampled(words: Array, k: int) -> int:
    return _stored(words[u64(greatest(k, k * len(words) // SAMPLE))])


@inline
def familiarity(known: WordHashes, scratch: Scratch, tokens: int, enough: float) -> float:
    """The known share of a sample of the words just hashed; or 1 as soon as that is `enough`."""
    words = scratch.words[2][1 : tokens + 1]
    sampled = least(len(words), SAMPLE)
    # Most texts pass on the words that lie in their first slot, which takes no branch to tell.
    at_first_try = 0
    for k in range(least(int(2 * enough * sampled), sampled)):
        word = _sampled(words, k)
        at_first_try += known.slots[word & u32(len(known.slots) - 1)] == word
    if at_first_try > enough * sampled:
        return 1.0
    found = judged = 0
    for k in range(sampled):
        word = _sampled(words, k)
        if word <= known.limit:
            judged += 1
            found += known.slots[_find(known.slots, word)] != 0
            if found >= enough * sampled:
                return 1.0
    return found / judged if judged else choose(sampled > 0, f64(1), 0)


@inline
def _hash_words(text: Array, hashing: Hashing, scratch: Scratch) -> int:
    count = tokenise(text, hashing, scratch)
    hash_tokens(scratch.bytes[1], scratch.words[0], scratch.words[1], count, scratch.words[2])
    return count


@kernel
def judge_texts(
    addresses: Array,
    sizes: Array,
    hashing: Hashing,
    scratch: Scratch,
    known: WordHashes,
    out: Array,
) -> None:
    """Write each text's familiarity."""
    for row in range(len(sizes)):
        tokens = _hash_words(bytes_at(addresses[row], sizes[row]), hashing, scratch)
        out[row] = familiarity(known, scratch, tokens, 1.0)


@inline
def list_rare_words(tokens: int, recurring: Array, scratch: Scratch, out: Csr, row: int) -> None:
    """Write as a row of `out` the words just hashed that the cache lacks, and their shares."""
    words = scratch.words[2][1 : tokens + 1]
    start = out.indptr[row]
    listed, shares = out.indices[start:], out.values[start:]
    mask = u32(len(recurring) - 1)
    cached = scratch.slots[spare_room(scratch.slots) :]
    for k in range(len(words)):
        cached[k] = recurring[words[k] & mask]
        prefetch(cached, k)  # It keeps the loop from turning into slow gathers.
    count = 0
    for k in range(0, len(words), WIDE):
        some = load(scratch.words[2], k + 1)
        is_rare = unequal(some, load(cached, k)) | below(some, 1)
        count = store_some(listed, count, some, is_rare & first_bits(len(words) - k))
    for k in range(count):
        listed[k] = _stored(listed[k])
    distinct = merge_repeats(listed, count, shares, scratch.slots, None) if count else 0
    for k in range(distinct):
        shares[k] /= f32(len(words))
    out.indptr[row + 1] = start + distinct


@kernel
def list_words(
    addresses: Array, sizes: Array, hashing: Hashing, scratch: Scratch, recurring: Array, out: Csr
) -> None:
    """`list_rare_words` of each text."""
    out.indptr[0] = 0
    for row in range(len(sizes)):
        tokens = _hash_words(bytes_at(addresses[row], sizes[row]), hashing, scratch)
        list_rare_words(tokens, recurring, scratch, out, row)


@kernel
def count_words(known: WordHashes, owners: WordOwners, rows: Csr, fingerprints: Array) -> int:
    """Add the words of some rows to a table that has room. Return how many were new."""
    slots, added = known.slots, 0
    for row in range(len(fingerprints)):
        words, shares = entries(rows, row)
        for k in range(len(words)):
            coming = rows.indices[least(rows.indptr[row] + k + _AHEAD, len(rows.indices) - 1)]
            for array in slots, owners.fingerprints:
                prefetch_far(array, coming & (len(slots) - 1))
            prefetch_far(owners.shares, coming & (len(slots) - 1))
            word = words[k]
            if word > known.limit:
                continue
            at = _find(slots, word)
            if slots[at] == 0:
                slots[at] = word
                owners.fingerprints[at] = fingerprints[row]
                owners.shares[at] = shares[k]
                added += 1
            elif owners.fingerprints[at] != fingerprints[row] or shares[k] == 0:
                owners.shares[at] = 0
            if owners.shares[at] == 0:
                owners.recurring[word & (len(owners.recurring) - 1)] = word
    return added


@kernel
def add_words(slots: Array, words: Array) -> None:
    """The table has room for them."""
    for k in range(len(words)):
        slots[_find(slots, words[k])] = words[k]


@kernel
def find_words(slots: Array, words: Array, found: Array) -> None:
    for k in range(len(words)):
        found[k] = slots[_find(slots, words[k])] != 0
