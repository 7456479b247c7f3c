"""Everything that a model holds."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration
from fastlin.options import LearnerOptions, TextOptions


class Sparse(NamedTuple):
    """An array as a bit for each item, and the items that aren't zero."""

    shape: tuple[int, ...]
    mask: Array
    values: Array


def sparse(array: Array, share: float) -> Array | Sparse:
    """The array as it is, unless less than this share of its items aren't zero."""
    held = (array != 0).reshape(-1)
    if np.count_nonzero(held) >= share * array.size:
        return array
    return Sparse(array.shape, np.packbits(held), array.reshape(-1)[np.flatnonzero(held)])


def dense(array: Array | Sparse) -> Array:
    if not isinstance(array, Sparse):
        return array
    result = np.zeros(array.shape, array.values.dtype)
    held = np.unpackbits(array.mask, count=result.size).view(bool)
    result.reshape(-1)[np.flatnonzero(held)] = array.values
    return result


@dataclass(frozen=True)
class Contents:
    text: TextOptions
    learner: LearnerOptions
    recipe: Recipe
    matrix: bool  # It takes rows of numbers, not texts.
    classes: list[str] | list[int] | list[bool] | list[float]
    multilabel: bool
    rows: int
    sizes: Array  # The weight of each class's rows, and then of all rows.
    calibration: Calibration
    vocabulary: Vocabulary
    scale: Array
    table: Array
    compressed: bool = False
    # What only learning on needs. The arrays stay sparse, as in the file, until then.
    arrays: dict[str, Array | Sparse] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)

    @property
    def columns(self) -> int:
        """The table's columns that aren't padding."""
        return min(len(self.classes), int(self.table.shape[1]))

    def probabilities(self, scores: Array) -> Array:
        return self.calibration.probabilities(scores, self.multilabel)

    def blank(self) -> Array:
        """The scores of a row with no known feature. For text they give the class shares."""
        scores: Array = self.table[0].copy()
        if not self.matrix:
            shares = self.sizes[:-1] / self.sizes[-1]
            scores[: self.columns] = self.calibration.scores_for(shares, self.multilabel)
        return scores
