"""A fit with sparse weights: weigh, solve, calibrate."""

from functools import partial

import numpy as np

from fastlin.dataset.dataset import Dataset
from fastlin.dataset.spill import memory_budget
from fastlin.features.weighting import Recipe, Weigh
from fastlin.model.sparse.state import SparseState
from fastlin.options import LinearOptions
from fastlin.solvers.shortlist import ShortlistSolver
from fastlin.solvers.weights import History
from fastlin.training.holdout import held_out_splits, held_rows
from fastlin.training.problem import class_factors, merge_repeats, with_class_weights
from fastlin.training.sparse.calibration import HeldLevels, calibrate
from fastlin.training.state import Settings, TrainingSet, scale_of

_SWEEPS = 3  # Without the held-out rows. One more follows with them.
_FEW = 0.05  # Under this share of the rows, they hardly change the others' rivals.
_LEAST_PART = 2**25  # Bytes of rows from disk. Each part costs a copy of the weights.


def recipe_of(settings: Settings) -> Recipe:
    """The `class` weighting would need a frequency for each class and feature."""
    recipe = Recipe.of(*settings)
    return recipe._replace(weighting="idf") if recipe.by_class else recipe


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
    new_solver = partial(
        ShortlistSolver,
        with_class_weights(dataset, factors),
        features=data.vocabulary.size,
        classes=len(data.classes),
        cost=float(options.C),
        part_bytes=max(memory_budget(text.memory) // 2, _LEAST_PART),
    )

    def score(held: Dataset, solver: ShortlistSolver) -> HeldLevels:
        block, familiarity = held_rows(held, statistics, data.vocabulary, text.min_count)
        return HeldLevels.of(block, solver.index, len(data.classes), familiarity)

    def learn(rows: Dataset) -> ShortlistSolver:
        solver = new_solver()
        for _ in range(_SWEEPS):
            solver.sweep(rows)
        return solver

    scored = []
    for held, rest in held_out_splits(dataset):
        solver = learn(rest)
        scored.append(score(held, solver))
    if scored:
        solver.sweep(dataset, search_all=held.count > _FEW * dataset.count)
    else:
        solver = learn(dataset)

    calibration, knee = calibrate(scored, data.layout, data.vocabulary.occupancy)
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
        index=solver.index,
        knee=knee,
        frequency=np.asarray(statistics.frequency if statistics else [], np.float32),
    )
    return state, solver.history
