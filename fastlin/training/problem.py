"""What a solver is given: weighted rows, weighted classes, and any fixed intercept."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.blocks import label_rows
from fastlin.dataset.dataset import Dataset, count_labels
from fastlin.dataset.labels import find_labels
from fastlin.dataset.sizes import ClassSizes
from fastlin.dataset.splitting import SKETCH_SIZE
from fastlin.features.vectors.projection import Projection
from fastlin.features.weighting import Weigh
from fastlin.kernels.learning.losses import LOSSES
from fastlin.kernels.learning.weighting import merge_entries
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.options import MAX_VALUE, LearnerOptions, LinearOptions
from fastlin.solvers import learners
from fastlin.solvers.stopping import StoppingRule
from fastlin.solvers.weights import Weights
from fastlin.training.state import TrainingSet, TrainingState

_DEV_SHARE = 0.1  # Of the rows, for early stopping,
_MOST_DEV_ROWS = 20_000  # up to this many.
_LEAST_SHARE = 1e-5  # Of a class. It keeps the best constant finite.


@dataclass(frozen=True)
class Problem:
    options: LearnerOptions
    dataset: Dataset  # Weighted values. `learn` adds the classes' weights.
    class_factors: Array | None
    intercept: Array | None  # If it is fixed.
    dev: Dataset | None = None
    partial: bool = False
    projection: Projection | None = None  # `learn` adds the vectors too.

    @classmethod
    def of(
        cls,
        options: LearnerOptions,
        dataset: Dataset,
        state: TrainingState,
        dev: Dataset | None = None,
        partial: bool = False,
    ) -> "Problem":
        factors = class_factors(options, state.sizes, state.classes, partial)
        intercept = fixed_intercept(options, state, factors)
        if intercept is not None:
            assert isinstance(options, LinearOptions)
            options = replace(options, fit_intercept=False)  # The solver then leaves it alone.
        return cls(options, dataset, factors, intercept, dev, partial)

    def learn(self, dataset: Dataset, weights: Weights, rule: StoppingRule | None = None) -> None:
        """Go on from `weights`, in place, with all or some of the problem's rows."""
        if self.intercept is not None:
            weights.table[0, : len(self.intercept)] = self.intercept
        dataset = with_class_weights(dataset, self.class_factors)
        dev = self.dev
        if self.projection is not None:
            dataset = dataset.mapped(self.projection, consume=True)
            dev = None if dev is None else dev.mapped(self.projection, consume=True)
        if dev is None and getattr(self.options, "early_stopping", False):
            dev, dataset = _development_split(dataset, weights.layout.classes)
        rule = rule or learners.usual_rule(self.options)
        learners.learn(self.options, dataset, weights, rule, dev=dev, partial=self.partial)


def weighted(
    counts: Dataset, state: TrainingState, options: LearnerOptions, consume: bool = True
) -> Dataset:
    """The values to learn from. A matrix's stay as they were given."""
    if not state.takes_matrix:
        n_jobs = counts.n_jobs if counts.in_memory else 1  # Elsewhere, threads take whole blocks.
        return counts.mapped(Weigh(state.scale, state.recipe.scaling, n_jobs), consume)
    if getattr(options, "solver", "dual") == "dual":
        return counts.mapped(merge_repeats, consume)
    return counts


def fixed_intercept(
    options: LearnerOptions, state: TrainingState, factors: Array | None
) -> Array | None:
    """The best constant score for each column, or None if the solver is to learn the intercept.

    A text of unknown words scores its intercept. A learned one may point anywhere, and under the
    `class` weighting it points to the rare class.
    """
    if not (state.fixes_intercept and isinstance(options, LinearOptions) and options.fit_intercept):
        return None
    if state.target:
        return np.array([state.target.to_scores(state.target.mean)])
    loss = LOSSES[options.loss]
    if not hasattr(loss, "best_constant"):
        return None
    layout = state.layout
    shares = state.sizes.shares
    if factors is not None:
        shares = shares * factors / (shares @ factors)
    # A constant would fit a label that every row has, and leave its words unlearned.
    everywhere = shares > 1 - _LEAST_SHARE
    if everywhere.any() and not layout.multilabel:
        return np.zeros(layout.columns)
    constants = loss.best_constant(np.clip(shares, _LEAST_SHARE, 1 - _LEAST_SHARE))
    constants[everywhere] = 0
    if loss.one_vs_rest:
        return np.asarray(constants[layout.column_classes])
    return layout.from_rival_scores(constants)


def _development_split(dataset: Dataset, classes: int) -> tuple[Dataset, Dataset]:
    """Rows to watch, and rows to learn from.

    Where copies would take much of the data or all of a class with them, both are all the rows.
    """
    share = min(_DEV_SHARE, _MOST_DEV_ROWS / max(dataset.distinct, 1))
    dev, rest = dataset.split(share)
    while not dev.count:
        share *= 1.2
        dev, rest = dataset.split(share)
    takes_much = dev.count > max(3 * _DEV_SHARE * dataset.count, 1)
    if takes_much or not rest.count:
        return dataset, dataset
    if dataset.distinct < SKETCH_SIZE:
        takes_a_class = (count_labels(dev, classes) > 1) & (count_labels(rest, classes) == 0)
        if takes_a_class.any():
            return dataset, dataset
    return dev, rest


def weighs_nothing(options: LearnerOptions, data: TrainingSet) -> bool:
    """Whether every row of a batch has no weight, of its own or by its class."""
    given = getattr(options, "class_weight", None)
    if not isinstance(given, Mapping):
        return not data.sizes.total
    weightless = find_labels([label for label, it in given.items() if it == 0], data.classes)
    return not np.delete(data.sizes.by_class, weightless[weightless >= 0]).any()


def with_class_weights(dataset: Dataset, factors: Array | None) -> Dataset:
    return dataset if factors is None else dataset.mapped(_WeighClasses(factors), consume=True)


def class_factors(
    options: LearnerOptions, class_sizes: ClassSizes, classes: list[Any], partial: bool
) -> Array | None:
    """What `class_weight` comes to. Under `partial_fit` it may name classes yet to come."""
    if not isinstance(options, LinearOptions) or (given := options.class_weight) is None:
        return None
    sizes = class_sizes.by_class
    factors = np.ones(len(sizes))
    if not isinstance(given, Mapping):  # "balanced"
        np.divide(sizes.sum() / np.count_nonzero(sizes), sizes, out=factors, where=sizes > 0)
        return factors.astype(np.float32)
    for (label, factor), place in zip(given.items(), find_labels(given, classes), strict=True):
        _check_factor(label, factor)
        if place >= 0:
            factors[place] = factor
        elif not partial:
            raise ValueError(f"class_weight names {label!r}, but the classes are {classes[:50]}")
    if not (factors * sizes).any():
        raise ValueError("class_weight is zero for every class")
    return factors.astype(np.float32)


def _check_factor(label: Any, factor: Any) -> None:
    if not isinstance(factor, int | float | np.number) or not 0 <= factor < MAX_VALUE:
        raise ValueError(f"class_weight must be 0 or more, not {factor!r} for {label!r}")


class _WeighClasses(NamedTuple):
    factors: Array

    def __call__(self, block: Block) -> Block:
        weights = block.weights.copy()
        weights[label_rows(block)] *= self.factors[block.labels]
        return block._replace(weights=weights)


def merge_repeats(block: Block) -> Block:
    """The dual solver needs each row's true length."""
    merge_entries(block.X, np.full(int(block.X.indices.max(initial=0)) + 1, -1))
    return block
