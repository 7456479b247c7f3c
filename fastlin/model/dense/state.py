"""Everything that a dense model holds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastlin.dataset.masked import Masked
from fastlin.dataset.targets import TargetScale
from fastlin.kernels.numbers import Array
from fastlin.model.hashed.state import HashedState


class Checkpoint(NamedTuple):
    """What only learning on needs, by its names in the file. A model just carries it."""

    arrays: dict[str, Array | Masked]
    numbers: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class ModelState(HashedState):
    table: Array
    target: TargetScale | None = None  # Only a regressor has one.
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint({}, {}))

    def blank(self) -> Array:
        """The scores of a row with no known feature. Text gets the class shares, or the mean."""
        scores: Array = self.table[0].copy()
        if not self.takes_matrix and self.target is None:
            layout = self.layout
            scores[: layout.columns] = self.calibration.scores_for(self.sizes.shares, layout)
        return scores
