"""A fit with sparse weights: weigh, solve, calibrate."""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlin.dataset.dataset import Dataset
from fastlin.dataset.parts import Parts
from fastlin.features.weighting import Recipe, Weigh
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.model.calibration import Calibration
from fastlin.model.sparse.state import SparseState
from fastlin.options import LinearOptions, parse_size
from fastlin.solvers.shortlist import ROW_NUMBERS, ShortlistSolver
from fastlin.solvers.weights import History
from fastlin.training.holdout import held_out_splits, held_rows
from fastlin.training.problem import class_factors, merge_repeats, with_class_weights
from fastlin.training.sparse.calibration import HeldLevels, calibrate
from fastlin.training.sparse.handicap import choose_handicaps, handicapped
from fastlin.training.state import Settings, TrainingSet, scale_of

_SWEEPS = 3  # Without the held-out rows. One more follows with them.
_FEW = 0.05  # Under this share of the rows, they hardly change the others' rivals.
_USUAL_PART = 2**30  # Bytes of rows, on any machine.
_LEAST_PART = 2**25  # Each part costs a copy of the weights.
_ALLOWED_BYTES = 2**28  # Beyond `memory`, for the solver's centroids and threads.


def recipe_of(settings: Settings) -> Recipe:
    """The `class` weighting would need a frequency for each class and feature."""
    recipe = Recipe.of(*settings)
    return recipe._replace(weighting="idf") if recipe.by_class else recipe


def _plan_memory(dataset: Dataset, memory: int | str | None) -> tuple[Parts, int]:
    """The rows in parts, and the solver's spare bytes. Neither depends on the machine."""
    if not memory:
        return Parts.of(dataset, _USUAL_PART, ROW_NUMBERS), sys.maxsize
    budget = parse_size(memory)
    parts = Parts.of(dataset, max(budget // 2, _LEAST_PART), ROW_NUMBERS)
    return parts, (max(budget - parts.bytes_in_memory, 0) + _ALLOWED_BYTES) // 2


class _Trial(NamedTuple):
    block: Block  # Held-out rows,
    familiarity: Array
    weights: Csr  # and an index of the weights that the others gave.


def _settle(
    trials: list[_Trial], data: TrainingSet, factors: Array | None
) -> tuple[Array, Calibration, float]:
    """The classes' handicaps, and then the calibration and its knee."""
    classes = len(data.classes)
    handicaps = np.ones(classes, np.float32)
    if not data.multilabel:  # Only then do the classes compete.
        pairs = [(trial.block, trial.weights) for trial in trials]
        class_weights = np.ones(classes) if factors is None else factors
        handicaps = choose_handicaps(pairs, data.sizes.by_class, class_weights)
    levels = [
        HeldLevels.of(block, handicapped(index, handicaps), classes, familiarity)
        for block, familiarity, index in trials
    ]
    return handicaps, *calibrate(levels, data.layout, data.vocabulary.occupancy)


def fit_counts(
    data: TrainingSet, settings: Settings, consume: bool = True
) -> tuple[SparseState, History]:
    """To `consume` the counts saves a copy, and spoils them."""
    text, options = settings
    assert isinstance(options, LinearOptions)
    factors = class_factors(options, data.sizes, data.classes, partial=False)
    recipe = Recipe() if data.is_matrix else recipe_of(settings)
    statistics = data.statistics(recipe)
    scale = scale_of(statistics, recipe, text.n_jobs)
    dataset = data.dataset.mapped(Weigh(scale, recipe.scaling, text.n_jobs), consume)
    if data.is_matrix:
        dataset = dataset.mapped(merge_repeats, consume=True)
    parts, spare_bytes = _plan_memory(with_class_weights(dataset, factors), text.memory)
    new_solver = partial(
        ShortlistSolver,
        parts,
        features=data.vocabulary.size,
        classes=len(data.classes),
        cost=float(options.C),
        spare_bytes=spare_bytes,
    )

    def learn(rows: Dataset) -> ShortlistSolver:
        solver = new_solver()
        for _ in range(_SWEEPS):
            solver.sweep(rows)
        return solver

    trials = []
    for held, rest in held_out_splits(dataset):
        solver = learn(rest)
        block, familiarity = held_rows(held, statistics, data.vocabulary, text.min_count)
        trials.append(_Trial(block, familiarity, solver.index))
    handicaps, calibration, knee = _settle(trials, data, factors)
    if trials:
        trials.clear()  # Their weights take room.
        solver.sweep(dataset, search_all=held.count > _FEW * dataset.count)
    else:
        solver = learn(dataset)

    state = SparseState(
        text=text,
        learner=options,
        recipe=recipe,
        takes_matrix=data.is_matrix,
        classes=data.classes,
        multilabel=data.multilabel,
        rows=dataset.count,
        sizes=data.sizes,
        calibration=calibration,
        vocabulary=data.vocabulary,
        scale=scale,
        text_columns=data.text_columns,
        index=handicapped(solver.index, handicaps),
        knee=knee,
        frequency=np.asarray(statistics.frequency if statistics else [], np.float32),
    )
    return state, solver.history
