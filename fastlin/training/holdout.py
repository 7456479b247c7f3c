"""Learning that also scores some rows before it has learned from them, for calibration."""

from collections.abc import Callable, Iterable

import numpy as np

from fastlin.data.store import Rows
from fastlin.kernels.scoring import score_weighted
from fastlin.kernels.sparse import Block
from fastlin.model.calibration import HeldOut
from fastlin.options import LearnerOptions
from fastlin.solvers.learners import continues, learn
from fastlin.solvers.weights import Weights

MOST = 2000  # Rows are enough to fit one temperature.
_FEW = 500  # With fewer rows than this, every one takes a turn at being held out.
_FOLDS = 5

Judge = Callable[[Rows, Weights], HeldOut]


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


def fit(
    options: LearnerOptions, rows: Rows, plain: Rows, start: Weights, dev: Rows | None, judge: Judge
) -> tuple[Weights, HeldOut | None]:
    """Fit roughly without some rows, score them, and fit on all. `plain` has no class weights."""

    def fresh() -> Weights:
        return Weights.zeros(len(start.table), start.classes, start.multilabel)

    count, parts, weights = min(MOST, rows.count // _FOLDS), [], start
    for fold in range(0 if not count else _FOLDS if rows.count < _FEW else 1):
        weights = fresh() if fold else weights
        learn(options, rows.split(count, fold * count)[1], weights, dev, rough=True)
        parts.append(judge(plain.split(count, fold * count)[0], weights))
    weights = weights if continues(options) else fresh()
    learn(options, rows, weights, dev)
    return weights, joined(parts) if parts else None


def learn_on(
    options: LearnerOptions, rows: Rows, plain: Rows, weights: Weights, earlier: int, judge: Judge
) -> HeldOut | None:
    """Learn a batch after `earlier` rows, scoring every tenth row just before it is learned."""
    count = min(MOST, (earlier + rows.count) // 10 - earlier // 10)
    held, rest = rows.split(count)
    if rest.count:
        learn(options, rest, weights, partial=True)
    if not count:
        return None
    scored = judge(plain.split(count)[0], weights)
    learn(options, held, weights, partial=True)
    return scored
