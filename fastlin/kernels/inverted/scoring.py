"""Scores of weighted rows. The work follows the classes that a row reaches, not all that there are.

A class's *lead* is its score less the intercept, which all classes share.
"""

from typing import Any, NamedTuple

from fastlin.kernels.compile import inline, kernel, routine
from fastlin.kernels.inverted.index import Query, Sums, add_postings, collect
from fastlin.kernels.numbers import Array, exp, f32, i32, log, u64
from fastlin.kernels.scoring.dense import trust_of
from fastlin.kernels.simd.vectors import choose, greatest, least
from fastlin.kernels.sparse import Block, Csr, entries

INTERCEPT = -1.0  # The best constant under the squared hinge, for a class that is rare.
_STRIDE = 32  # Scores that are compared with a bar at once.


class SparseTables(NamedTuple):
    """All that scoring reads of a model."""

    index: Csr  # type: ignore[assignment]
    blank: Array  # The leads of a row with no known feature.
    occupancy: float  # With the next, as `trust_of` needs them.
    familiar: float
    knee: float  # With the next, the calibration.
    slope: float


class Best(NamedTuple):
    """Each row's best few classes, in order. A tie goes to the lowest."""

    classes: Array
    scores: Array
    totals: Array  # The odds of all classes over those of the best. If empty, it isn't wanted.


@inline
def _bend(lead: Any, knee: float) -> Any:
    size = log(f32(1) + abs(lead) / f32(knee))
    return choose(lead < 0, -size, size)


@kernel
def bend_scores(scores: Array, knee: float, out: Array) -> None:
    """sign(lead) * ln(1 + |lead| / knee)"""
    for j in range(len(scores)):
        out[j] = _bend(scores[j] - f32(INTERCEPT), knee)


@inline
def _query(X: Csr, i: int) -> Query:
    features, values = entries(X, i)
    return Query(features, values, 0.0)


@inline
def _trust(tables: SparseTables, features: Array) -> float:
    known = 0
    for j in range(len(features)):
        known += features[j] > 0
    return trust_of(tables, known, len(features))  # type: ignore[arg-type]


@routine
def _score_all(tables: SparseTables, trust: float, by_class: Array, z: Array) -> None:
    """Turn the sum of every class into its score, and clear it."""
    for k in range(len(z)):
        z[k] = f32(INTERCEPT) + by_class[k]
    if trust < 1:
        for k in range(len(z)):
            z[k] = INTERCEPT + tables.blank[k] + trust * (by_class[k] - tables.blank[k])
    for k in range(len(z)):
        by_class[k] = 0


@kernel
def score_rows(tables: SparseTables, X: Csr, sums: Sums, scores: Array) -> None:
    for i in range(len(scores)):
        row = _query(X, i)
        add_postings(tables.index, row, sums.by_class)
        _score_all(tables, _trust(tables, row.features), sums.by_class, scores[i])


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
    highest = _bend(top - f32(INTERCEPT), tables.knee)
    total = f32(0)
    for j in range(len(z)):
        total += exp(slope * (_bend(z[j] - f32(INTERCEPT), tables.knee) - highest))
    return total + (len(tables.blank) - len(z)) * exp(least(-slope * highest, 0))


@kernel
def rank_rows(tables: SparseTables, X: Csr, sums: Sums, best: Best) -> None:
    wanted = best.scores.shape[1]
    bar = -1.0 if len(best.totals) else 0.0
    for i in range(len(best.scores)):
        row = _query(X, i)
        postings = add_postings(tables.index, row, sums.by_class)
        trust = _trust(tables, row.features)
        count = 0
        if trust == 1:
            count = collect(tables.index, row, postings, sums, bar)
            z = sums.values[:count]
            for j in range(count):
                z[j] += f32(INTERCEPT)
            _choose_best(sums.classes, z, best.classes[i], best.scores[i])
        if trust < 1 or best.scores[i, wanted - 1] <= INTERCEPT:  # Any class may be among them.
            if trust == 1:
                add_postings(tables.index, row, sums.by_class)
            count = len(tables.blank)
            _score_all(tables, trust, sums.by_class, sums.values[:count])
            for k in range(count):
                sums.classes[k] = k
            _choose_best(sums.classes, sums.values[:count], best.classes[i], best.scores[i])
        if len(best.totals):
            best.totals[i] = _total_odds(tables, sums.values[:count], best.scores[i, 0])


class Levels(NamedTuple):
    """Leads in narrow bins, whose middle one is that of no lead. Calibration is fitted to these."""

    knee: float
    per_unit: float  # Bins to a unit of bent lead.
    counts: Array  # For each row, the classes with a lead in each bin.
    own: Array  # The bin of each of the rows' labels.


@inline
def _level(levels: Levels, lead: Any) -> Any:
    bins = levels.counts.shape[1]
    place = _bend(lead, levels.knee) * f32(levels.per_unit) + f32(bins // 2 + 0.5)
    return i32(least(greatest(place, 0), bins - 1))


@kernel
def count_levels(index: Csr, block: Block, sums: Sums, levels: Levels) -> None:
    """Classes with no lead are left uncounted."""
    for i in range(len(levels.counts)):
        row = _query(block.X, i)
        postings = add_postings(index, row, sums.by_class)
        for at in range(block.label_ptr[i], block.label_ptr[i + 1]):
            levels.own[at] = _level(levels, sums.by_class[block.labels[at]])
        count = collect(index, row, postings, sums, -1.0)
        for j in range(count):
            sums.classes[j] = _level(levels, sums.values[j])
        for j in range(count):
            levels.counts[i, sums.classes[j]] += 1
