"""How near a regressor's predictions come to their targets, counted batch by batch."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.labels import check_weights, paired
from fastlin.dataset.targets import Moments
from fastlin.kernels.numbers import Array
from fastlin.model.predictor import Predictor

_MOST_RANKED = 2**21  # Rows. Of more, Spearman's correlation is that of a random sample.


class Estimates(NamedTuple):
    predictions: Array
    targets: Array


def estimate(predictor: Predictor, data: Any, targets: Array) -> Estimates:
    predictions = np.concatenate(predictor.map(lambda scores: scores.values, data))
    paired(len(predictions), len(targets))
    return Estimates(predictions, targets)


class RegressionEvaluation:
    def __init__(self) -> None:
        self.rows = 0
        self._squared_error = 0.0
        self._targets = Moments()
        # Lines of a random key, a prediction and a target. Those with the lowest keys are kept.
        self._ranked: list[Array] = []

    def add(self, estimates: Estimates, weights: Any = None) -> None:
        predictions, targets = estimates
        weights = check_weights(weights, len(targets)).astype(float)
        self._squared_error += float(np.sum(weights * (predictions - targets) ** 2))
        self._targets = self._targets.plus(Moments.of(targets, weights))
        keys = np.random.default_rng(predictions[:4].view(np.uint64)).random(len(targets))
        self.rows += len(targets)
        self._keep([np.column_stack([keys, predictions, targets])])

    def merge(self, other: Any) -> None:
        self.rows += other.rows
        self._squared_error += other._squared_error
        self._targets = self._targets.plus(other._targets)
        self._keep(other._ranked)

    def _keep(self, parts: list[Array]) -> None:
        self._ranked += parts
        if sum(map(len, self._ranked)) > 2 * _MOST_RANKED:
            lines = np.concatenate(self._ranked)
            self._ranked = [lines[np.argpartition(lines[:, 0], _MOST_RANKED)[:_MOST_RANKED]]]

    def finish(self) -> "RegressionEvaluation":
        if not self._targets.weight:
            raise ValueError("there are no rows to test on")
        return self

    @property
    def score(self) -> float:
        """R², which is NaN if the targets are all the same."""
        spread = self._targets.squares
        return 1 - self._squared_error / spread if spread else math.nan

    def summary(self) -> dict[str, Any]:
        _, predictions, targets = np.concatenate(self._ranked).T
        return {
            "rows": self.rows,
            "rmse": math.sqrt(self._squared_error / self._targets.weight),
            "r2": None if math.isnan(self.score) else self.score,
            "spearman": _correlation(_ranks(predictions), _ranks(targets)),
        }


def _ranks(values: Array) -> Array:
    """Equal values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])


def _correlation(one: Array, other: Array) -> float | None:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else None
