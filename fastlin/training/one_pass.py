"""Very many rows whose features keep coming back need only one pass.

A second pass serves rare features, which get all their weight from a few rows. The reasons for the
numbers are in docs/solvers.md.
"""

import math
from dataclasses import dataclass, replace

from fastlin.dataset.dataset import Dataset
from fastlin.features.weighting import Recipe
from fastlin.kernels.learning.passes import Damping
from fastlin.options import LearnerOptions, LinearOptions
from fastlin.solvers.stopping import DualPass, StoppingRule
from fastlin.solvers.weights import History, Weights
from fastlin.training.calibration import MOST_ROWS, HeldOut, error_rate
from fastlin.training.holdout import score_learned
from fastlin.training.state import TrainingSet, TrainingState
from fastlin.training.stopping import has_very_many_rows

_MOST_NOVELTY = 0.005
_LEAST_DISTINCT = 0.9  # Of the rows. The copies of a row would make its features look frequent.
_LEAST_CLASS = 0.1  # Of the rows. The held-out rows would tell too little of a rarer one.
# The most that new rows' error rate may pass learned rows': as a share of the rarest class's rows,
# and as a share of that rate itself.
_GAP_OF_CLASS = 0.05
_GAP_OF_ERRORS = 0.25
_FIRST_STEP = 0.75  # The share of its exact step that the first row takes,
_LAST_STEP = 0.05  # and the last.


@dataclass(frozen=True, kw_only=True)
class OnePass(StoppingRule):
    rows: Dataset
    damping: Damping

    @classmethod
    def tapered(cls, rows: Dataset) -> "OnePass":
        return cls(rows=rows, damping=Damping(_FIRST_STEP, _LAST_STEP))

    @classmethod
    def finishing(cls, rows: Dataset) -> "OnePass":
        """For rows that were held out of a `tapered` pass, as if they came at its end."""
        return cls(rows=rows, damping=Damping(_LAST_STEP, _LAST_STEP))

    def next_pass(self, dataset: Dataset, passes_done: int, history: History) -> DualPass:
        rows = replace(dataset, slots=self.rows.slots, count=self.rows.count)
        return DualPass(rows, math.inf, damping=self.damping)


def may_do(data: TrainingSet, state: TrainingState, options: LearnerOptions) -> bool:
    if not (_are_plentiful(data) and _is_usual(data, state.recipe) and _is_usual_learner(options)):
        return False
    assert state.statistics is not None, "only a matrix has none"
    return bool(state.statistics.novelty().max() < _MOST_NOVELTY)


def _are_plentiful(data: TrainingSet) -> bool:
    """Whether every class has very many different rows."""
    dataset = data.dataset
    return (
        has_very_many_rows(dataset)
        and dataset.distinct >= _LEAST_DISTINCT * dataset.count
        and data.sizes.shares.min() >= _LEAST_CLASS
    )


def _is_usual(data: TrainingSet, recipe: Recipe) -> bool:
    """Whether the steps are of the size that the numbers here were measured with."""
    if data.is_matrix or data.multilabel or data.vectors or not data.dataset.on_one_machine:
        return False
    return not data.has_row_weights and (recipe.weighting, recipe.norm) == ("class", "l2")


def _is_usual_learner(options: LearnerOptions) -> bool:
    if not isinstance(options, LinearOptions):
        return False
    usual = LinearOptions(solver="dual")
    names = "loss", "solver", "C", "max_iter", "tol", "shuffle", "early_stopping", "class_weight"
    return all(getattr(options, name) == getattr(usual, name) for name in names)


def was_enough(held_out: HeldOut, learned: Dataset, weights: Weights, state: TrainingState) -> bool:
    """Whether new rows are right nearly as often as learned ones, which bounds any further gain."""
    known = score_learned(learned.sample(MOST_ROWS), replace(state, weights=weights))
    errors = error_rate(held_out, state.layout)
    gap = errors - error_rate(known, state.layout)
    return bool(gap <= min(_GAP_OF_CLASS * state.sizes.shares.min(), _GAP_OF_ERRORS * errors))
