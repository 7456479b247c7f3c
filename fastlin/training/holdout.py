"""Learning that also scores some rows before it has learned from them, for calibration."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlin.dataset.dataset import Change, Rows
from fastlin.kernels.scoring.dense import score_weighted
from fastlin.kernels.sparse import Block
from fastlin.model.calibration import HeldOut
from fastlin.options import LearnerOptions
from fastlin.solvers.learners import continues, learn
from fastlin.solvers.weights import Weights

MOST = 2000  # Rows are enough to fit a temperature.
_FEW = 500  # With fewer rows than this, every one takes a turn at being held out.
_FOLDS = 5


def score(block: Block, weights: Weights) -> HeldOut:
    count = len(block.weights)
    scores = np.empty((count, weights.table.shape[1]), np.float32)
    score_weighted(block.X, weights.table, scores)
    truth = np.zeros((count, weights.classes), bool)
    truth[np.repeat(np.arange(count), np.diff(block.label_ptr)), block.labels] = True
    scores = scores[:, 0] if scores.shape[1] == 1 else scores[:, : weights.classes]
    return HeldOut(scores, truth, block.weights.astype(float))


def joined(parts: Iterable[HeldOut]) -> HeldOut:
    """The latest rows of all."""
    return HeldOut(*(np.concatenate(arrays)[-MOST:] for arrays in zip(*parts, strict=True)))


class Holdout(NamedTuple):
    options: LearnerOptions
    rows: Rows
    plain: Rows  # The same rows, without their classes' weights.
    unlearn: Change  # Makes rows look as new ones would.

    def _score(self, weights: Weights, count: int, skip: int = 0) -> HeldOut:
        return score(self.unlearn(self.plain.split(count, skip)[0].gather()), weights)

    def fit(self, weights: Weights, dev: Rows | None) -> tuple[Weights, HeldOut | None]:
        """Fit roughly without some rows, score them, and fit on all."""
        fresh = partial(Weights.zeros, len(weights.table), weights.classes, weights.multilabel)
        most = MOST // 2 if weights.table.shape[1] == 1 else MOST
        count, parts = min(most, self.rows.count // _FOLDS), []
        for fold in range(0 if not count else _FOLDS if self.rows.count < _FEW else 1):
            weights = fresh() if fold else weights
            learn(self.options, self.rows.split(count, fold * count)[1], weights, dev, rough=True)
            parts.append(self._score(weights, count, fold * count))
        weights = weights if continues(self.options) else fresh()
        learn(self.options, self.rows, weights, dev)
        return weights, joined(parts) if parts else None

    def learn_on(self, weights: Weights, earlier: int) -> HeldOut | None:
        """Learn a batch after `earlier` rows, scoring every tenth just before it is learned."""
        count = min(MOST, (earlier + self.rows.count) // 10 - earlier // 10)
        last, rest = self.rows.split(count)
        if rest.count:
            learn(self.options, rest, weights, partial=True)
        if not count:
            return None
        scored = self._score(weights, count)
        learn(self.options, last, weights, partial=True)
        return scored
