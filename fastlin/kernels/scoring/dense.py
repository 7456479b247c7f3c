"""Prediction. A text goes from bytes to scores while its entries are in the nearest cache."""

import math
from typing import NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.learning.weighting import Scaling, apply_tf, weigh
from fastlin.kernels.numbers import Array, f32, u32, u64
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


class Scorer(NamedTuple):
    rows: Array  # Each bucket's row in `scale` and `table`; 0 if it has none.
    scale: Array
    table: Array
    blank: Array  # The scores of a row with no known feature.
    scaling: Scaling
    classes: int
    pairs: Array  # Empty; or, for two classes, each bucket's scale and weight (+0.0 if unseen).
    by_bucket: Array  # A view of `pairs` or else of `rows`, with a line for each bucket.


@inline
def _find_rows(scorer: Scorer, indices: Array) -> bool:
    """Replace buckets by their rows, and say whether any has one."""
    known = u32(0)
    for j in range(len(indices)):
        row = scorer.rows[indices[j]]  # A trainer may have added rows since the table was taken.
        row = indices[j] = choose(row < len(scorer.table), row, 0)
        known = u32(known | row)
        prefetch(scorer.scale, row)
        prefetch(scorer.table, row * scorer.table.shape[1])
    return known > 0


@inline
def _read_rows(scorer: Scorer, indices: Array, values: Array, weights: Array) -> bool:
    """Scale the values, fetch their weights, and say whether any feature is known."""
    known = _find_rows(scorer, indices)
    if len(scorer.scale):
        for j in range(len(indices)):
            values[j] *= scorer.scale[indices[j]]
    for j in range(len(indices)):
        weights[j] = choose(indices[j] > 0, scorer.table[indices[j], 0], 0)
    return known


@inline
def _read_pairs(pairs: Array, buckets: Array, values: Array, weights: Array) -> bool:
    """The same, waiting for one cache line a feature instead of three."""
    whole, known = len(buckets) & -LANES, u32(0)
    for j in range(0, whole, LANES):
        scales, found = load_pairs(pairs.view(np.uint64), buckets[u64(j) :])
        store(values, j, load(values, j) * scales)
        store(weights, j, found)
    for j in range(whole, len(buckets)):
        at = u64(2 * buckets[j])
        values[j], weights[j] = values[j] * pairs[at], pairs[at + u64(1)]
    for j in range(len(buckets)):
        known = u32(known | reinterpret(weights[j]))
    return known > 0


@inline
def _score_column(scorer: Scorer, indices: Array, values: Array, z: Array) -> bool:
    """Sum apart from reading, so that both ways of it give the same bits, with no slow gathers."""
    weights = indices.view(np.float32)  # Each takes the place of the index that led to it.
    apply_tf(values, scorer.scaling)
    if len(scorer.pairs):
        known = _read_pairs(scorer.pairs, indices, values, weights)
    else:
        known = _read_rows(scorer, indices, values, weights)
    length = total = f32(0)
    for j in range(len(values)):
        length, total = length + values[j] * values[j], total + values[j] * weights[j]
    if scorer.scaling.unit_length:
        total /= math.sqrt(greatest(length, 1e-30))
    z[0] = total + scorer.table[0, 0]
    return known


@inline
def _score(scorer: Scorer, indices: Array, values: Array, z: Array) -> int:
    """Write the scores of a row of bucket counts, which is overwritten, and return its class."""
    if len(z) == 1:
        known = _score_column(scorer, indices, values, z)
    else:
        known = _find_rows(scorer, indices)
        weigh(indices, values, scorer.scale, scorer.scaling, indices)
        score_row(indices, values, scorer.table, 1.0, z)
    if not known:
        for k in range(len(z)):
            z[k] = scorer.blank[k]
    return int(z[0] > 0) if len(z) == 1 else argmax(z[: scorer.classes])


@kernel
def score_counts(scorer: Scorer, X: Csr, scores: Array, best: Array) -> None:
    for i in range(len(best)):
        indices, values = entries(X, i)
        best[i] = _score(scorer, indices, values, scores[i])


@kernel
def score_texts(
    addresses: Array,
    sizes: Array,
    hashing: Hashing,
    scorer: Scorer,
    scratch: Scratch,
    indices: Array,
    values: Array,
    scores: Array,
    best: Array,
) -> None:
    for i in range(len(best)):
        prefetch_next(addresses, sizes, i)
        text = bytes_at(addresses[i], sizes[i])
        count = hash_row(text, hashing, scratch, indices, values, scorer.by_bucket)
        best[i] = _score(scorer, indices[:count], values[:count], scores[i])


@kernel
def score_weighted(X: Csr, table: Array, scores: Array) -> None:
    """Score rows that are already mapped and weighted."""
    for i in range(len(scores)):
        indices, values = entries(X, i)
        score_row(indices, values, table, 1.0, scores[i])
