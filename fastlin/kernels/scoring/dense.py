"""Prediction. A text goes from bytes to scores while its entries are in the nearest cache."""

import math
from typing import NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.known_words import WordHashes
from fastlin.kernels.learning.weighting import (
    Scaling,
    apply_tf,
    character_factor,
    mean_repeats,
    weigh,
    weigh_row,
)
from fastlin.kernels.numbers import Array, f32, f64, i64, u32, u64
from fastlin.kernels.scoring.shrinkage import (
    Shrinkage,
    count_entries,
    shrink,
    trust_and_gain,
)
from fastlin.kernels.scoring.texts import judge
from fastlin.kernels.scoring.word_sums import (
    KNOWN,
    NGRAMS,
    SQUARES,
    TOTAL,
    NgramWeights,
    WordSums,
    sum_words,
)
from fastlin.kernels.simd.lanes import load_pairs
from fastlin.kernels.simd.vectors import (
    LANES,
    bytes_at,
    choose,
    greatest,
    load,
    prefetch,
    reinterpret,
    store,
)
from fastlin.kernels.sparse import Csr, argmax, entries, score_row
from fastlin.kernels.text.ngrams import Hashing, Scratch, hash_row
from fastlin.kernels.text.strings import prefetch_next


class Tables(NamedTuple):
    """All that scoring reads of a model."""

    feature_of: Array  # Each bucket's line in `scale` and `table`; 0 if it has none.
    scale: Array
    table: Array
    bias: Array  # Added to each column's score.
    scaling: Scaling
    classes: int
    words: WordHashes  # If it has no slots, texts are judged by their n-grams.
    shrinkage: Shrinkage
    pairs: Array  # Empty; or, for two classes, each bucket's scale and weight (+0.0 if unseen).
    by_bucket: Array  # A view of `pairs` or else of `feature_of`, with a line for each bucket.


@inline
def _find_features(tables: Tables, indices: Array) -> int:
    """Replace buckets by their features, and count those that have one."""
    known = 0
    for j in range(len(indices)):
        feature = indices[j] = tables.feature_of[indices[j]]
        known += feature > 0
        prefetch(tables.scale, feature)
        prefetch(tables.table, feature * tables.table.shape[1])
    return known


@inline
def _read_features(tables: Tables, indices: Array, values: Array, weights: Array) -> int:
    """Scale the values, fetch their weights, and count the known features."""
    known = _find_features(tables, indices)
    if len(tables.scale):
        for j in range(len(indices)):
            values[j] *= tables.scale[indices[j]]
    for j in range(len(indices)):
        weights[j] = choose(indices[j] > 0, tables.table[indices[j], 0], 0)
    return known


@inline
def _read_pairs(pairs: Array, buckets: Array, values: Array, weights: Array) -> int:
    """The same, waiting for one cache line a feature instead of three."""
    whole = len(buckets) & -LANES
    for j in range(0, whole, LANES):
        scales, found = load_pairs(pairs.view(np.uint64), buckets[u64(j) :])
        store(values, j, load(values, j) * scales)
        store(weights, j, found)
    for j in range(whole, len(buckets)):
        at = u64(2 * buckets[j])
        values[j] *= pairs[at]
        weights[j] = pairs[at + u64(1)]
    known = u32(0)
    for j in range(len(buckets)):
        known = u32(known + u32(reinterpret(weights[j]) != 0))
    return i64(known)


@inline
def _score_column(tables: Tables, scaling: Scaling, indices: Array, values: Array, z: Array) -> int:
    """Sum apart from reading, so that both ways of it give the same bits, with no slow gathers."""
    weights = indices.view(np.float32)  # Each takes the place of the index that led to it.
    apply_tf(values, scaling)
    if len(tables.pairs):
        known = _read_pairs(tables.pairs, indices, values, weights)
    else:
        known = _read_features(tables, indices, values, weights)
    length = total = f32(0)
    for j in range(len(values)):
        length += values[j] * values[j]
        total += values[j] * weights[j]
    if scaling.unit_length:
        total /= math.sqrt(greatest(length, 1e-30))
    z[0] = total + tables.table[0, 0]
    return known


@inline
def _score_block(tables: Tables, indices: Array, values: Array, z: Array) -> int:
    """Write the raw scores of one block of bucket counts, which is overwritten.

    Return how many of them are known.
    """
    scaling = Scaling(tables.scaling.tf, tables.scaling.unit_length, 0.0, 0.0, 0.0)
    if len(z) == 1:
        return _score_column(tables, scaling, indices, values, z)
    known = _find_features(tables, indices)
    weigh(indices, values, tables.scale, scaling, indices)
    score_row(indices, values, tables.table, 1.0, z)
    return known


@inline
def _add_characters(tables: Tables, line: Array, repeats: float, z: Array) -> None:
    """Turn the raw scores of a text's words into those of both blocks, given its `sum_words`."""
    share, after = tables.scaling.characters, line[len(z) :]
    for_words = f32(math.sqrt(1 - share))
    for_characters = character_factor(share, after[SQUARES], repeats, after[NGRAMS])
    for k in range(len(z)):
        intercept = tables.table[0, k]
        z[k] = intercept + for_words * (z[k] - intercept) + for_characters * line[k]


@inline
def _calibrate(tables: Tables, familiar: float, known: float, size: float, z: Array) -> int:
    """Turn a row's raw scores into its scores, and return its class."""
    for k in range(len(z)):
        z[k] += tables.bias[k]
    trust, gain = trust_and_gain(tables.shrinkage, familiar, known, size)
    if trust * gain < 1:
        shrink(tables.shrinkage, trust, gain, z)
    return int(z[0] > 0) if len(z) == 1 else argmax(z[: tables.classes])


@kernel
def score_counts(tables: Tables, X: Csr, familiarities: Array, scores: Array, best: Array) -> None:
    for i in range(len(best)):
        indices, values = entries(X, i)
        if tables.scaling.characters or tables.scaling.joined:
            _find_features(tables, indices)
            known, size = count_entries(indices, values)
            weigh_row(indices, values, tables.scale, tables.scaling, indices)
            score_row(indices, values, tables.table, 1.0, scores[i])
        else:
            known, size = f64(_score_block(tables, indices, values, scores[i])), f64(len(indices))
        best[i] = _calibrate(tables, familiarities[i], known, size, scores[i])


@kernel
def score_texts(
    addresses: Array,
    sizes: Array,
    hashing: Hashing,
    tables: Tables,
    sums: WordSums,
    scratch: Scratch,
    indices: Array,
    values: Array,
    scores: Array,
    best: Array,
) -> None:
    """If characters are a block of their own, `hashing` lists only words, and `sums` the rest."""
    for i in range(len(best)):
        prefetch_next(addresses, sizes, i)
        text, z = bytes_at(addresses[i], sizes[i]), scores[i]
        count, tokens = hash_row(text, hashing, scratch, indices, values, tables.by_bucket)
        familiar = judge(tables.words, scratch, tokens, tables.shrinkage.familiar)
        repeats = mean_repeats(values[:count]) if tables.scaling.characters else f32(1)
        known, size = f64(_score_block(tables, indices[:count], values[:count], z)), f64(count)
        if tables.scaling.characters:
            weights = NgramWeights(tables.feature_of, tables.scale, tables.table)
            sum_words(sums, weights, scratch, tokens, (indices, values))
            _add_characters(tables, sums.lines[TOTAL], repeats, z)
            known += sums.lines[TOTAL, len(z) + KNOWN]
            size += sums.lines[TOTAL, len(z) + NGRAMS]
        best[i] = _calibrate(tables, familiar, known, size, z)


@kernel
def score_weighted(X: Csr, table: Array, scores: Array) -> None:
    """Score rows that are already mapped and weighted."""
    for i in range(len(scores)):
        indices, values = entries(X, i)
        score_row(indices, values, table, 1.0, scores[i])
