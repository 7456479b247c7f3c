"""Prediction. A text goes from bytes to scores while its entries are in the nearest cache."""

from typing import NamedTuple

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.ngrams import Hashing, Scratch, hash_row
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr, argmax, entries, score_row
from fastlin.kernels.vectors import choose, prefetch
from fastlin.kernels.weighting import Scaling, weigh


class Scorer(NamedTuple):
    rows: Array  # Each bucket's row in `scale` and `table`; 0 if it has none.
    scale: Array
    table: Array
    blank: Array  # The scores of a row with no known feature.
    scaling: Scaling
    classes: int


@inline
def _score(scorer: Scorer, indices: Array, values: Array, z: Array) -> int:
    """Write the scores of a row of bucket counts, which is overwritten, and return its class."""
    for j in range(len(indices)):
        row = scorer.rows[indices[j]]  # A trainer may have added rows since the table was taken.
        row = indices[j] = choose(row < len(scorer.table), row, 0)
        prefetch(scorer.scale, row)
        prefetch(scorer.table, row * len(z))
    if weigh(indices, values, scorer.scale, scorer.scaling):
        score_row(indices, values, scorer.table, 1.0, z)
    else:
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
    data: Array,
    offsets: Array,
    hashing: Hashing,
    scorer: Scorer,
    scratch: Scratch,
    indices: Array,
    values: Array,
    scores: Array,
    best: Array,
) -> None:
    for i in range(len(best)):
        count = hash_row(data[offsets[i] : offsets[i + 1]], hashing, scratch, indices, values)
        best[i] = _score(scorer, indices[:count], values[:count], scores[i])


@kernel
def score_weighted(X: Csr, table: Array, scores: Array) -> None:
    """Score rows that are already mapped and weighted."""
    for i in range(len(scores)):
        indices, values = entries(X, i)
        score_row(indices, values, table, 1.0, scores[i])
