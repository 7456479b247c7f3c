"""What training works on, and what it has learned."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.dataset import Dataset
from fastlin.dataset.sizes import ClassSizes
from fastlin.dataset.splitting import Sketch
from fastlin.dataset.targets import TargetScale
from fastlin.features.statistics import Statistics
from fastlin.features.vectors.projection import Projection
from fastlin.features.vectors.vectors import Vectors
from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration
from fastlin.model.layout import Layout
from fastlin.options import LearnerOptions, TextOptions
from fastlin.solvers.weights import Weights
from fastlin.training.calibration import HeldOut, calibrate


class Settings(NamedTuple):
    text: TextOptions
    learner: LearnerOptions


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """Counts, numbered by their own vocabulary and by all the classes so far."""

    dataset: Dataset
    vocabulary: Vocabulary
    classes: list[Any]
    sizes: ClassSizes
    multilabel: bool
    is_matrix: bool
    target: TargetScale | None = None  # Only for regression.
    target_varies: bool = False
    salt: int = 0  # Of the rows' fingerprints.
    text_columns: tuple[str | int, ...] = ()
    sparse: bool = False  # The weights to be learned.
    vectors: Vectors | None = None
    has_row_weights: bool = False  # Other than 1.

    @property
    def layout(self) -> Layout:
        return Layout(len(self.classes), self.multilabel)

    def statistics(self, recipe: Recipe, final: bool = False) -> Statistics | None:
        if self.is_matrix:
            return None
        classes = len(self.classes) if recipe.by_class else 0
        return Statistics.of(self.dataset, self.vocabulary.size, classes, self.multilabel, final)


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    classes: list[Any]
    sizes: ClassSizes
    rows: int
    takes_matrix: bool
    vocabulary: Vocabulary
    recipe: Recipe
    statistics: Statistics | None  # A matrix has none.
    scale: Array
    weights: Weights
    fixes_intercept: bool  # See `problem.fixed_intercept`.
    target: TargetScale | None = None
    text_columns: tuple[str | int, ...] = ()
    projection: Projection | None = None  # While the weights have lines for vectors too.
    vector_strength: float = 0.0  # Of vectors that were folded into the weights.
    calibration: Calibration = field(default_factory=Calibration)
    held_out: HeldOut | None = None
    seen: Sketch = field(default_factory=lambda: Sketch(np.zeros(0, np.uint32)))
    salt: int = 0  # Of the fingerprints that `seen` holds.
    unsketched_rows: int = 0  # Those that a model had learned from before it kept `seen`.

    @classmethod
    def starting(cls, data: TrainingSet, settings: Settings, final: bool = True) -> "TrainingState":
        """The first rows' classes, features and statistics, with nothing learned yet.

        If not `final`, more rows may follow.
        """
        recipe = Recipe() if data.is_matrix else Recipe.of(*settings)
        statistics = data.statistics(recipe, final)
        return cls(
            classes=data.classes,
            sizes=data.sizes,
            rows=data.dataset.count,
            takes_matrix=data.is_matrix,
            vocabulary=data.vocabulary,
            recipe=recipe,
            statistics=statistics,
            scale=scale_of(statistics, recipe, settings.text.n_jobs),
            weights=Weights.zeros(data.vocabulary.size, data.layout),
            fixes_intercept=not data.is_matrix,
            target=data.target,
            salt=data.salt,
            text_columns=data.text_columns,
        )

    @property
    def layout(self) -> Layout:
        return self.weights.layout

    @property
    def occupancy(self) -> float:
        """The share of the buckets that the model will use."""
        return (self.projection or self.vocabulary).occupancy

    def calibrated_on(self, held_out: HeldOut) -> Calibration:
        return calibrate(held_out, self.layout, self.occupancy)


def scale_of(statistics: Statistics | None, recipe: Recipe, n_jobs: int | None) -> Array:
    if statistics is None:
        return np.zeros(0, np.float32)
    return statistics.scale(recipe.weighting, n_jobs)
