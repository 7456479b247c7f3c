"""A fit on all the rows at once: weigh, solve, calibrate."""

from dataclasses import replace

from fastlin.dataset.dataset import Dataset
from fastlin.solvers import learners
from fastlin.training.calibration import MOST_ROWS, HeldOut, calibrate
from fastlin.training.holdout import score_held_out
from fastlin.training.problem import Problem, weighted
from fastlin.training.state import Settings, TrainingSet, TrainingState
from fastlin.training.stopping import FinalRule, RoughRule, few_mistakes

_FOLDS = 5
_FEW_ROWS = 500  # With fewer distinct rows than this, every one takes a turn at being held out.


def fit(
    data: TrainingSet,
    settings: Settings,
    *,
    calibrated: bool,
    dev: Dataset | None = None,
    consume: bool = True,
) -> TrainingState:
    """The learner's options are resolved. To `consume` the counts saves a copy, and spoils them."""
    options = settings.learner
    state = TrainingState.starting(data, settings)
    dataset = weighted(data.dataset, state, options, consume)
    problem = Problem.of(options, dataset, state, dev and weighted(dev, state, options))
    if calibrated:
        state = _fit_and_calibrate(problem, state, settings.text.min_count)
    else:
        problem.learn(dataset, state.weights)
    return state


def _fit_and_calibrate(problem: Problem, state: TrainingState, min_count: int) -> TrainingState:
    """Fit roughly without some rows, score them, and then fit on all."""
    dataset = problem.dataset
    easy_below = few_mistakes(problem.options, dataset, state.layout)
    weights = state.weights
    scored: list[HeldOut] = []
    for held, rest in _calibration_splits(dataset, state):
        weights = weights.restarted() if scored else weights
        problem.learn(rest, weights, RoughRule(few_mistakes=easy_below))
        scored.append(score_held_out(held, weights.table, state, min_count))

    if scored and learners.warm_starts(problem.options):
        problem.learn(dataset, weights, FinalRule(few_mistakes=easy_below))
    else:
        weights = weights.restarted()
        problem.learn(dataset, weights)

    state = replace(state, weights=weights, seen=dataset.store.census.sketch)
    if not scored:
        return state
    held_out = HeldOut.joined(scored)
    return replace(state, held_out=held_out, calibration=calibrate(held_out, state.layout))


def _calibration_splits(dataset: Dataset, state: TrainingState) -> list[tuple[Dataset, Dataset]]:
    """Pairs of rows to hold out and rows to learn from."""
    if dataset.distinct < _FOLDS:
        return []
    if dataset.distinct < _FEW_ROWS:
        splits = [dataset.fold(number, _FOLDS) for number in range(_FOLDS)]
    else:
        enough = MOST_ROWS // 2 if state.layout.binary else MOST_ROWS
        splits = [dataset.split(min(1 / _FOLDS, enough / dataset.distinct))]
    return [(held, rest) for held, rest in splits if held.count and rest.count]
