"""A fit on all the rows at once: weigh, solve, calibrate, and fold in any word vectors."""

from dataclasses import replace
from typing import NamedTuple

from fastlin.dataset.dataset import Dataset
from fastlin.features.vectors.projection import Projection
from fastlin.features.vectors.vectors import Vectors
from fastlin.options import TextOptions
from fastlin.solvers import learners
from fastlin.solvers.weights import Weights
from fastlin.training import one_pass
from fastlin.training.calibration import HeldOut, improves
from fastlin.training.holdout import (
    held_out_splits,
    is_canned,
    rows_to_hold_out,
    score_held_out,
    score_learned,
    splits_to_choose_by,
)
from fastlin.training.one_pass import OnePass
from fastlin.training.problem import Problem, weighted
from fastlin.training.state import Settings, TrainingSet, TrainingState
from fastlin.training.stopping import FinalRule, RoughRule, Shortcuts, shortcuts

_STRENGTHS = 0.3, 0.7, 1.2  # Of word vectors. The last is tried only if the usual one wins.
_USUAL_STRENGTH = 0.7  # It also serves rows too few to hold any out.

Splits = list[tuple[Dataset, Dataset]]


class _Trial(NamedTuple):
    """Rough fits, each without some rows. The state has the scores of those, if there were any."""

    problem: Problem
    state: TrainingState
    rough: Weights | None  # The last fit's, if the solver can go on from them.
    shortcuts: Shortcuts

    @property
    def held_out(self) -> HeldOut:
        assert self.state.held_out is not None, "no rows were held out"
        return self.state.held_out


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
    min_count = settings.text.min_count
    state = TrainingState.starting(data, settings)
    dataset = weighted(data.dataset, state, options, consume)
    problem = Problem.of(
        options, dataset, state, None if dev is None else weighted(dev, state, options)
    )
    if data.vectors and (trial := _try_vectors(problem, state, data.vectors, settings.text)):
        return _folded(_fit_on_all(trial))
    if calibrated and one_pass.may_do(data, state, options):
        return _fit_from_one_pass(problem, state, min_count)
    if calibrated:
        splits = held_out_splits(dataset, rows_to_hold_out(state.layout))
        return _fit_on_all(_try(problem, state, splits, min_count))
    problem.learn(dataset, state.weights)
    return state


def _try(problem: Problem, state: TrainingState, splits: Splits, min_count: int) -> _Trial:
    """Fit roughly without each split's held-out rows, and score them."""
    allowed = shortcuts(problem.options, problem.dataset, state)
    rough: Weights | None = None
    scored: list[HeldOut] = []
    for held, rest in splits:
        rough = _new_weights(state)
        problem.learn(rest, rough, RoughRule(shortcuts=allowed))
        scored.append(score_held_out(held, rough.table, state, min_count))
    state = replace(state, held_out=HeldOut.joined(scored) if scored else None)
    return _Trial(problem, state, rough if learners.warm_starts(problem.options) else None, allowed)


def _fit_from_one_pass(problem: Problem, state: TrainingState, min_count: int) -> TrainingState:
    """If the held-out rows show that the pass was not enough, go on as any fit does."""
    dataset = problem.dataset
    [(held, rest)] = held_out_splits(dataset)
    to_calibrate = rows_to_hold_out(state.layout)  # As in any fit: more would buy more certainty.
    weights = _new_weights(state)
    problem.learn(rest, weights, OnePass.tapered(rest))
    held_out = score_held_out(held, weights.table, state, min_count)
    if one_pass.was_enough(held_out, rest, weights, state):
        problem.learn(dataset, weights, OnePass.finishing(held))
        state = replace(state, weights=weights, held_out=held_out.latest(to_calibrate))
        return _calibrated(state, dataset)
    allowed = shortcuts(problem.options, dataset, state)
    problem.learn(rest, weights, RoughRule(shortcuts=allowed))
    held_out = score_held_out(held, weights.table, state, min_count)
    state = replace(state, held_out=held_out.latest(to_calibrate))
    return _fit_on_all(_Trial(problem, state, weights, allowed))


def _new_weights(state: TrainingState) -> Weights:
    dimensions = 0 if state.projection is None else state.projection.dimensions
    return Weights.zeros(state.vocabulary.size + dimensions, state.layout)


def _fit_on_all(trial: _Trial) -> TrainingState:
    """Go on from the trial's weights if the solver can, and calibrate on its held-out rows."""
    problem, state, weights, allowed = trial
    dataset = problem.dataset
    if weights:
        problem.learn(dataset, weights, FinalRule(shortcuts=allowed))
    else:
        weights = _new_weights(state)
        problem.learn(dataset, weights)
    return _calibrated(replace(state, weights=weights), dataset)


def _calibrated(state: TrainingState, dataset: Dataset) -> TrainingState:
    """The state has learned from all of the dataset."""
    state = replace(state, seen=dataset.store.census.sketch)
    if is_canned(dataset):
        return replace(state, calibration=state.calibrated_on(score_learned(dataset, state)))
    if state.held_out is None:
        return state
    return replace(state, calibration=state.calibrated_on(state.held_out))


def _try_vectors(
    problem: Problem, state: TrainingState, vectors: Vectors, text: TextOptions
) -> _Trial | None:
    """The trial of the strength that does best on held-out rows, if any beats having no vectors."""
    assert state.statistics is not None, "only text has vectors"
    projection = Projection.of(
        vectors,
        text,
        problem.dataset,
        vocabulary=state.vocabulary,
        statistics=state.statistics,
        scale=state.scale,
        width=state.layout.width,
    )
    splits = splits_to_choose_by(problem.dataset, state.layout)

    def attempt(strength: float) -> _Trial:
        scaled = projection.at(strength)
        start = replace(state, projection=scaled)
        return _try(replace(problem, projection=scaled), start, splits, text.min_count)

    if projection.is_empty:
        return None
    if not splits:
        return attempt(_USUAL_STRENGTH)
    without = _try(problem, state, splits, text.min_count)
    best = without
    for strength in _STRENGTHS:
        trial = attempt(strength)
        if improves(trial.held_out, best.held_out, without.held_out, state.layout):
            best = trial
        elif strength >= _USUAL_STRENGTH:
            break
    return None if best is without else best


def _folded(state: TrainingState) -> TrainingState:
    """The state with its vectors in its words' weights."""
    assert state.projection is not None
    assert state.statistics is not None
    folded = state.projection.fold(state.weights.table, state.scale, state.statistics.frequency)
    return replace(
        state,
        vocabulary=folded.vocabulary,
        statistics=replace(state.statistics, frequency=folded.frequency),
        scale=folded.scale,
        weights=replace(state.weights, table=folded.table, state=None),
        projection=None,
        vector_strength=state.projection.strength,
    )
