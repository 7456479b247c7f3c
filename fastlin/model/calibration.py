"""From scores to probabilities, keeping each row's ranking. See docs/models.md."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.probabilities import sigmoids, tempered_softmax
from fastlin.model.layout import Layout
from fastlin.model.ranking import Decision


def sigmoid(z: Array, slope: float = 1.0, offset: float = 0.0) -> Array:
    """Of `slope * z + offset`, in place: fresh memory would cost more than the arithmetic."""
    z *= -slope
    z -= offset
    np.exp(np.minimum(z, 700, out=z), out=z)
    z += 1
    return np.reciprocal(z, out=z)


def row_deviations(z: Array) -> Array:
    """The standard deviation of each row, as `tempered_softmax` finds it."""
    centred = z - z.mean(1, keepdims=True)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", centred, centred) / z.shape[1] + 1e-36))


class Calibration(NamedTuple):
    """softmax(slope * z * std(z) ** (power - 1)); for several labels, sigmoid(slope * z + offset).

    A power below 1 tempers the rows whose scores lie far apart, as those of long texts can.
    """

    slope: float = 1.0
    power: float = 1.0
    offset: float = 0.0
    threshold: float = 0.5  # With the next, the `Decision` among several labels.
    at_least_one: bool = False
    # The familiarity below which a text's scores shrink toward the class shares. 0 is never.
    familiar: float = 0.0

    @property
    def decision(self) -> Decision:
        return Decision(self.threshold, self.at_least_one)

    def probabilities(self, scores: Array, layout: Layout) -> Array:
        z = layout.by_class(scores)
        if layout.multilabel:
            sigmoids(z, float(self.slope), float(self.offset))
        else:
            tempered_softmax(z, float(self.slope), float(self.power))
        return z

    def scores_for(self, probabilities: Array, layout: Layout) -> Array:
        """The score in each column that gives these probabilities."""
        logs = np.log(np.clip(probabilities, 1e-12, 1 - 1e-12))
        if layout.multilabel:
            log_odds = logs - np.log1p(-np.exp(logs))
            return np.asarray((log_odds - self.offset) / self.slope)
        z = (logs - logs.mean()) / self.slope
        z *= min(row_deviations(z[None])[0] ** (1 / self.power - 1), 1e20)
        return layout.from_rival_scores(z)
