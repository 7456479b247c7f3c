"""scikit-learn's `word`, `char` and `char_wb` analyzers, on valid UTF-8.

Each rewrites a text so that every n-gram is a span of it, and notes where each unit (a word or a
character) begins: those are its `marks`. It returns the number of units.
"""

from typing import NamedTuple

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.numbers import Array, i32, i64, u32, u64
from fastlin.kernels.simd.lanes import between, lowest_bit, nonzero
from fastlin.kernels.simd.vectors import BLOCK, bytes_at, clear, copy, least, load, store
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text.murmur import ROOM, hash_spans, murmur
from fastlin.kernels.text.ngrams import Hashing, Scratch
from fastlin.kernels.text.tokens import JOINING, ascii_lower, ascii_roles, find_tokens
from fastlin.kernels.text.unicode import decode

WORD, CHAR, CHAR_WB = range(3)
_SPACE = 32


class WordSet(NamedTuple):
    """Words in order of their buckets, a power of two. Those of a bucket start at its head."""

    data: Array
    offsets: Array
    heads: Array


class Analyzer(NamedTuple):
    kind: int
    inside: Array  # For each code point, whether runs are made of it: \w for words, else \S.
    stop_words: WordSet


@inline
def _holds(words: WordSet, text: Array, start: int, end: int) -> bool:
    slot = abs(i64(i32(murmur(text, start, end)))) & len(words.heads) - 2
    for word in range(words.heads[slot], words.heads[slot + 1]):
        first, same = words.offsets[word], 0
        if words.offsets[word + 1] - first == end - start:
            while same < end - start and words.data[first + same] == text[start + same]:
                same += 1
            if same == end - start:
                return True
    return False


@inline
def _find_runs(size: int, inside: Array, whitespace: bool, scratch: Scratch) -> int:
    text, roles = scratch.bytes[0], scratch.bytes[2]
    for base in range(0, size, BLOCK):
        letters = between(ascii_roles(load(text, base), whitespace), JOINING, JOINING)
        store(roles, base + 1, letters & JOINING)
    for base in range(0, size, BLOCK):
        leads = nonzero(between(load(text, base), 0xC0, 255))
        while leads:
            at = base + lowest_bit(leads)
            leads &= leads - u64(1)
            code, length = decode(text, at)
            for k in range(length):
                roles[u64(at + k + 1)] = JOINING * inside[u64(code)]
    clear(roles, size + 1)
    roles[0] = roles[size + 1 + BLOCK] = 0
    return find_tokens(roles, size, scratch.words[0], scratch.words[1])


@inline
def _is_one_character(text: Array, start: int, end: int) -> bool:
    lead = text[u64(start)]
    return end - start == 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@inline
def _append(text: Array, start: int, end: int, joined: Array, at: int) -> int:
    store(joined, at, load(text, start))
    for step in range(BLOCK, end - start, BLOCK):
        store(joined, at + step, load(text, start + step))
    return at + end - start


@inline
def _mark_characters(joined: Array, start: int, end: int, marks: Array) -> int:
    count = u64(0)
    for at in range(start, end):
        marks[count] = at
        count += u64(joined[u64(at)] & 0xC0 != 0x80)
    marks[count] = end
    return i64(count)


@inline
def _list_spans(marks: Array, low: int, high: int, gap: int, starts: Array, stops: Array) -> int:
    """List the n-grams of the units between `marks`, each of which ends with `gap` spare bytes."""
    count = 0
    for n in range(low, least(high, len(marks) - 1) + 1):
        later, first, last = marks[n:], starts[count:], stops[count:]
        for k in range(len(later)):
            first[k], last[k] = marks[k], later[k] - u32(gap)
        count += len(later)
    return count


@inline
def _join_words(runs: int, stop_words: WordSet, scratch: Scratch) -> int:
    """Put a space after each run that is two or more characters long and no stop word."""
    text, joined, marks = scratch.bytes[0], scratch.bytes[1], scratch.words[2]
    kept = at = marks[0] = 0
    for run in range(runs):
        start, end = i64(scratch.words[0, run]), i64(scratch.words[1, run])
        wanted = not _is_one_character(text, start, end)
        if len(stop_words.offsets) > 1:
            wanted &= not _holds(stop_words, text, start, end)
        joined[u64(_append(text, start, end, joined, at))] = _SPACE
        kept += wanted
        at = marks[u64(kept)] = at + wanted * (end - start + 1)
    return kept


@inline
def _squeeze_spaces(runs: int, size: int, scratch: Scratch) -> int:
    """Put one space for each gap of two or more characters."""
    text, joined = scratch.bytes[0], scratch.bytes[1]
    scratch.words[0, runs] = scratch.words[1, runs] = size
    at = end = 0
    for run in range(runs + 1):
        start = i64(scratch.words[0, run])
        if _is_one_character(text, end, start):
            start = end
        elif start > end:
            joined[at] = _SPACE
            at += 1
        end = i64(scratch.words[1, run])
        at = _append(text, start, end, joined, at)
    return _mark_characters(joined, 0, at, scratch.words[2])


@inline
def _pad_runs(runs: int, low: int, high: int, scratch: Scratch, starts: Array, stops: Array) -> int:
    """List the n-grams of each run with a space on either side. A short one is one n-gram."""
    text, joined, marks = scratch.bytes[0], scratch.bytes[1], scratch.words[2]
    joined[0] = _SPACE
    at = count = 0
    for run in range(runs):
        start, end = i64(scratch.words[0, run]), i64(scratch.words[1, run])
        first, at = at, _append(text, start, end, joined, at + 1)
        joined[u64(at)] = _SPACE
        units = _mark_characters(joined, first, at + 1, marks)
        shortest = least(low, units)
        count += _list_spans(marks[: units + 1], shortest, high, 0, starts[count:], stops[count:])
    return count


@inline
def _analyze(
    analyzer: Analyzer, size: int, hashing: Hashing, scratch: Scratch, starts: Array, stops: Array
) -> int:
    runs = _find_runs(size, analyzer.inside, analyzer.kind != WORD, scratch)
    low, high, gap = hashing.char_low, hashing.char_high, 0
    if analyzer.kind == CHAR_WB:
        return _pad_runs(runs, low, high, scratch, starts, stops)
    if analyzer.kind == CHAR:
        units = _squeeze_spaces(runs, size, scratch)
    else:
        units = _join_words(runs, analyzer.stop_words, scratch)
        low, high, gap = hashing.word_low, hashing.word_high, 1
    return _list_spans(scratch.words[2][: units + 1], low, high, gap, starts, stops)


@kernel
def list_keys(
    analyzer: Analyzer, addresses: Array, sizes: Array, hashing: Hashing, scratch: Scratch, X: Csr
) -> None:
    """Write the key of every n-gram of each text to the indices of `X`."""
    padded, joined, room = scratch.bytes[0], scratch.bytes[1], scratch.words[0][:ROOM]
    half = len(scratch.slots) // 2
    starts, stops = scratch.slots[:half], scratch.slots[half:]
    at = X.indptr[0] = 0
    for row in range(len(sizes)):
        text = bytes_at(addresses[row], sizes[row])
        copy(padded, 0, text)
        clear(padded, len(text))
        for base in range(0, len(text) if hashing.lowercase else 0, BLOCK):
            store(padded, base, ascii_lower(load(padded, base), True))
        count = _analyze(analyzer, len(text), hashing, scratch, starts, stops)
        hash_spans(joined, starts[:count], stops, hashing.buckets, room, X.indices[at:])
        at = X.indptr[row + 1] = at + count
