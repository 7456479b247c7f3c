"""Everything that a sparse model holds."""

from dataclasses import dataclass

import numpy as np

from fastlin.kernels.inverted.scoring import bend_scores
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.model.hashed.state import HashedState


def bent(scores: Array, knee: float) -> Array:
    """What the calibration takes. See docs/many-labels.md."""
    scores = np.ascontiguousarray(scores, np.float32)
    result = np.empty_like(scores)
    bend_scores(scores.reshape(-1), float(knee), result.reshape(-1))
    return result


def unbent(values: Array, knee: float) -> Array:
    """The leads that bend to these values."""
    return np.asarray(np.sign(values) * knee * np.expm1(np.minimum(np.abs(values), 60)))


@dataclass(frozen=True, kw_only=True)
class SparseState(HashedState):
    index: Csr  # For each feature, classes in rising order and their weights. Line 0 is empty.
    knee: float
    frequency: Array  # The rows that held each feature. A matrix or a compressed model has none.

    def blank(self) -> Array:
        """The leads of a row with no known feature. For text they give the class shares."""
        if self.takes_matrix:
            return np.zeros(len(self.classes), np.float32)
        values = self.calibration.scores_for(self.sizes.shares, self.layout)
        return unbent(values, self.knee).astype(np.float32)
