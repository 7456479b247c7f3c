"""From counts to weighted rows: the statistics and the scaling."""

import math
from typing import NamedTuple

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.numbers import Array, f32, log, u64
from fastlin.kernels.simd.vectors import choose, greatest, least, like, prefetch
from fastlin.kernels.sparse import Block, Csr, coming_start, entries, prefetch_onward, prefetch_rows

COUNT, LOG, BINARY = range(3)
_AHEAD = 256
_UNREPEATED = 300  # So many character n-grams of a row may be taken to differ.


class Scaling(NamedTuple):
    tf: int
    unit_length: int
    # The share of a row's squared length that its character n-grams have, if they are a block of
    # their own. They are then the entries whose counts are negated.
    characters: float = 0.0
    # For a row of a table, the lengths of its texts. See `features/tables.py`.
    joined: float = 0.0
    own_words: float = 0.0


class GroupSums(NamedTuple):
    """Each array has a line or an item for each group of rows, such as a class."""

    totals: Array  # Of each feature. That of the unknown ones may overflow.
    sizes: Array  # The number of rows, or their weight.
    entries: Array  # Those of known features.


@inline
def apply_tf(values: Array, scaling: Scaling) -> None:
    if scaling.tf == LOG:
        for j in range(len(values)):
            values[j] = f32(1) + log(values[j])
    elif scaling.tf == BINARY:
        for j in range(len(values)):
            values[j] = 1


@inline
def mean_repeats(counts: Array) -> float:
    """How often a word n-gram of a row comes in it, as a mean over all their occurrences."""
    squares = total = f32(0)
    for j in range(len(counts)):
        count = greatest(counts[j], 0)
        squares += count * count
        total += count
    return greatest(squares, 1) / greatest(total, 1)


@inline
def character_factor(share: float, squares: float, repeats: float, ngrams: float) -> float:
    """What brings a block of character n-grams to about the squared length `share`.

    `squares` sums the squared scale of every occurrence. That is the squared length if no n-gram
    comes twice, and unlike the true one it is a sum over words. Those that do come again are taken
    to do so as often as the words: their `mean_repeats`. Of very many `ngrams` some must repeat,
    even inside one word, which bounds the score of any text.
    """
    repeats = greatest(repeats, ngrams / f32(_UNREPEATED))
    return f32(math.sqrt(share / greatest(squares * repeats, 1e-30)))


@routine
def _weigh_blocks(indices: Array, values: Array, scale: Array, scaling: Scaling) -> None:
    """Words and characters each get their share of the unit length. `tf` is for words alone."""
    repeats = mean_repeats(values)
    word_squares = squares = ngrams = f32(0)
    for j in range(len(values) if scaling.tf == LOG else 0):
        values[j] = choose(values[j] < 0, values[j], f32(1) + log(abs(values[j])))
    for j in range(len(values)):
        value, own_scale = values[j], scale[indices[j]] if len(scale) else f32(1)
        word_squares += (greatest(value, 0) * own_scale) ** 2
        squares -= least(value, 0) * own_scale**2
        ngrams -= least(value, 0)
    for_words = f32(math.sqrt((1 - scaling.characters) / greatest(word_squares, 1e-30)))
    for_characters = -character_factor(scaling.characters, squares, repeats, ngrams)
    for j in range(len(values)):
        value = values[j] * choose(values[j] < 0, for_characters, for_words)
        values[j] = choose(indices[j] > 0, value * (scale[indices[j]] if len(scale) else f32(1)), 0)


@inline
def weigh(indices: Array, values: Array, scale: Array, scaling: Scaling, coming: Array) -> None:
    """Turn one row's counts into values.

    An unknown feature, of index 0, counts in the row's length and is then worth nothing. An empty
    `scale` is all ones. The scales of as many `coming` indices are fetched meanwhile.
    """
    if scaling.characters:
        for j in range(len(values)):
            prefetch(scale, coming[j])
        return _weigh_blocks(indices, values, scale, scaling)
    apply_tf(values, scaling)
    if len(scale):
        for j in range(len(values)):
            prefetch(scale, coming[j])
            values[j] *= scale[indices[j]]
    factor = f32(1)
    if scaling.unit_length:
        length = f32(0)
        for j in range(len(values)):
            length += values[j] * values[j]
        factor /= math.sqrt(greatest(length, 1e-30))
    for j in range(len(values)):
        values[j] = choose(indices[j] > 0, values[j] * factor, 0)


@routine
def _weigh_fields(indices: Array, values: Array, scale: Array, scaling: Scaling) -> None:
    """A row of a table. Its cells have counts between 0 and 1, and the runs between are texts."""
    own = Scaling(scaling.tf, scaling.unit_length, 0.0, 0.0, 0.0)
    start = 0
    while start < len(values):
        stop = start
        while stop < len(values) and not 0 < values[u64(stop)] < 1:
            stop += 1
        features, text = indices[start:stop], values[start:stop]
        weigh(features, text, scale, own if start else scaling, features)
        length = f32(scaling.own_words if start else scaling.joined)
        for j in range(len(text)):
            text[j] *= length
        if stop < len(values):
            length = f32(values[stop] * scaling.joined if scaling.unit_length else 1)
            values[stop] = length * (indices[stop] > 0)
        start = stop + 1


@inline
def weigh_row(indices: Array, values: Array, scale: Array, scaling: Scaling, coming: Array) -> None:
    """`weigh`, for a text or a row of a table."""
    if scaling.joined:
        _weigh_fields(indices, values, scale, scaling)
    else:
        weigh(indices, values, scale, scaling, coming)


@inline
def later_start(X: Csr, i: int) -> int:
    """Where the entries start whose scales are fetched while row `i` is weighed."""
    return least(X.indptr[i] + _AHEAD, len(X.indices) - (X.indptr[i + 1] - X.indptr[i]))


@kernel
def weigh_rows(X: Csr, scale: Array, scaling: Scaling) -> None:
    for i in range(len(X.indptr) - 1):
        indices, values = entries(X, i)
        prefetch_onward(indices, values)
        weigh_row(indices, values, scale, scaling, X.indices[later_start(X, i) :])


@kernel
def add_up(block: Block, rows: Array, groups: Array, weighted: bool, sums: GroupSums) -> None:
    """Add each row to its group's sums: once, or by its weight and values."""
    for position in range(len(rows)):
        prefetch_rows(block, rows, position + 1)
        indices, values = entries(block.X, rows[position])
        group = groups[position]
        totals = sums.totals[group]
        known = 0
        for j in range(len(indices)):
            known += indices[j] > 0
        sums.entries[group] += known
        sums.sizes[group] += block.weights[rows[position]] if weighted else 1
        if weighted:
            weight = like(totals, block.weights[rows[position]])
            for j in range(len(indices)):
                totals[indices[j]] += weight * values[j]
        else:
            coming = block.X.indices[coming_start(block.X, rows, position, len(indices)) :]
            for j in range(len(indices)):
                prefetch(totals, coming[j])
                totals[indices[j]] += 1


@kernel
def add_divergence(counts: Array, share: float, out: Array) -> None:
    """Add one class's part of (df + 2) * KL(q, p), before its constant: (d + 2p) ln(d / p + 2)."""
    p = f32(share)
    for j in range(len(out)):
        d = f32(counts[j])
        out[j] += (d + p + p) * log(d / p + f32(2))


@kernel
def class_scale(frequency: Array, total: Array, rows: int, divergence: Array) -> None:
    """Replace the summed `divergence` by sqrt(idf) * (KL + 0.002) ** 0.25."""
    for j in range(len(divergence)):
        idf = log(f32(1 + rows) / (f32(1) + f32(frequency[j]))) + f32(1)
        smoothed = f32(total[j]) + f32(2)
        kl = greatest(divergence[j] / smoothed - log(smoothed), 0)
        divergence[j] = math.sqrt(idf * math.sqrt(kl + f32(0.002)))


@kernel
def merge_entries(X: Csr, places: Array) -> None:
    """Move the values of a row's repeated features to the last of each. `places` starts at -1."""
    for i in range(len(X.indptr) - 1):
        for j in range(X.indptr[i], X.indptr[i + 1]):
            earlier, places[X.indices[u64(j)]] = places[X.indices[u64(j)]], j
            if earlier >= X.indptr[i]:
                X.values[j] += X.values[earlier]
                X.values[earlier] = 0
