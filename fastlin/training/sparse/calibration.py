"""Fits a sparse model's calibration, with no matrix of held-out rows by classes.

Each row's leads are counted in narrow bins. For each knee the slope is then fitted to the counts,
and the knee that gives the least loss is kept.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import label_rows
from fastlin.kernels.inverted.scoring import INTERCEPT, Best, Levels, SparseTables, count_levels
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.model.calibration import Calibration
from fastlin.model.layout import Layout
from fastlin.model.sparse.index import new_sums
from fastlin.model.sparse.predictor import best_classes
from fastlin.model.sparse.state import bent, unbent
from fastlin.training.calibration import HeldOut, best_threshold, familiar_from, platt_of_bins

_USUAL_KNEE = 0.2  # With the next, for too few rows to fit on.
_USUAL_SLOPE = 4.0
_KNEES = np.geomspace(0.003, 3, 19).tolist()
_SLOPES = 0.5, 200.0  # The least and the greatest.
_BINS = 256
_BINNING_KNEE = 0.02
_BINS_PER_UNIT = 24.0
_LEADS = unbent((np.arange(_BINS) - _BINS // 2) / _BINS_PER_UNIT, _BINNING_KNEE)  # Of the bins.
_BEST = 32  # Of a row's classes, which are enough to choose a threshold by.


class HeldLevels(NamedTuple):
    counts: Array  # Rows by bins: the classes whose lead lies there,
    own: Array  # and those of them that are the row's own.
    best: HeldOut  # Of a row's best classes. A last column stands for all the others.

    @classmethod
    def of(cls, block: Block, index: Csr, classes: int, familiarity: Array) -> "HeldLevels":
        """Score weighted rows that the index has not learned from."""
        rows = len(block.weights)
        counts = np.zeros((rows, _BINS))
        own_levels = np.empty(len(block.labels), np.int64)
        levels = Levels(_BINNING_KNEE, _BINS_PER_UNIT, counts, own_levels)
        count_levels(index, block, new_sums(classes), levels)
        counts[:, _BINS // 2] += classes - counts.sum(1)
        own = np.zeros((rows, _BINS))
        np.add.at(own, (label_rows(block), own_levels), 1)
        return cls(counts, own, _best(block, index, classes, familiarity))

    @classmethod
    def joined(cls, parts: Iterable["HeldLevels"]) -> "HeldLevels":
        counts, own, best = zip(*parts, strict=True)
        joined = HeldOut(*map(np.concatenate, zip(*best, strict=True)))
        return cls(np.concatenate(counts), np.concatenate(own), joined)


def best_few(X: Csr, index: Csr, classes: int) -> Best:
    """Of weighted rows, by the index alone."""
    blank = np.zeros(classes, np.float32)
    tables = SparseTables(index, blank, occupancy=0.0, familiar=0.0, knee=1.0, slope=1.0)
    return best_classes(tables, X, _BEST)


def _best(block: Block, index: Csr, classes: int, familiarity: Array) -> HeldOut:
    best = best_few(block.X, index, classes)
    row_starts = classes * np.arange(len(block.weights))
    truth = np.isin(
        row_starts[:, None] + best.classes, row_starts[label_rows(block)] + block.labels
    )
    missed = np.diff(block.label_ptr) - truth.sum(1)
    return HeldOut(
        scores=np.pad(best.scores, ((0, 0), (0, 1)), constant_values=-1e30),
        truth=np.column_stack([truth, missed]),
        weights=block.weights.astype(float),
        familiarity=familiarity,
    )


class _Bins(NamedTuple):
    """Those that any lead lies in."""

    leads: Array
    counts: Array  # Rows by bins.
    own: Array  # The summed weight of the rows' own classes in each bin.
    weights: Array  # Of each row.
    right: Array  # Whether each row's best class is its own.


class _Fit(NamedTuple):
    loss: float
    knee: float
    slope: float
    offset: float


def calibrate(
    parts: list[HeldLevels], layout: Layout, occupancy: float
) -> tuple[Calibration, float]:
    """The calibration of bent scores, and the knee."""
    if not any(part.best.weights.any() for part in parts):
        offset = -_USUAL_SLOPE * math.log1p(-INTERCEPT / _USUAL_KNEE)  # Even odds at a score of 0.
        return Calibration(_USUAL_SLOPE, offset=offset if layout.multilabel else 0.0), _USUAL_KNEE
    held = HeldLevels.joined(parts)
    best = held.best
    always_labelled = layout.multilabel and bool(best.truth.any(1).all())
    calibration = Calibration(
        at_least_one=always_labelled, familiar=familiar_from(best.familiarity, occupancy)
    )
    used = held.counts.any(0)
    weights = best.weights / best.weights.mean()
    bins = _Bins(
        leads=_LEADS[used],
        counts=held.counts[:, used],
        own=np.einsum("i,ij->j", weights, held.own[:, used]),
        weights=weights,
        right=best.truth[:, 0] > 0,
    )
    fit = _fit_sigmoid if layout.multilabel else _fit_softmax
    found = min(fit(bins, knee) for knee in _KNEES)
    calibration = calibration._replace(slope=found.slope, offset=found.offset)
    if layout.multilabel:
        best = best._replace(scores=bent(best.scores, found.knee))
        calibration = calibration._replace(threshold=best_threshold(calibration, best, layout))
    return calibration, found.knee


def _fit_softmax(bins: _Bins, knee: float) -> _Fit:
    """Bisect the slope at which a row's expected bent score is that of its own class.

    As in Platt (1999) the targets fall just short of 1, so that a few rows can't buy certainty.
    The loss is that of the best class's probability alone, which is the one that users act on.
    """
    leads, counts, own, weights, right = bins
    z = bent(INTERCEPT + leads, knee).astype(float)
    z -= z.max()
    smoothing = 2 / (len(counts) + 2)
    any_class = np.einsum("i,ij->j", weights, counts) / counts[0].sum()
    target = float((((1 - smoothing) * own + smoothing * any_class) * z).sum())
    low, high = _SLOPES[0], min(_SLOPES[1], 600 / max(-z.min(), 1))  # No odds may underflow.
    for _ in range(12):
        slope = (low * high) ** 0.5
        odds = np.exp(slope * z)
        totals = np.einsum("ij,j->i", counts, odds)
        if (weights * np.einsum("ij,j->i", counts, odds * z) / totals).sum() < target:
            low = slope
        else:
            high = slope
    highest = len(z) - 1 - (counts[:, ::-1] > 0).argmax(1)
    claimed = np.clip(odds[highest] / totals, 1e-9, 1 - 1e-9)
    hoped = np.where(right, 1 - smoothing, smoothing)
    losses = -hoped * np.log(claimed) - (1 - hoped) * np.log1p(-claimed)
    return _Fit(float((weights * losses).sum()), knee, float(slope), 0.0)


def _fit_sigmoid(bins: _Bins, knee: float) -> _Fit:
    leads, counts, own, weights, _ = bins
    z = bent(INTERCEPT + leads, knee).astype(float)
    total = np.einsum("i,ij->j", weights, counts)
    slope, offset = platt_of_bins(z, total, own, float(np.average(z, weights=total)))
    logits = slope * z + offset
    return _Fit(float((total * np.logaddexp(0, logits) - own * logits).sum()), knee, slope, offset)
