"""Everything that a dense model holds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastlin.dataset.masked import Masked
from fastlin.dataset.sizes import ClassSizes
from fastlin.dataset.targets import TargetScale
from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration
from fastlin.model.layout import Layout
from fastlin.options import LearnerOptions, TextOptions


class Checkpoint(NamedTuple):
    """What only learning on needs, by its names in the file. A model just carries it."""

    arrays: dict[str, Array | Masked]
    numbers: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class ModelState:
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
    table: Array
    target: TargetScale | None = None  # Only a regressor has one.
    text_columns: tuple[str | int, ...] = ()  # Those that it learned from, if they are unusual.
    compressed: bool = False
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint({}, {}))

    @property
    def layout(self) -> Layout:
        return Layout(len(self.classes), self.multilabel)

    def blank(self) -> Array:
        """The scores of a row with no known feature. Text gets the class shares, or the mean."""
        scores: Array = self.table[0].copy()
        if not self.takes_matrix and self.target is None:
            layout = self.layout
            scores[: layout.columns] = self.calibration.scores_for(self.sizes.shares, layout)
        return scores
