"""The part of a text's score that its character n-grams make, as a sum over its words.

A word here is a run of tokens with no space between. Its *line* in the cache holds, summed over its
n-grams:

    scale * weight for each column, then scale², the number of n-grams, and how many are known

A text's line is the sum of its words' lines, so each word's is worked out once and kept.
"""

from typing import NamedTuple

from fastlin.kernels.compile import inline, routine
from fastlin.kernels.numbers import Array, f32, i64, u64
from fastlin.kernels.simd.vectors import LANES, choose, load, prefetch, store
from fastlin.kernels.sparse import dot_row
from fastlin.kernels.text.ngrams import Hashing, Scratch, list_character_ngrams
from fastlin.kernels.text.units import spell, wide_hash

SQUARES, NGRAMS, KNOWN = range(3)  # The places in a line, after the columns.
LINE_BITS = 20  # A slot's low bits hold the number of a line, and its high bits the word's hash.
_LONGEST_WORD = 48  # Bytes. Longer runs, such as unspaced sentences, seldom come again.
_NOT_KEPT = u64(0)  # In place of the hash of a word that is too long to keep.
GROUP = 32  # Words that take each step together, so that their waits for memory overlap.
TOTAL = 0  # The line of the whole text.
FIRST_LINE = 1 + GROUP  # Of the kept words. Those between are for a group's other words.

Row = tuple[Array, Array]  # Room for indices and values.


class Group(NamedTuple):
    """The words in hand. Each array has room for one more than a `GROUP`."""

    firsts: Array  # Each word's first token, and then the one after the last word.
    keys: Array  # uint64
    lines: Array
    new_lines: Array  # Those that have to be worked out,
    new_ends: Array  # and where their n-grams end in the list of them all.


class WordSums(NamedTuple):
    """One thread's lines. When they run out, it forgets them all."""

    hashing: Hashing
    slots: Array  # uint64, with linear probing: a power of two, and twice as many as the lines.
    lines: Array
    used: Array  # It holds the number of lines in use.
    group: Group


class NgramWeights(NamedTuple):
    feature_of: Array
    scale: Array
    table: Array


@inline
def _line_of(sums: WordSums, key: int) -> tuple[int, bool]:
    """The number of a word's line, and whether that has yet to be worked out."""
    slots, mask = sums.slots, u64(len(sums.slots) - 1)
    tag = key >> u64(LINE_BITS)
    at = key & mask
    while slots[at]:
        if slots[at] >> u64(LINE_BITS) == tag:
            return i64(slots[at] & u64((1 << LINE_BITS) - 1)), False
        at = (at + u64(1)) & mask
    slots[at] = tag << u64(LINE_BITS) | u64(sums.used[0])
    sums.used[0] += 1
    return sums.used[0] - 1, True


@inline
def _take_words(sums: WordSums, scratch: Scratch, first: int, tokens: int) -> int:
    """Make a group of the words from the token `first` on, and return their number."""
    group, starts, ends = sums.group, scratch.words[0], scratch.words[1]
    count = 0
    group.firsts[0] = first
    for after in range(first + 1, tokens + 1):
        group.firsts[u64(count + 1)] = after
        count += (after == tokens) | (starts[u64(after)] != ends[u64(after - 1)])
        if count == GROUP:
            break
    for word in range(count):
        start, end = starts[u64(group.firsts[word])], ends[u64(group.firsts[word + 1] - 1)]
        is_kept = end - start <= _LONGEST_WORD
        key = group.keys[word] = wide_hash(scratch.bytes[1], start, end) if is_kept else _NOT_KEPT
        prefetch(sums.slots, key & u64(len(sums.slots) - 1))
    return count


@inline
def _find_lines(sums: WordSums, feature_of: Array, scratch: Scratch, words: int, out: Array) -> int:
    """Give each word of the group a line, list the new ones' n-grams, and count those words."""
    group, starts, ends, units = sums.group, scratch.words[0], scratch.words[1], scratch.words[2]
    if sums.used[0] + words > len(sums.lines):
        sums.slots[:] = 0
        sums.used[0] = FIRST_LINE
    new = listed = 0
    for word in range(words):
        line, is_new = TOTAL + 1 + word, True
        if group.keys[word] != _NOT_KEPT:
            line, is_new = _line_of(sums, group.keys[word])
        group.lines[word] = line
        prefetch(sums.lines, line * sums.lines.shape[1])
        if is_new:
            first, after = group.firsts[word], group.firsts[word + 1]
            size = spell(scratch.bytes[1], starts[first:after], ends[first:], units)
            count = list_character_ngrams(units, size, sums.hashing, out[listed:])
            for j in range(listed, listed + count):
                prefetch(feature_of, out[u64(j)])
            listed += count
            group.new_lines[new], group.new_ends[new] = line, listed
            new += 1
    return new


@routine
def _work_out(sums: WordSums, weights: NgramWeights, new: int, row: Row) -> None:
    """Write the lines of the group's new words, whose n-grams' buckets are listed in the `row`."""
    feature_of, scale, table = weights
    for j in range(sums.group.new_ends[new - 1]):
        feature = row[0][j] = feature_of[row[0][j]]
        prefetch(scale, feature)
        prefetch(table, feature * table.shape[1])
    start = 0
    for word in range(new):
        end, line = sums.group.new_ends[word], sums.lines[sums.group.new_lines[word]]
        features, values = row[0][start:end], row[1][start:end]
        squares = known = f32(0)
        for j in range(len(features)):
            value = scale[features[j]] if len(scale) else f32(1)
            squares += value * value
            known += f32(features[j] > 0)
            values[j] = choose(features[j] > 0, value, 0)
        dot_row(features, values, table, line)
        after = line[table.shape[1] :]
        after[SQUARES], after[NGRAMS], after[KNOWN] = squares, len(features), known
        start = end


@inline
def sum_words(
    sums: WordSums, weights: NgramWeights, scratch: Scratch, tokens: int, row: Row
) -> None:
    """Write the line of the text that was just tokenised, as the line `TOTAL`."""
    lines, width = sums.lines, sums.lines.shape[1]
    for k in range(width):
        lines[TOTAL, k] = 0
    first = 0
    while first < tokens:
        words = _take_words(sums, scratch, first, tokens)
        new = _find_lines(sums, weights.feature_of, scratch, words, row[0])
        if new:
            _work_out(sums, weights, new, row)
        for k in range(0, width, LANES):
            total = load(lines, k)
            for word in range(words):
                total = total + load(lines, sums.group.lines[word] * width + k)
            store(lines, k, total)
        first = sums.group.firsts[words]
