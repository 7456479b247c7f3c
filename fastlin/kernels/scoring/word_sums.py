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
# The first lines are not for kept words.
TOTAL, _SPARE, FIRST_LINE = range(3)

Row = tuple[Array, Array]  # Room for indices and values.


class WordSums(NamedTuple):
    """One thread's lines. When they run out, it forgets them all."""

    hashing: Hashing
    slots: Array  # uint64, with linear probing: a power of two, and twice as many as the lines.
    lines: Array
    used: Array  # It holds the number of lines in use.


class NgramWeights(NamedTuple):
    feature_of: Array
    scale: Array
    table: Array


@routine
def _work_out(
    weights: NgramWeights, hashing: Hashing, units: Array, size: int, row: Row, line: Array
) -> None:
    """Write the line of a word, given its characters' hashes as `units`. `row` is working room."""
    feature_of, scale, table = weights
    indices, values = row
    count = list_character_ngrams(units, size, hashing, indices)
    for j in range(count):
        prefetch(feature_of, indices[j])
    for j in range(count):
        feature = indices[j] = feature_of[indices[j]]
        prefetch(scale, feature)
        prefetch(table, feature * table.shape[1])
    squares = known = f32(0)
    for j in range(count):
        value = scale[indices[j]] if len(scale) else f32(1)
        squares += value * value
        known += f32(indices[j] > 0)
        values[j] = choose(indices[j] > 0, value, 0)
    dot_row(indices[:count], values[:count], table, line)
    after = line[table.shape[1] :]
    after[SQUARES], after[NGRAMS], after[KNOWN] = squares, count, known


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
    if sums.used[0] == len(sums.lines):
        slots[:] = 0
        sums.used[0] = FIRST_LINE
        at = key & mask
    slots[at] = tag << u64(LINE_BITS) | u64(sums.used[0])
    sums.used[0] += 1
    return sums.used[0] - 1, True


@inline
def sum_words(
    sums: WordSums, weights: NgramWeights, scratch: Scratch, tokens: int, row: Row
) -> None:
    """Write the line of the text that was just tokenised, as the line `TOTAL`."""
    folded, lines, width = scratch.bytes[1], sums.lines, sums.lines.shape[1]
    starts, ends, units = scratch.words[0], scratch.words[1], scratch.words[2]
    for k in range(width):
        lines[TOTAL, k] = 0
    first = 0
    for last in range(tokens):
        if last + 1 < tokens and starts[u64(last + 1)] == ends[u64(last)]:
            continue
        start, end = starts[u64(first)], ends[u64(last)]
        line, is_new = i64(_SPARE), True
        if end - start <= _LONGEST_WORD:
            line, is_new = _line_of(sums, wide_hash(folded, start, end))
        if is_new:
            size = spell(folded, starts[first : last + 1], ends[first:], units)
            _work_out(weights, sums.hashing, units, size, row, lines[line])
        for k in range(0, width, LANES):
            store(lines, k, load(lines, k) + load(lines, line * width + k))
        first = last + 1
