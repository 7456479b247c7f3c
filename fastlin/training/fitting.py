"""A fit on all the rows at once: weigh, solve, calibrate."""

from dataclasses import replace
from functools import partial

from fastlin.dataset.dataset import Dataset
from fastlin.model.batches import CELLS
from fastlin.model.layout import Layout
from fastlin.solvers import learners
from fastlin.solvers.weights import Weights
from fastlin.training.calibration import MOST_ROWS, HeldOut
from fastlin.training.holdout import score_held_out, score_learned
from fastlin.training.problem import Problem, weighted
from fastlin.training.state import Settings, TrainingSet, TrainingState
from fastlin.training.stopping import FinalRule, RoughRule, easy_error_rate

_FOLDS = 5
_HANDFUL = 20
_FEW_ROWS = 500  # With fewer distinct rows than this, every one takes a turn at being held out.


def fit_counts(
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
    problem = Problem.of(
        options, dataset, state, None if dev is None else weighted(dev, state, options)
    )
    if calibrated:
        state = _fit_and_calibrate(problem, state, settings.text.min_count)
    else:
        problem.learn(dataset, state.weights)
    return state


def _fit_and_calibrate(problem: Problem, state: TrainingState, min_count: int) -> TrainingState:
    """Fit roughly without some rows, score them, and then fit on all."""
    dataset = problem.dataset
    new_weights = partial(Weights.zeros, state.vocabulary.size, state.layout)
    easy_rate = easy_error_rate(problem.options, dataset, state.layout)
    rough: Weights | None = None
    scored: list[HeldOut] = []
    for held, rest in calibration_splits(dataset, _rows_to_hold_out(state.layout)):
        rough = new_weights()
        problem.learn(rest, rough, RoughRule(easy_error_rate=easy_rate))
        scored.append(score_held_out(held, rough.table, state, min_count))

    if rough and learners.warm_starts(problem.options):  # From the last of the rough fits.
        weights = rough
        problem.learn(dataset, weights, FinalRule(easy_error_rate=easy_rate))
    else:
        del rough
        weights = new_weights()
        problem.learn(dataset, weights)

    state = replace(state, weights=weights, seen=dataset.store.census.sketch)
    if _is_canned(dataset):
        return replace(state, calibration=state.calibrated_on(score_learned(dataset, state)))
    if not scored:
        return state
    held_out = HeldOut.joined(scored)
    return replace(state, held_out=held_out, calibration=state.calibrated_on(held_out))


def _is_canned(dataset: Dataset) -> bool:
    """A handful of texts, again and again. They tell nothing of new ones, and will come back."""
    return dataset.distinct < _HANDFUL and dataset.count >= 3 * dataset.distinct


def _rows_to_hold_out(layout: Layout) -> int:
    """Each takes a score for every class."""
    return MOST_ROWS // 2 if layout.binary else min(MOST_ROWS, CELLS // layout.classes + 1)


def calibration_splits(dataset: Dataset, enough: int = MOST_ROWS) -> list[tuple[Dataset, Dataset]]:
    """Pairs of rows to hold out and rows to learn from."""
    if dataset.distinct < _FOLDS or _is_canned(dataset):
        return []
    if dataset.distinct < _FEW_ROWS:
        splits = [dataset.fold(number, _FOLDS) for number in range(_FOLDS)]
    else:
        splits = [dataset.split(min(1 / _FOLDS, enough / dataset.distinct))]
    return [(held, rest) for held, rest in splits if held.count and rest.count]
