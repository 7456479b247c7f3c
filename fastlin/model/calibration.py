"""From scores to probabilities, keeping each row's ranking. See docs/probabilities.md."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.probabilities import share_out, temper


def _sigmoid(z: Array, slope: float = 1.0, offset: float = 0.0) -> Array:
    """Of `slope * z + offset`, in place: fresh memory would cost more than the arithmetic."""
    z *= -slope
    z -= offset
    np.exp(np.minimum(z, 700, out=z), out=z)
    z += 1
    return np.reciprocal(z, out=z)


def _by_class(scores: Array) -> Array:
    """A copy in float64. Two classes have one score, which stands for (0, score)."""
    if scores.ndim == 2:
        return scores.astype(float, order="C")
    z = np.zeros((len(scores), 2))
    z[:, 1] = scores
    return z


def _spread(z: Array) -> Array:
    """Of each row, as `temper` finds it."""
    centred = z - z.mean(1, keepdims=True)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", centred, centred) / z.shape[1] + 1e-36))


class Calibration(NamedTuple):
    """softmax(slope * z * std(z) ** (power - 1)); for several labels, sigmoid(slope * z + offset).

    A power below 1 tempers the rows whose scores lie far apart, as those of long texts can.
    """

    slope: float = 1.0
    power: float = 1.0
    offset: float = 0.0
    threshold: float = 0.5  # Of several labels, those at least this probable are predicted,
    at_least_one: bool = False  # and the best one always, if every training row had a label.

    def probabilities(self, scores: Array, multilabel: bool) -> Array:
        z = _by_class(scores)
        if multilabel:
            return _sigmoid(z, self.slope, self.offset)
        temper(z, float(self.slope), float(self.power))
        share_out(np.exp(z, out=z))  # NumPy's is vectorised, and Numba's is not.
        return z

    def decide(self, probabilities: Array, threshold: float | None = None) -> Array:
        chosen = probabilities >= (self.threshold if threshold is None else threshold)
        if self.at_least_one and threshold is None:
            chosen[np.arange(len(chosen)), probabilities.argmax(1)] = True
        return chosen

    def scores_for(self, shares: Array, multilabel: bool) -> Array:
        """The scores that give these probabilities."""
        logs = np.log(np.clip(shares, 1e-12, 1 - 1e-12))
        if multilabel:
            return np.asarray((logs - np.log1p(-np.exp(logs)) - self.offset) / self.slope)
        z = (logs - logs.mean()) / self.slope
        z *= min(_spread(z[None])[0] ** (1 / self.power - 1), 1e20)
        return np.asarray(np.diff(z) if len(z) == 2 else z)


class HeldOut(NamedTuple):
    """The scores of rows that the model hadn't learned from."""

    scores: Array
    truth: Array  # bool, rows x classes
    weights: Array


def calibrate(held: HeldOut, multilabel: bool) -> Calibration:
    z = _by_class(held.scores)
    spread = float(z.std() if multilabel else _spread(z).mean())
    if not (spread > 1e-15 and held.weights.any()):
        return Calibration(at_least_one=multilabel and bool(held.truth.any(1).all()))
    z, weights = z / spread, held.weights / held.weights.mean()
    if not multilabel:
        slope, power = _temperature(z, held.truth, weights)
        return Calibration(slope / spread**power, power)
    slope, offset = _platt(z, held.truth, weights)
    fitted = Calibration(slope / spread, offset=offset, at_least_one=bool(held.truth.any(1).all()))
    return fitted._replace(threshold=_threshold(fitted, held))


def _temperature(z: Array, truth: Array, weights: Array) -> tuple[float, float]:
    """The slope and power of the greatest likelihood, by Fisher scoring.

    As in Platt (1999) the targets fall just short of 1, so that a few rows can't buy certainty.
    A row whose label looks impossible counts for little, since that label is often wrong.
    """
    z = (z - z.max(1, keepdims=True)).astype(np.float32)
    rows, true, doubt = np.arange(len(z)), truth.argmax(1), 2 / (len(z) + 2)
    wanted = (1 - doubt) * z[rows, true] + doubt * z.mean(1)
    design = np.column_stack([np.ones(len(z)), np.log(np.maximum(_spread(z), 1e-3))])
    line, prior = np.zeros(2), np.diag([0.1, 10.0])  # The log of the slope, and the power less 1.
    for _ in range(25):
        slopes = np.exp(design @ line)
        odds = np.exp(np.maximum(slopes.astype(np.float32)[:, None] * z, -60))
        total, pulled = odds.sum(1), odds * z
        means, likelihoods = pulled.sum(1) / total, odds[rows, true] / total
        variances = np.maximum(np.einsum("ij,ij->i", pulled, z) / total - means**2, 0)
        trust = weights * slopes * likelihoods / (likelihoods + 1e-4)
        gradient = design.T @ (trust * (means - wanted)) + prior @ line
        step = np.linalg.solve(design.T * (trust * slopes * variances) @ design + prior, gradient)
        last, line = line, np.clip(line - step / max(1, abs(step).max()), (-4, -0.75), (6, 0.5))
        if abs(line - last).max() < 0.02:
            break
    return float(np.exp(line[0])), float(line[1] + 1)


def _platt(z: Array, truth: Array, weights: Array) -> tuple[float, float]:
    """Logistic regression on the one score, over every pair of a row and a label.

    The pairs are first summed in narrow bins, since there can be millions.
    """
    bins = ((z - z.min()) * (4000 / np.ptp(z))).astype(np.int64).reshape(-1)
    mass = np.repeat(weights, z.shape[1])
    sums = [np.bincount(bins, mass * each) for each in (1, truth.reshape(-1), z.reshape(-1))]
    total, yes, centre = np.array(sums)[:, sums[0] > 0]
    no, design = total - yes, np.column_stack([centre / total, np.ones(len(total))])
    yes = yes * (yes.sum() + 1) / (yes.sum() + 2) + no / (no.sum() + 2)

    def cost(line: Array) -> float:
        return float(total @ np.logaddexp(0, design @ line) - yes @ (design @ line))

    line = np.zeros(2)
    for _ in range(30):
        p = _sigmoid(design @ line)
        bend = design.T * (total * p * (1 - p)) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(bend, design.T @ (total * p - yes))
        line = min((line - step * share for share in (1, 0.3, 0.03, 0)), key=cost)
    if line[0] < 0.01:  # The scores say nothing, but their order must hold.
        line = np.array([0.01, np.log(yes.sum() / (total - yes).sum()) - 0.01 * z.mean()])
    return float(line[0]), float(line[1])


def _threshold(calibration: Calibration, held: HeldOut) -> float:
    """The threshold of the best micro-F1 on the held-out rows."""
    probabilities = calibration.probabilities(held.scores, multilabel=True)
    forced = calibration._replace(threshold=2).decide(probabilities)
    candidates = np.nonzero((probabilities >= 0.05) | forced)
    levels = np.where(forced, 2, probabilities)[candidates]
    mass, right = held.weights[candidates[0]], held.truth[candidates]
    thresholds = np.arange(10, 90) / 100
    chosen = levels >= thresholds[:, None]
    wanted = held.weights @ held.truth.sum(1)
    f1 = 2 * (chosen @ (mass * right)) / np.maximum(chosen @ mass + wanted, 1e-30)
    return float(np.median(thresholds[f1 >= f1.max() - 0.002]))  # The peak alone is noisy.
