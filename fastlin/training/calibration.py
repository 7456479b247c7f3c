"""Fits a model's calibration to the scores of rows that it had not learned from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration, row_deviations, sigmoid
from fastlin.model.layout import Layout

MOST_ROWS = 2000  # They are enough to fit a temperature.
STREAM_SHARE = 0.1  # Of a batch's rows, which are held out when a model learns on.
# Of the usual familiarity. On training folds of nine corpora, 0.3 to 0.5 of it gave gibberish and
# foreign text the class shares, and moved accuracy by under 0.1 points.
_FAMILIAR = 0.4
_CROWDED = 0.45  # Of the buckets.
_CHANCE_MISTAKES = 1  # So many more held-out rows may be wrong and mean nothing.


class HeldOut(NamedTuple):
    scores: Array
    truth: Array  # bool, rows x classes
    weights: Array
    familiarity: Array  # Only of the rows that are texts with any feature.
    targets: Array = np.zeros(0, np.float32)  # Only of a regressor's rows.

    @classmethod
    def joined(cls, parts: Iterable["HeldOut"]) -> "HeldOut":
        return cls(*map(np.concatenate, zip(*parts, strict=True))).latest(MOST_ROWS)

    def latest(self, rows: int) -> "HeldOut":
        return HeldOut(*(array[-rows:] for array in self))


def calibrate(held: HeldOut, layout: Layout, occupancy: float) -> Calibration:
    """`occupancy` is the share of the buckets that are in use."""
    always_labelled = layout.multilabel and bool(held.truth.any(1).all())
    familiar = familiar_from(held.familiarity, occupancy)
    calibration = Calibration(at_least_one=always_labelled, familiar=familiar)
    if not held.weights.any():
        return calibration
    z = layout.by_class(held.scores)
    deviation = float(z.std() if layout.multilabel else row_deviations(z).mean())
    if not deviation > 1e-15:
        return calibration
    z /= deviation
    weights = held.weights / held.weights.mean()
    if not layout.multilabel:
        slope, power = _temperature(z, held.truth, weights)
        return calibration._replace(slope=slope / deviation**power, power=power)
    slope, offset = _platt(z, held.truth, weights)
    calibration = calibration._replace(slope=slope / deviation, offset=offset)
    return calibration._replace(threshold=best_threshold(calibration, held, layout))


def improves(held: HeldOut, best: HeldOut, plain: HeldOut, layout: Layout) -> bool:
    """Whether a model beats the best so far on the same rows, and errs no more than a plain one.

    The squared error moves with every row, so few rows can tell two models apart. But it can fall
    while accuracy does too.
    """
    if len(held.targets):
        return _target_error(held) < _target_error(best)
    is_closer = _probability_error(held, layout) < _probability_error(best, layout)
    added_mistakes = _mistakes(held, layout) - _mistakes(plain, layout)
    return is_closer and added_mistakes <= _CHANCE_MISTAKES * float(held.weights.mean())


def _target_error(held: HeldOut) -> float:
    return float(held.weights @ (held.scores - held.targets) ** 2)


def _probability_error(held: HeldOut, layout: Layout) -> float:
    errors = calibrate(held, layout, occupancy=0).probabilities(held.scores, layout) - held.truth
    return float(held.weights @ np.einsum("ij,ij->i", errors, errors))


def error_rate(held: HeldOut, layout: Layout) -> float:
    return _mistakes(held, layout) / float(held.weights.sum())


def _mistakes(held: HeldOut, layout: Layout) -> float:
    best = layout.by_class(held.scores).argmax(1)
    return float(held.weights @ ~held.truth[np.arange(len(best)), best])


def familiar_from(familiarity: Array, occupancy: float) -> float:
    """The familiarity under which a text is unlike those that the model learned from."""
    if not len(familiarity):
        return 0.0
    familiar = _FAMILIAR * float(familiarity.mean(dtype=float))
    if occupancy < _CROWDED:
        return familiar
    # Most unknown n-grams now pass for known ones, so a short text's familiarity is mostly chance.
    # Shrink no more than one held-out row in a few hundred, which may mean shrinking none.
    return min(familiar, float(np.quantile(familiarity, 0.003, method="lower")))


def _temperature(z: Array, truth: Array, weights: Array) -> tuple[float, float]:
    """The slope and power of the greatest likelihood, by Fisher scoring.

    As in Platt (1999) the targets fall just short of 1, so that a few rows can't buy certainty.
    A row whose label looks impossible counts for little, since that label is often wrong.
    """
    z = (z - z.max(1, keepdims=True)).astype(np.float32)
    true_cells = np.arange(len(z)), truth.argmax(1)
    smoothing = 2 / (len(z) + 2)
    target_means = (1 - smoothing) * z[true_cells] + smoothing * z.mean(1)
    # The log of a row's own slope is linear in the parameters: log(slope), and power - 1.
    design = np.column_stack([np.ones(len(z)), np.log(np.maximum(row_deviations(z), 1e-3))])
    parameters = np.zeros(2)
    prior = np.diag([0.1, 10.0])
    for _ in range(25):
        slopes = np.exp(design @ parameters)
        odds = np.exp(np.maximum(slopes.astype(np.float32)[:, None] * z, -60))
        total = odds.sum(1)
        moments = odds * z
        means = moments.sum(1) / total
        variances = np.maximum(np.einsum("ij,ij->i", moments, z) / total - means**2, 0)
        likelihoods = odds[true_cells] / total
        influence = weights * slopes * likelihoods / (likelihoods + 1e-4)

        gradient = design.T @ (influence * (means - target_means)) + prior @ parameters
        information = design.T * (influence * slopes * variances) @ design + prior
        step = np.linalg.solve(information, gradient)
        before = parameters
        parameters = np.clip(before - step / max(1, abs(step).max()), (-4, -0.75), (6, 0.5))
        if abs(parameters - before).max() < 0.02:
            break
    return float(np.exp(parameters[0])), float(parameters[1] + 1)


def _platt(z: Array, truth: Array, weights: Array) -> tuple[float, float]:
    """Logistic regression on the one score, over every pair of a row and a label (Platt 1999).

    The pairs are first summed in narrow bins, since there can be millions.
    """
    bins = ((z - z.min()) * (4000 / np.ptp(z))).astype(np.int64).reshape(-1)
    pair_weights = np.repeat(weights, z.shape[1])
    terms = 1, truth.reshape(-1), z.reshape(-1)
    sums = np.array([np.bincount(bins, pair_weights * term) for term in terms])
    total, positive, score_sums = sums[:, sums[0] > 0]
    return platt_of_bins(score_sums / total, total, positive, float(z.mean()))


def platt_of_bins(z: Array, total: Array, positive: Array, mean: float) -> tuple[float, float]:
    """The slope and offset, from each bin's score and weights, and the `mean` of the scores."""
    negative = total - positive
    targets = positive * (positive.sum() + 1) / (positive.sum() + 2) + negative / (
        negative.sum() + 2
    )
    design = np.column_stack([z, np.ones(len(total))])

    def log_loss(line: Array) -> float:
        return float(total @ np.logaddexp(0, design @ line) - targets @ (design @ line))

    line = np.zeros(2)  # The slope and the offset.
    for _ in range(30):
        p = sigmoid(design @ line)
        hessian = design.T * (total * p * (1 - p)) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(hessian, design.T @ (total * p - targets))
        line = min((line - step * share for share in (1, 0.3, 0.03, 0)), key=log_loss)
    if line[0] < 0.01:  # The scores say nothing, but their order must hold.
        return 0.01, float(np.log(targets.sum() / (total - targets).sum()) - 0.01 * mean)
    return float(line[0]), float(line[1])


def best_threshold(calibration: Calibration, held: HeldOut, layout: Layout) -> float:
    """The threshold of the best micro-F1 on the held-out rows."""
    probabilities = calibration.probabilities(held.scores, layout)
    if calibration.at_least_one:  # The best label passes any threshold.
        probabilities[np.arange(len(probabilities)), probabilities.argmax(1)] = 1
    candidates = np.nonzero(probabilities >= 0.05)
    candidate_weights = held.weights[candidates[0]]
    thresholds = np.arange(10, 90) / 100
    chosen = probabilities[candidates] >= thresholds[:, None]
    right = chosen @ (candidate_weights * held.truth[candidates])
    predicted = chosen @ candidate_weights
    true = held.weights @ held.truth.sum(1)
    f1 = 2 * right / np.maximum(predicted + true, 1e-30)
    return float(np.median(thresholds[f1 >= f1.max() - 0.002]))  # The peak alone is noisy.
