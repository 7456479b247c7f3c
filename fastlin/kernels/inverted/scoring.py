"""Scores of sparse weights. The work follows the classes that a row reaches, not all of them.

A class's *lead* is its score less the intercept, which all classes share.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.inverted.index import Query, Sums, add_postings, collect
from fastlin.kernels.inverted.packed import PackedIndex, Room, add_records
from fastlin.kernels.learning.weighting import Scaling, later_start, weigh_row
from fastlin.kernels.numbers import Array, exp, f32, i32, log, u64
from fastlin.kernels.scoring.shrinkage import Shrinkage, count_entries, shrink, trust_and_gain
from fastlin.kernels.simd.vectors import choose, copy, least
from fastlin.kernels.sparse import Csr, entries

INTERCEPT = -1.0  # The best constant under the squared hinge, for a class that is rare.
_STRIDE = 32  # Scores that are compared with a bar at once.


class SparseTables(NamedTuple):
    """All that scoring reads of a model."""

    index: PackedIndex  # type: ignore[assignment]
    scaling: Scaling
    shrinkage: Shrinkage
    linear_range: float  # With the slope, it turns scores into probabilities.
    slope: float


class Best(NamedTuple):
    """Each row's best few classes, in order. A tie goes to the lowest."""

    classes: Array
    scores: Array
    totals: Array  # The odds of all classes over those of the best. If empty, it isn't wanted.


@inline
def _symlog(lead: Any, linear_range: float) -> Any:
    size = log(f32(1) + abs(lead) / f32(linear_range))
    return choose(lead < 0, -size, size)


@kernel
def symlog_scores(scores: Array, linear_range: float, out: Array) -> None:
    """sign(lead) * ln(1 + |lead| / linear_range)"""
    for j in range(len(scores)):
        out[j] = _symlog(scores[j] - f32(INTERCEPT), linear_range)


@routine
def _weigh(
    tables: SparseTables, X: Csr, familiarities: Array, i: int, room: Room
) -> tuple[float, float]:
    """Leave a row's values in the `room`, and return its trust and gain."""
    places, counts = entries(X, i)
    values = room.values[: len(counts)]
    copy(values, 0, counts)
    scale = tables.index.records.view(np.float32)
    weigh_row(places, values, scale, tables.scaling, X.indices[later_start(X, i) :])
    known, size = count_entries(places, counts)
    return trust_and_gain(tables.shrinkage, familiarities[i], known, size)


@routine
def _score_all(tables: SparseTables, trust: float, gain: float, by_class: Array, z: Array) -> None:
    """Turn the sum of every class into its score, and clear it."""
    for k in range(len(z)):
        z[k] = f32(INTERCEPT) + by_class[k]
    if trust * gain < 1:
        shrink(tables.shrinkage, trust, gain, z)
    for k in range(len(z)):
        by_class[k] = 0


@kernel
def score_rows(
    tables: SparseTables, X: Csr, familiarities: Array, sums: Sums, room: Room, scores: Array
) -> None:
    """`X` holds counts, and has places in the index for its features."""
    for i in range(len(scores)):
        trust, gain = _weigh(tables, X, familiarities, i, room)
        add_records(tables.index, entries(X, i)[0], room, sums.by_class)
        _score_all(tables, trust, gain, sums.by_class, scores[i])


@kernel
def score_weighted_rows(index: Csr, X: Csr, sums: Sums, scores: Array) -> None:
    """The scores as the solver learned them, with no shrinking."""
    for i in range(len(scores)):
        features, values = entries(X, i)
        add_postings(index, Query(features, values, 0.0), sums.by_class)
        for k in range(scores.shape[1]):
            scores[i, k] = f32(INTERCEPT) + sums.by_class[k]
            sums.by_class[k] = 0


@inline
def _count_from(z: Array, bar: Any) -> Any:
    count = i32(0)
    for j in range(len(z)):
        count = i32(count + i32(z[j] >= bar))
    return count


@routine
def _choose_best(listed: Array, z: Array, classes: Array, scores: Array) -> None:
    """Fill `classes` and `scores` with the best of those listed, by insertion."""
    last = len(scores) - 1
    scores[:] = -f32(3e38)
    classes[:] = 0
    for start in range(0, len(z), _STRIDE):
        if _count_from(z[start : start + _STRIDE], scores[last]) == 0:
            continue
        for j in range(start, least(start + _STRIDE, len(z))):
            score, k = z[u64(j)], listed[u64(j)]
            at = last + 1
            while at and (
                score > scores[at - 1] or (score == scores[at - 1] and k < classes[at - 1])
            ):
                at -= 1
                if at < last:
                    scores[at + 1] = scores[at]
                    classes[at + 1] = classes[at]
            if at <= last:
                scores[at] = score
                classes[at] = k


@inline
def _total_odds(tables: SparseTables, z: Array, top: Any) -> Any:
    """The classes beyond those of `z` have no lead."""
    slope = f32(tables.slope)
    highest = _symlog(top - f32(INTERCEPT), tables.linear_range)
    total = f32(0)
    for j in range(len(z)):
        total += exp(slope * (_symlog(z[j] - f32(INTERCEPT), tables.linear_range) - highest))
    return total + (len(tables.shrinkage.prior) - len(z)) * exp(least(-slope * highest, 0))


@kernel
def rank_rows(
    tables: SparseTables, X: Csr, familiarities: Array, sums: Sums, room: Room, best: Best
) -> None:
    wanted = best.scores.shape[1]
    bar = -1.0 if len(best.totals) else 0.0
    for i in range(len(best.scores)):
        trust, gain = _weigh(tables, X, familiarities, i, room)
        row = Query(entries(X, i)[0], room.values, 0.0)
        postings = add_records(tables.index, row.features, room, sums.by_class)
        is_shrunk = trust * gain < 1
        count = 0
        if not is_shrunk:
            count = collect(tables.index, row, postings, sums, bar)
            z = sums.values[:count]
            for j in range(count):
                z[j] += f32(INTERCEPT)
            _choose_best(sums.classes, z, best.classes[i], best.scores[i])
        if is_shrunk or best.scores[i, wanted - 1] <= INTERCEPT:  # Any class may be among them.
            if not is_shrunk:
                add_records(tables.index, row.features, room, sums.by_class)
            count = len(tables.shrinkage.prior)
            _score_all(tables, trust, gain, sums.by_class, sums.values[:count])
            for k in range(count):
                sums.classes[k] = k
            _choose_best(sums.classes, sums.values[:count], best.classes[i], best.scores[i])
        if len(best.totals):
            best.totals[i] = _total_odds(tables, sums.values[:count], best.scores[i, 0])
