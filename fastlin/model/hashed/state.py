"""All that a trained model holds beside its weights."""

from dataclasses import dataclass, fields
from typing import Any

from fastlin.dataset.sizes import ClassSizes
from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration
from fastlin.model.layout import Layout
from fastlin.options import LearnerOptions, TextOptions


@dataclass(frozen=True, kw_only=True)
class HashedState:
    text: TextOptions
    learner: LearnerOptions
    recipe: Recipe
    takes_matrix: bool  # Rows of numbers, not texts.
    classes: list[Any]
    multilabel: bool
    rows: int  # Learned from.
    sizes: ClassSizes
    calibration: Calibration
    vocabulary: Vocabulary
    scale: Array  # Each feature's factor, after that of unknown ones. If empty, all are 1.
    text_columns: tuple[str | int, ...] = ()  # Those that it learned from, if they are unusual.
    compressed: bool = False

    @property
    def layout(self) -> Layout:
        return Layout(len(self.classes), self.multilabel)

    def shared_fields(self) -> dict[str, Any]:
        """To make a state of either kind from."""
        return {each.name: getattr(self, each.name) for each in fields(HashedState)}
