"""Very many rows whose features keep coming back need only one pass, and a sample to weigh them.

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
from fastlin.training.state import Settings, TrainingSet, TrainingState
from fastlin.training.stopping import has_very_many_rows

_COUNTED = 1 / 4  # Of the rows. It is more than is ever held out, so those rows are counted too.
_MOST_NOVELTY = 0.01
_LEAST_DISTINCT = 0.9  # Of the rows. The copies of a row would make its features look frequent.
_LEAST_CLASS = 0.1  # Of the rows. The held-out rows would tell too little of a rarer one.
_MOST_GAP = 0.05  # Between the error rates of new and learned rows, as a share of the rarest class.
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


def starting_state(data: TrainingSet, settings: Settings) -> tuple[TrainingState, bool]:
    """And whether one pass may do, in which case the statistics are those of a sample."""
    if not (_are_plentiful(data) and _is_usual(data, settings)):
        return TrainingState.starting(data, settings), False
    recipe = Recipe.of(*settings)
    sample, rest = data.dataset.split(_COUNTED)
    statistics = replace(data, dataset=sample).statistics(recipe)
    assert statistics is not None, "only a matrix has none"
    features_repeat = bool(statistics.novelty().max() < _MOST_NOVELTY)
    if not features_repeat:
        others = replace(data, dataset=rest).statistics(recipe)
        assert others is not None
        statistics += others
    return TrainingState.starting(data, settings, statistics), features_repeat


def _are_plentiful(data: TrainingSet) -> bool:
    """Whether every class has very many different rows."""
    dataset = data.dataset
    return (
        has_very_many_rows(dataset)
        and dataset.distinct >= _LEAST_DISTINCT * dataset.count
        and data.sizes.shares.min() >= _LEAST_CLASS
    )


def _is_usual(data: TrainingSet, settings: Settings) -> bool:
    """Whether the steps are of the size that the numbers here were measured with."""
    if data.is_matrix or data.multilabel or data.vectors or not data.dataset.on_one_machine:
        return False
    recipe = Recipe.of(*settings)
    rows_weigh_one = data.sizes.total == data.dataset.count
    is_usual_recipe = (recipe.weighting, recipe.norm) == ("class", "l2")
    return rows_weigh_one and is_usual_recipe and _is_usual_learner(settings.learner)


def _is_usual_learner(options: LearnerOptions) -> bool:
    if not isinstance(options, LinearOptions):
        return False
    usual = LinearOptions(solver="dual")
    names = "loss", "solver", "C", "max_iter", "tol", "shuffle", "early_stopping", "class_weight"
    return all(getattr(options, name) == getattr(usual, name) for name in names)


def was_enough(held_out: HeldOut, learned: Dataset, weights: Weights, state: TrainingState) -> bool:
    """Whether new rows are right nearly as often as learned ones, which bounds any further gain."""
    known = score_learned(learned.sample(MOST_ROWS), replace(state, weights=weights))
    gap = error_rate(held_out, state.layout) - error_rate(known, state.layout)
    return bool(gap < _MOST_GAP * state.sizes.shares.min())
